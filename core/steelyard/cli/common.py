"""What the commands that give a result share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from steelyard.errors import UsageError
from steelyard.registry import load_plugin
from steelyard.tables.options import FORMATS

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

format_option = click.option(
    "--format", type=click.Choice(FORMATS), help="The tables' format. Absent: csv."
)


def finish(result: Result, out: Path | None, format: str | None) -> None:
    """Save first, so that a run that cannot be saved does not look as if it had succeeded."""
    from steelyard.report.folder import read_report

    if format and not out:
        raise UsageError("--format is for saved tables; give --out too")
    paths = result.save(out, format or "csv") if out else []
    click.echo(repr(result))
    written = ", ".join(map(str, paths))
    if out and (earlier := read_report(out)["earlier_files"]):
        written += f"\nLeft from earlier runs, and perhaps out of date: {', '.join(earlier)}"
    click.echo(f"\nWrote {written}" if out else "\nNothing was saved; add --out DIR to keep it.")
