"""A command for each kind of step, with flags from its options and its method's."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import click

from steelyard import api
from steelyard.cli.common import finish, format_option, out_option, plugin_option
from steelyard.cli.flags import click_option, joined_numbers, value_of
from steelyard.kinds import Kind
from steelyard.options import options_of
from steelyard.parallel.workers import WorkerOptions
from steelyard.registry import load_plugin
from steelyard.study import StudyOptions, method_class
from steelyard.tables.options import FileOptions

_FILE = {name: option for name, option in options_of(FileOptions).items() if name != "path"}


class StepCommand(click.Command):
    def __init__(self, kind: Kind) -> None:
        data = f"the {kind.takes}'s file" + ", or a results folder" * (kind.takes == "survey")
        text = f"{kind.summary}\n\nDATA is {data}. Lists take commas: a,b."
        super().__init__(kind.name, callback=self._run, help=text)
        self.kind = kind

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The method decides some of the flags, so it is looked for before they are parsed."""
        self.options = dict(options_of(self.kind.options))
        self.params = [click.Argument(["data"])]
        if self.kind.interface:
            text = f"The {self.kind.interface}; `steelyard methods` lists them."
            self.params.append(click.Option(["--method"], metavar="NAME", help=text))
            for path in _values("--plugin", args):
                load_plugin(path)
            names = _values("--method", args)
            if names or not {"--help", "-h"} & set(args):
                self.options |= options_of(method_class(self.kind, names[-1] if names else None)[1])
        self.options |= _FILE | options_of(StudyOptions) | options_of(WorkerOptions)
        self.params += map(click_option, self.options.values())
        plugin_option(format_option(out_option(self)))
        ctx.allow_extra_args = True
        if extra := super().parse_args(ctx, joined_numbers(args, self.options.values())):
            ctx.fail(f"{' '.join(extra)!r} belongs to no flag. Lists take commas, as in a,b,c.")
        return []

    def _run(self, data: str, out: Path | None, format: str | None, **given: Any) -> None:
        values = {
            name: value_of(self.options[name], text) if name in self.options else text
            for name, text in given.items()
            if text not in (None, ())
        }
        file = {"path": data} | {name: values.pop(name) for name in _FILE if name in values}
        finish(getattr(api, self.kind.name)(file, **values), out, format)


def _values(flag: str, args: list[str]) -> list[str]:
    spaced = [value for name, value in pairwise(args) if name == flag]
    return spaced + [arg.partition("=")[2] for arg in args if arg.startswith(f"{flag}=")]
