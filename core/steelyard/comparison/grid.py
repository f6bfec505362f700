"""From a `[compare]` table to the variants of each step."""

from collections.abc import Mapping
from typing import Any

import attrs

from steelyard.errors import UsageError, listing, suggestion
from steelyard.options import build, option, options_of
from steelyard.study import Step, Study, kind_of, make_step, method_class, unusable


@attrs.frozen(kw_only=True)
class CompareOptions:
    replicates: int = option(1000, "How many samples to draw.", above=1, below=10_000_001)


@attrs.frozen
class Variant:
    label: str
    step: Step


@attrs.frozen
class Grid:
    options: CompareOptions
    variants: dict[str, list[Variant]]  # for every step, in order; the first is the baseline
    compared: list[str]
    notes: list[str]


def make_grid(study: Study) -> Grid:
    if study.compare is None:
        raise UsageError(
            'the study has no [compare] table; add one, such as calibrate = ["none", "raking"]'
        )
    own = options_of(CompareOptions)
    choosable = [name for name, table in study.tables.items() if kind_of(name, table).interface]
    for key in study.compare.keys() - {*own, *choosable}:
        raise UsageError(
            f"[compare] has {key!r}, which is no step of this study that takes a method; "
            + suggestion(key, [*choosable, *own])
        )
    options = build(CompareOptions, {k: v for k, v in study.compare.items() if k in own}, "compare")
    notes: list[str] = []
    variants = {
        name: _variants(name, table, study.compare.get(name, [{}]), notes)
        if name in choosable
        else [Variant(name, make_step(name, table))]
        for name, table in study.tables.items()
    }
    compared = [name for name in choosable if name in study.compare]
    return Grid(options, variants, compared or choosable, notes)


def _variants(name: str, table: dict[str, Any], entries: Any, notes: list[str]) -> list[Variant]:
    entries = entries if isinstance(entries, list | tuple) else [entries]
    if not entries:
        raise UsageError(f"[compare] lists nothing for {name}; name a method or remove the line")
    kind = kind_of(name, table)
    step_options = options_of(kind.options)
    replaced = {"method", *options_of(method_class(kind, table.get("method"))[1])}
    variants: list[Variant] = []
    skipped: dict[str, list[str]] = {}  # inherited options, and the entries that cannot use them
    for given in entries:
        entry = dict(given) if isinstance(given, Mapping) else {"method": given}
        label = entry.pop("label", None)
        for key in entry.keys() & {"data", "do"}:
            raise UsageError(f"an entry of [compare] cannot change {key}; set it in [{name}]")
        inherited = {k: v for k, v in table.items() if "method" not in entry or k not in replaced}
        cls = method_class(kind, (inherited | entry).get("method"))[1]
        left_out = [key for key in unusable(kind, cls, inherited) if key not in entry]
        known = step_options | options_of(cls)
        dropped = [
            k for k, v in entry.items() if v is False and k in known and known[k].type is not bool
        ]
        merged = {k: v for k, v in (inherited | entry).items() if k not in left_out + dropped}
        step = make_step(name, merged)
        if label is None:
            honored = [
                k for k in merged if k in known and (k not in step_options or known[k].by_method)
            ]
            shown = [k for k in dict.fromkeys([*entry, *honored]) if k != "method"]
            label = _label(step, {k: merged.get(k) for k in shown})
        if any(label == variant.label for variant in variants):
            raise UsageError(f"two entries for {name} are both {label!r}; give one a label")
        variants.append(Variant(str(label), step))
        for key in left_out:
            skipped.setdefault(key, []).append(str(label))
    for key, labels in skipped.items():
        if len(labels) == len(variants):
            raise UsageError(f"no method compared for {name} can use {key}; remove it")
        notes.append(f"{key} is not applied to {listing(labels)}, which cannot use it")
    return variants


def _label(step: Step, shown: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, list | tuple):
            return text(value[0]) if len(value) == 1 else f"[{', '.join(map(text, value))}]"
        if isinstance(value, float):
            return f"{value:g}"
        return str(value) if isinstance(value, str | int) else type(value).__name__

    parts = [
        f"no {key}" if value is None else f"{key}={text(value)}" for key, value in shown.items()
    ]
    return f"{step.method_name} ({', '.join(parts)})" if parts else step.method_name
