"""The commands for the author of a method."""

import re
import shutil
import string
import textwrap
from pathlib import Path
from typing import Any

import click

from steelyard.cli.common import plugin_option
from steelyard.cli.flags import settings_of
from steelyard.errors import SteelyardError, UsageError, counted
from steelyard.interfaces import INTERFACES
from steelyard.registry import registry

_TEMPLATES = Path(__file__).parent / "scaffold"


@click.command()
@click.argument("method")
@click.option(
    "--set",
    "options",
    multiple=True,
    metavar="OPTION=VALUE",
    callback=settings_of,
    help="Give the method one of its own options.",
)
@plugin_option
def check(method: str, options: dict[str, Any]) -> None:
    """Run its interface's contract on METHOD, with made-up data."""
    from steelyard.testing import verdicts

    failed = 0
    for verdict in verdicts(method, **options):
        failed += not verdict.passed
        click.echo(f"{'ok  ' if verdict.passed else 'FAIL'}  {verdict.check}")
        if verdict.remark:
            click.echo(textwrap.indent(textwrap.fill(verdict.remark, 92), " " * 8))
    if failed:
        raise SteelyardError(f"{method} fails {counted(failed, 'check')}")
    click.echo(f"\n{method} keeps the contract.")


@click.command()
@click.argument("kind", type=click.Choice(list(INTERFACES)))
@click.argument("name")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path))
def new(kind: str, name: str, folder: Path | None) -> None:
    """Write a package with a working method called NAME, and its test, to DIR or else NAME."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", name) or name == "plugins":
        raise UsageError(
            f"{name!r} will not do as a name; use lower-case words joined by -, as in my-method"
        )
    if any(method.name == name for method in registry().of_kind(kind)):
        raise SteelyardError(f"a {kind} named {name!r} is already installed; choose another name")
    folder, words = folder or Path(name), re.split("[-_]", name)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise SteelyardError(f"{folder} already exists; name another folder after {name}")
    module = "_".join(["steelyard", *words])
    values = {
        "kind": kind,
        "name": name,
        "module": module,
        "package": module.replace("_", "-"),
        "Class": "".join(map(str.capitalize, [*words, kind])),
    }
    files = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"src/{module}/__init__.py": "plugin",
        f"src/{module}/method.py": kind,
        f"tests/test_{'_'.join(words)}.py": "test",
    }
    existed = folder.exists()
    try:
        for path, template in files.items():
            text = (_TEMPLATES / f"{template}.txt").read_text(encoding="utf-8")
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(string.Template(text).substitute(values), encoding="utf-8")
    except OSError as error:
        if not existed:
            shutil.rmtree(folder, ignore_errors=True)
        raise SteelyardError(f"cannot write to {folder}: {error.strerror}") from None
    place = folder if folder.is_absolute() else f"./{folder}"
    click.echo(
        f"Wrote {folder}. Put your mathematics in {folder}/src/{module}/method.py, then:\n\n"
        f"    pip install -e {place}\n    steelyard check {name}"
    )
