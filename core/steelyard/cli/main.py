"""The `steelyard` command. Exit status: 0 done, 1 refused or failed, 2 wrong usage."""

import gc
from typing import Any

import click

from steelyard.cli import authors, catalogue, examples, studies
from steelyard.cli.common import plugin_option
from steelyard.cli.interrupt import exit_when_interrupted
from steelyard.cli.steps import StepCommand
from steelyard.errors import SteelyardError, UsageError
from steelyard.kinds import KINDS


class _Steelyard(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except (SteelyardError, MemoryError) as error:
            text = "out of memory; use fewer rows, targets or replicates"
            lines = [f"Error: {text if isinstance(error, MemoryError) else error}"]
            click.echo("\n".join([*lines, *getattr(error, "__notes__", ())]), err=True)
            raise SystemExit(2 if isinstance(error, UsageError) else 1) from None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt as error:
            click.echo("\n".join(["\nInterrupted.", *getattr(error, "__notes__", ())]), err=True)
            raise SystemExit(1) from None

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_Steelyard,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="steelyard")
@plugin_option
def main() -> None:
    """Sample, weight, estimate, balance tables, synthesize, update frames, and compare methods."""


for command in (
    studies.run,
    studies.compare,
    *map(StepCommand, KINDS.values()),
    catalogue.methods,
    examples.example,
    authors.check,
    authors.new,
):
    main.add_command(command)


def start() -> None:
    """The program's entry point."""
    # Searching the libraries' objects for cycles, while they load and again at exit, would take
    # over a third of a usual run.
    gc.set_threshold(100_000)
    exit_when_interrupted()
    try:
        main(prog_name="steelyard")
    finally:
        gc.freeze()
