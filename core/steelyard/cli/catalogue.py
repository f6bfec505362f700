"""The commands that show what is installed: methods and examples."""

import inspect
import shutil
import tomllib
from pathlib import Path
from typing import Any

import click

from steelyard.cli.common import plugin_option
from steelyard.cli.flags import default_of
from steelyard.errors import SteelyardError, UsageError, suggestion
from steelyard.interfaces import INTERFACES
from steelyard.kinds import KINDS
from steelyard.options import options_of
from steelyard.registry import Method, registry
from steelyard.study import method_class


@click.command()
@click.argument("name", required=False)
@plugin_option
def methods(name: str | None) -> None:
    """List the installed methods, or show one method's options."""
    page = click.HelpFormatter(max_width=100)
    installed = [method for method, _ in registry().methods]
    if name is None:
        for kind in INTERFACES:
            if found := registry().of_kind(kind):
                with page.section(f"{kind.capitalize()}s"):
                    page.write_dl([(m.name, m.summary + " (default)" * m.default) for m in found])
    elif named := [method for method in installed if method.name == name]:
        for method in named:
            _describe(method, page)
    else:
        hint = suggestion(name, (method.name for method in installed))
        raise UsageError("\n".join([f"there is no method {name!r}; {hint}", *registry().broken]))
    click.echo(page.getvalue().strip())
    for fault in registry().broken:
        click.echo(f"Warning: {fault}", err=True)


def _describe(method: Method, page: click.HelpFormatter) -> None:
    step = next((kind for kind in KINDS.values() if kind.interface == method.kind), None)
    cls = method_class(step, method.name)[1] if step else registry().load(method)
    options = list(options_of(cls).values())
    if step:
        options += [
            o for o in options_of(step.options).values() if o.name in getattr(cls, "uses", ())
        ]
    rows = []
    for option in options:
        needs = [needed for needed in getattr(cls, "requires", ()) if option.name in needed.split()]
        note = f"needs {needs[0]}" if needs else default_of(option)
        rows.append(
            (
                option.name,
                f"{option.help}  [{'; '.join(filter(None, [option.expects, note]))}]".strip(),
            )
        )
    with page.section(f"{method.name} ({method.kind})"):
        page.write_text(inspect.getdoc(cls) or method.summary)
    if rows:
        with page.section("Options"):
            page.write_dl(rows)


@click.command()
@click.argument("name")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def example(name: str, folder: Path) -> None:
    """Copy a bundled example to DIR/NAME.toml, with its data."""
    package = Path(__file__).parents[1]
    # The examples are inside this package in a wheel, and at the top of a checkout.
    source = (
        package / "examples" if (package / "examples").exists() else package.parents[1] / "examples"
    )
    names = sorted(path.stem for path in source.glob("*.toml"))
    if name not in names:
        raise UsageError(f"there is no example {name!r}; {suggestion(name, names)}")
    study = tomllib.loads((source / f"{name}.toml").read_text(encoding="utf-8"))
    files = [f"{name}.toml", "data/SOURCES.md", *_data_files(study)]
    try:
        for file in files:
            if (folder / file).exists() and (folder / file).read_bytes() != (
                source / file
            ).read_bytes():
                raise SteelyardError(f"{folder / file} already exists; choose another folder")
        (folder / "data").mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(source / file, folder / file)
    except OSError as error:
        raise SteelyardError(f"cannot write to {folder}: {error.strerror}") from None
    command = "compare" if "compare" in study else "run"
    click.echo(f"Copied. Next: steelyard {command} {folder / files[0]}")


def _data_files(value: Any) -> list[str]:
    if isinstance(value, dict):
        return [file for item in value.values() for file in _data_files(item)]
    return [value] if isinstance(value, str) and value.startswith("data/") else []
