"""The commands that take a study's config file."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from steelyard import api
from steelyard.cli.common import finish, format_option, out_option, plugin_option
from steelyard.cli.flags import click_option, settings_of, value_of
from steelyard.errors import SteelyardError, UsageError
from steelyard.options import build, options_of
from steelyard.parallel.workers import WorkerOptions

_WORKERS = options_of(WorkerOptions)


def _command(function: Callable[..., Any], text: str, *extra: click.Option) -> click.Command:
    @click.command(function.__name__, help=text)
    @click.argument("study", type=click.Path(path_type=Path))
    @click.option(
        "--set",
        "changes",
        multiple=True,
        metavar="STEP.OPTION=VALUE",
        callback=settings_of,
        help="Change a setting of the study; an empty value removes it.",
    )
    @click.option("--seed", type=int, metavar="N", help="Replace the study's seed.")
    @out_option
    @format_option
    @plugin_option
    def command(
        study: Path,
        changes: dict[str, Any],
        seed: int | None,
        out: Path | None,
        format: str | None,
        **given: Any,
    ) -> None:
        more = {name: value_of(own, given[name]) for name, own in _WORKERS.items() if given[name]}
        build(WorkerOptions, more, function.__name__)
        if "checkpoint" in given:
            more["checkpoint"] = given["checkpoint"] or (out and _beside(out))
        try:
            result = function(study, changes if seed is None else changes | {"seed": seed}, **more)
        except UsageError as error:  # the fault is the file's, not the command line's
            raise SteelyardError(f"{study}: {error}") from error
        finish(result, out, format)
        if given.get("checkpoint"):
            given["checkpoint"].unlink(missing_ok=True)

    command.params += [*map(click_option, _WORKERS.values()), *extra]
    return command


def _beside(out: Path) -> Path | None:
    """Not inside the folder, which appears whole or not at all; nor where it cannot be written."""
    path = Path(f"{out.resolve() if out.name in ('', '..') else out}.checkpoint")
    return None if path.parent.exists() and not os.access(path.parent, os.W_OK) else path


run = _command(api.run, "Run the steps of STUDY, a TOML file, in order.")
compare = _command(
    api.compare,
    "Find which combination of methods in STUDY does best.",
    click.Option(
        ["--checkpoint"],
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Keeps the finished replicates, to resume from. Absent: DIR.checkpoint, with --out.",
    ),
)
