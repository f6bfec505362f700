"""Write reference.md from the commands, the options classes and the catalogue of methods."""

import inspect
from pathlib import Path

import steelyard as sy
from steelyard.cli.flags import default_of
from steelyard.cli.main import main
from steelyard.comparison.grid import CompareOptions
from steelyard.kinds import KINDS
from steelyard.options import options_of
from steelyard.parallel.workers import WorkerOptions
from steelyard.registry import registry
from steelyard.study import StudyOptions
from steelyard.tables.options import FileOptions

PATH = Path(__file__).with_suffix(".md")


def table(heading, rows):
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in [heading, *rows]]
    lines = [f"| {line} |" for line in lines]
    return [lines[0], "|---" * len(heading) + "|", *lines[1:], ""] if rows else []


def option_table(cls):
    rows = [
        (f"`{o.name}`", "; ".join(filter(None, [o.expects, default_of(o)])), o.help)
        for o in options_of(cls).values()
    ]
    return table(("option", "takes", "meaning"), rows)


def commands():
    rows = []
    for name, command in main.commands.items():
        arguments = [
            p.human_readable_name for p in command.params if p.param_type_name == "argument"
        ]
        usage = " ".join([name, *(["DATA"] if name in KINDS else arguments)])
        in_python = f"`sy.{name}`" if name in sy.__all__ else ""
        rows.append((f"`{usage}`", in_python, command.help.partition("\n")[0]))
    return table(("`steelyard`", "Python", "what it does"), rows)


def step(kind):
    lines = [f"## {kind.name}", "", kind.summary, "", *option_table(kind.options)]
    if kind.trial:
        lines += ["To score its output, `[compare]` takes:", "", *option_table(kind.trial)]
    for method, origin in registry().methods:
        if method.kind == kind.interface and origin == "steelyard_plugins":
            cls = registry().load(method)
            uses = ", ".join(f"`{name}`" for name in getattr(cls, "uses", ()))
            lines += [f"### {method.name}{' (default)' * method.default}", ""]
            lines += [f"{method.summary}.{uses and f' Uses {uses}.'}", "", *option_table(cls)]
    return lines


def for_authors():
    names = [name for name in sy.__all__ if name not in main.commands]
    objects = {name: getattr(sy, name) for name in names}
    rows = [
        (f"`sy.{name}`", " ".join(value.__doc__.partition("\n\n")[0].split()))
        for name, value in objects.items()
        if (inspect.isclass(value) or inspect.isfunction(value)) and value.__doc__
    ]
    return table(("name", "what it is"), rows)


def reference():
    lines = ["# Reference", "", "Generated from the code by `docs/reference.py`.", ""]
    lines += ["## Commands", "", *commands()]
    for kind in KINDS.values():
        lines += step(kind)
    for title, cls in (
        ("compare", CompareOptions),
        ("A study", StudyOptions),
        ("Workers", WorkerOptions),
        ("A file", FileOptions),
    ):
        lines += [f"## {title}", "", *option_table(cls)]
    return "\n".join([*lines, "## Other Python names", "", *for_authors()])


if __name__ == "__main__":
    PATH.write_text(reference(), encoding="utf-8")
