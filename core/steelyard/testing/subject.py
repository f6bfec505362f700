"""A method under test: running it on a case, and watching what it does to its problem."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest import mock

import attrs
import numpy as np

from steelyard.errors import SteelyardError, UsageError, listing
from steelyard.interfaces import INTERFACES
from steelyard.kinds import BY_INTERFACE, Kind
from steelyard.options import build, options_of
from steelyard.registry import registry
from steelyard.results import StepResult
from steelyard.runner import run_steps
from steelyard.study import Step, make_step, method_class, unusable
from steelyard.testing.cases import CASES, REQUIRED, Case


@attrs.frozen(eq=False)
class Run:
    case: Case
    result: StepResult | None
    error: SteelyardError | None
    changed: list[str]  # the parts of its problem that the method changed
    answers: list[Any]

    @property
    def crashed(self) -> bool:
        """Whether it failed in a way that is no refusal, and no mere miss of a target."""
        cause = self.error and self.error.__cause__
        faulty = any(words in str(self.error) for words in ("not finite", "tell its author"))
        return faulty or (cause is not None and not isinstance(cause, SteelyardError))


@attrs.frozen(slots=False, eq=False)
class Subject:
    kind: Kind
    name: str
    method: Any

    @classmethod
    def of(cls, method: Any, options: Mapping[str, Any]) -> Subject:
        """From a name, a class or an object. A column that an option must name is made up."""
        kind = _kind_of(method)
        method = method.rpartition(":")[2] if isinstance(method, str) else method
        name, own = method_class(kind, method)
        if isinstance(method, own) and not options:
            return cls(kind, name, method)
        columns = {"numbers": "y", "variables": ["x", "z"]}
        values = {
            o.name: columns.get(o.reads or "") for o in options_of(own).values() if o.required
        }
        if isinstance(method, own):
            values = {key: getattr(method, key) for key in options_of(own)}
        values |= options
        for option in options_of(own).values():
            if option.required and values[needed := option.name] is None:
                raise UsageError(
                    f"{name} needs its option {needed}; give it, as in --set {needed}=VALUE"
                )
        return cls(kind, name, build(own, values, f"{kind.interface} {name!r}"))

    def step(self, case: Case, method: Any = None) -> Step:
        options = dict(case.options)
        for needed in getattr(self.method, "requires", ()):
            names = needed.split(" or ")
            if not options.keys() & names and names[0] in REQUIRED:
                options[names[0]] = REQUIRED[names[0]]
        table = options | {"data": case.data, "method": method or self.method}
        return make_step(self.kind.name, table)

    def run(self, case: Case, seed: int = 1, method: Any = None) -> Run:
        method, changed, answers = method or self.method, list[str](), list[Any]()
        name = INTERFACES[self.kind.interface or ""]
        function = getattr(type(method), name)

        def watched(own: Any, problem: Any, *more: Any) -> Any:
            before = {path: copy.copy(value) for path, value in _contents(problem, "")}
            try:
                answers.append(function(own, problem, *more))
            finally:
                after = dict(_contents(problem, ""))
                changed.extend(
                    key for key in before | after if not _same(before.get(key), after.get(key))
                )
            return answers[-1]

        try:
            with mock.patch.object(type(method), name, watched):
                result = run_steps([self.step(case, method)], Path(), seed).steps()[-1]
            repr(result)
        except SteelyardError as error:
            return Run(case, None, error, changed, answers)
        return Run(case, result, None, changed, answers)

    @cached_property
    def runs(self) -> list[Run]:
        """Each case that the method could be given. One without data extends the last it took."""
        runs: list[Run] = []
        for case in CASES[self.kind.interface or ""]():
            if unusable(self.kind, type(self.method), case.options):
                continue
            if case.data is None:
                if not (taken := [run.case for run in runs if run.result and not run.case.uses]):
                    continue
                case = attrs.evolve(
                    case, data=taken[-1].data, options=taken[-1].options | case.options
                )
            runs.append(self.run(case))
        return runs

    @property
    def passed(self) -> list[Run]:
        return [run for run in self.runs if run.result]


def _kind_of(method: Any) -> Kind:
    if isinstance(method, str):
        wanted, _, name = method.rpartition(":")
        found = list(dict.fromkeys(own.kind for own in registry().named(name, wanted or None)))
    else:
        found = [kind for kind, function in INTERFACES.items() if hasattr(method, function)]
        if not found:
            raise UsageError(
                f"{method!r} has none of the functions {listing([*INTERFACES.values()])}"
            )
    if len(found) > 1:
        raise UsageError(f"{method} is a {listing(found)}; say which, as in {found[0]}:{method}")
    return BY_INTERFACE[found[0]]


def _contents(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """The arrays and numbers that a problem declares, each under its name."""
    if attrs.has(type(value)):
        for field in attrs.fields(type(value)):
            yield from _contents(getattr(value, field.name), f"{path}.{field.name}")
    elif isinstance(value, Mapping | list | tuple):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _contents(item, f"{path}[{key!r}]")
    elif isinstance(value, np.ndarray | int | float | str) and not path.startswith(".state"):
        yield path[1:], value


def _same(one: Any, other: Any) -> bool:
    return bool(np.array_equal(one, other, equal_nan=np.asarray(one).dtype.kind == "f"))
