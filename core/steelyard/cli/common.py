"""What the commands that give a result share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from steelyard.registry import load_plugin

if TYPE_CHECKING:
    from steelyard.results import Result


def _load(_context: click.Context, _parameter: click.Parameter, paths: tuple[str, ...]) -> None:
    for path in paths:
        load_plugin(path)


plugin_option = click.option(
    "--plugin",
    multiple=True,
    metavar="FILE.py",
    expose_value=False,
    callback=_load,
    help="Run a Python file that offers methods.",
)
out_option = click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="The folder for the results. Absent: they are only shown.",
)


def finish(result: Result, out: Path | None) -> None:
    """Save first, so that a run that cannot be saved does not look as if it had succeeded."""
    paths = result.save(out) if out else []
    click.echo(repr(result))
    written = ", ".join(map(str, paths))
    click.echo(f"\nWrote {written}" if out else "\nNothing was saved; add --out DIR to keep it.")
