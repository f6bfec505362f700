"""A study is a list of steps. This turns what a user wrote into checked steps, reading no data."""

import contextlib
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from steelyard.errors import SteelyardError, UsageError, listing, suggestion
from steelyard.interfaces import INTERFACES
from steelyard.kinds import KINDS, Kind
from steelyard.options import build, option, options_of, values_of
from steelyard.registry import registry

# Every step has these, so no method's option can be called so.
_KEYS = ("data", "do", "method", "label", "seed")
_FLAGS = ("out", "format", "plugin", "jobs", "scheduler")


@attrs.frozen
class Step:
    name: str
    kind: Kind
    data: Any
    options: Any
    method: Any = None
    method_name: str = ""

    def __reduce__(self) -> tuple[Any, ...]:
        """A step goes to a worker without its data, from which its plan is already made."""
        return Step, (self.name, self.kind, None, self.options, self.method, self.method_name)

    def settings(self) -> dict[str, Any]:
        """Every option with its value, defaults included."""
        method = {"method": self.method_name, **values_of(self.method)} if self.method else {}
        return {"data": self.data, **method, **values_of(self.options)}


@attrs.frozen(kw_only=True)
class StudyOptions:
    seed: int | None = option(
        None, "Seed of all randomness. Absent: one is drawn and recorded.", above=-1
    )


@attrs.frozen
class Study:
    tables: dict[str, dict[str, Any]]  # each step's table as written, in order
    compare: dict[str, Any] | None
    seed: int | None
    folder: Path  # what paths are relative to

    def steps(self) -> list[Step]:
        return [make_step(name, table) for name, table in self.tables.items()]


def kind_of(name: str, table: Mapping[str, Any]) -> Kind:
    does = str(table.get("do", name))
    if does not in KINDS:
        raise UsageError(
            f"there is no step {does!r}; {suggestion(does, [*KINDS, 'compare'])} "
            '(a step with a name of its own says what it does, as in do = "calibrate")'
        )
    return KINDS[does]


def method_class(kind: Kind, method: Any) -> tuple[str, type]:
    """The name and class of a method that is given by name, as an object or not at all."""
    assert kind.interface
    if method is None or isinstance(method, str):
        entry = registry().find(kind.interface, method)
        name, cls = entry.name, registry().load(entry)
    else:
        cls = method if isinstance(method, type) else type(method)
        # A registered class goes by its name, which is how a results folder finds it again.
        own = (cls, f"{cls.__module__}:{cls.__qualname__}")
        name = next(
            (m.name for m in registry().of_kind(kind.interface) if m.target in own), cls.__name__
        )
    if not hasattr(cls, function := INTERFACES[kind.interface]):
        raise UsageError(f"{name} is not a {kind.interface}: it has no {function} function")
    step_options = options_of(kind.options)
    if taken := [key for key in options_of(cls) if key in (*step_options, *_KEYS, *_FLAGS)]:
        raise SteelyardError(
            f"{kind.interface} {name!r} has an option named like one of the {kind.name} step's "
            f"({listing(taken)}); its author must rename it, or list the step's option in `uses`"
        )
    return name, cls


def unusable(kind: Kind, cls: type, table: Mapping[str, Any]) -> list[str]:
    """The step options in `table` that a method would have to honor itself, and does not."""
    known, uses = options_of(kind.options), getattr(cls, "uses", ())
    return [
        key
        for key, value in table.items()
        if value is not None
        and key in known
        and ((known[key].by_method and key not in uses) or key in getattr(cls, "refuses", ()))
    ]


def _able(kind: Kind, table: Mapping[str, Any]) -> list[str]:
    """The installed methods that could use all of these options."""
    names = []
    for method in registry().of_kind(kind.interface or ""):
        with contextlib.suppress(SteelyardError):  # it is broken
            if not unusable(kind, registry().load(method), table):
                names.append(method.name)
    return names


def make_step(name: str, table: Mapping[str, Any]) -> Step:
    """Check one step's options, and share them out between the step and its method."""
    kind = kind_of(name, table)
    values = {key: value for key, value in table.items() if key not in ("do", "data")}
    if kind.interface is None:
        return Step(name, kind, table.get("data"), build(kind.options, values, name))
    method = values.pop("method", None)
    method_name, cls = method_class(kind, method)
    where = f"{name} with method {method_name!r}"
    own = {key: values.pop(key) for key in options_of(cls) if key in values}
    for key in values.keys() - options_of(kind.options):
        choices = [*options_of(kind.options), *options_of(cls), "data", "method"]
        raise UsageError(f"{where} has no option {key!r}; {suggestion(key, choices)}")
    if unused := unusable(kind, cls, values):
        able = _able(kind, values)
        hint = f" ({listing(able, 8)} can)" if able else ""
        raise UsageError(
            f"{where} cannot use {listing(unused)}; remove it or change the method{hint}"
        )
    for needed in getattr(cls, "requires", ()):
        if all(values.get(key) is None for key in needed.split(" or ")):
            raise UsageError(f"{where} needs {needed}; `steelyard {kind.name} --help` explains")
    if not isinstance(method, cls):
        method = build(cls, own, where)
    elif own:
        raise UsageError(f"{where}: give {listing(list(own))} to the method object itself")
    return Step(
        name, kind, table.get("data"), build(kind.options, values, name), method, method_name
    )


def load_study(
    source: str | os.PathLike[str] | Mapping[str, Any], changes: Mapping[str, Any]
) -> Study:
    """Read a study from a TOML file or a dict. `changes` have keys such as `step.option`."""
    if isinstance(source, Mapping):
        config, folder = dict(source), Path()
    else:
        config, folder = _read_toml(Path(source)), Path(source).parent
    tables = {key: dict(value) for key, value in config.items() if isinstance(value, Mapping)}
    top = {key: value for key, value in config.items() if key not in tables}
    for path, value in changes.items():
        name, _, key = path.partition(".")
        if not key:
            top[name] = value
        elif name in tables or name == "compare":
            _change(tables.setdefault(name, {}), key, value)
        else:
            raise UsageError(f"the study has no step {name!r}; {suggestion(name, tables)}")
    seed = build(StudyOptions, top, "the top of the study").seed
    compare = tables.pop("compare", None)
    if not tables:
        raise UsageError(f"the study has no steps; add a table for one of {listing(list(KINDS))}")
    for name in tables:
        if not re.fullmatch(r"\w[\w -]*", name):  # it becomes a file's name
            raise UsageError(f"step name {name!r} may hold only letters, digits, spaces, _ and -")
    return Study(tables, compare, seed, folder)


def _change(table: dict[str, Any], key: str, value: Any) -> None:
    """A key such as `data.encoding` changes one entry of an option that is a table or a path."""
    key, _, entry = key.partition(".")
    if entry:
        old = table.get(key, {})
        if isinstance(old, str | os.PathLike):
            old = {"path": old}
        if not isinstance(old, Mapping):
            raise UsageError(f"{key} is not a table of settings, so it has no {entry}; set {key}")
        value = {k: v for k, v in {**old, entry: value}.items() if v is not None}
    table[key] = value


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SteelyardError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SteelyardError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise SteelyardError(f"{path} is not valid TOML: {error}") from None
