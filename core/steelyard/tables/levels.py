"""A column seen as categories: integer codes with text labels."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from steelyard.numerics import Integers

_DECIMAL = re.compile(r"(-?)0*(\d+?)(?:[.,]0+)?")
_NUMBER, _DIGITS = re.compile(r"-?\d+(\.\d+)?"), re.compile(r"(\d+)")
_TRUTH = {"true": "1", "false": "0"}


@attrs.frozen(eq=False)
class Levels:
    """`codes` index `labels`, with -1 for a blank. Labels are distinct; some may be unused."""

    codes: Integers
    labels: list[str]
    ordered: bool = False  # the labels' order is the user's own

    def relabelled(self, names: Mapping[str, str]) -> "Levels":
        """With value labels in place of codes. Codes that share a label stay apart."""
        labels = [names.get(code) or code for code in self.labels]
        counts = Counter(labels)
        pairs = zip(labels, self.labels, strict=True)
        return Levels(self.codes, [a if counts[a] == 1 else f"{a} ({b})" for a, b in pairs], True)

    def compact(self, sort: bool = True) -> "Levels":
        """Only the levels that occur, in the user's order or else with 2 before 10."""
        occurs = np.zeros(len(self.labels) + 1, dtype=bool)
        occurs[self.codes] = True
        used = np.flatnonzero(occurs[:-1]).tolist()
        if sort and not self.ordered:
            used.sort(key=lambda code: _natural(self.labels[code]))
        lookup = np.full(len(self.labels) + 1, -1)
        lookup[used] = np.arange(len(used))
        return Levels(lookup[self.codes], [self.labels[code] for code in used], sort)


def levels_of(cells: Any, missing: Collection[str] = ()) -> Levels:
    """From a numpy or pandas array."""
    if isinstance(cells, pd.Categorical):
        return _tidied(cells.codes, _values(cells.categories.array), missing, ordered=True)
    whole = isinstance(cells, np.ndarray) and cells.dtype.kind == "i" and cells.min() >= 0
    if whole and (top := int(cells.max())) <= 32 + len(cells) // 64:
        return _tidied(cells, range(top + 1), missing, ordered=True)  # already codes
    codes, uniques = pd.factorize(cells)
    return _tidied(codes, _values(uniques), missing, ordered=False)


def texts_of(cells: Any) -> list[str]:
    """Each cell's label, and an empty one for a blank."""
    return [label_of(v) if isinstance(v, str) or pd.notna(v) else "" for v in _values(cells)]


def _values(array: Any) -> list[Any]:
    if isinstance(array, pd.arrays.ArrowStringArray):  # several times quicker
        return array.__arrow_array__().to_pylist()
    return array.tolist()


def _tidied(
    codes: Integers, values: Sequence[Any], missing: Collection[str], ordered: bool
) -> Levels:
    """Values that are the same once trimmed become one level."""
    labels = list(map(label_of, values))
    distinct = dict.fromkeys(labels)
    distinct.pop("", None)
    if blanks := set(map(loose, missing)):
        distinct = {label: None for label in distinct if loose(label) not in blanks}
    if len(distinct) < len(labels):
        position = {label: code for code, label in enumerate(distinct)}
        codes = np.array([*(position.get(label, -1) for label in labels), -1])[codes]
    return Levels(codes, list(distinct), ordered)


def label_of(value: Any) -> str:
    if isinstance(value, str):
        if value.isascii():
            return value.strip()
        return unicodedata.normalize("NFC", value.replace("\u00a0", " ").strip())
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return str(value)


def cross(parts: Sequence[Levels]) -> tuple[Levels, list[Integers]]:
    """The combinations that occur, in order and labelled `F*18-29`, and each part's code in them.

    A row that is blank in any part is blank.
    """
    codes = np.zeros(len(parts[0].codes), dtype=np.int64)
    members: list[Integers] = []
    for part in parts:
        known = (codes >= 0) & (part.codes >= 0)
        joint = (codes * len(part.labels) + part.codes)[known]
        codes = np.full(len(codes), -1)
        codes[known], cells = pd.factorize(joint, sort=True)
        before, last = np.divmod(cells, max(len(part.labels), 1))
        members = [*(member[before] for member in members), last]
    columns = [
        [part.labels[code] for code in member.tolist()]
        for part, member in zip(parts, members, strict=True)
    ]
    return Levels(codes, list(map("*".join, zip(*columns, strict=True))), True), members


def loose(label: str) -> str:
    """A label apart from letter case, spacing, the kind of dash and leading zeros; true is 1."""
    parts = (
        " ".join(part.casefold().replace("\N{EN DASH}", "-").split()) for part in label.split("*")
    )
    return "*".join(
        match[1] + match[2] if (match := _DECIMAL.fullmatch(part)) else _TRUTH.get(part, part)
        for part in parts
    )


def _natural(label: str) -> list[Any]:
    """Text and numbers by turns, starting with text."""
    if _NUMBER.fullmatch(label):
        return ["", float(label), ""]
    parts: list[Any] = _DIGITS.split(label.casefold())
    parts[1::2] = map(float, parts[1::2])
    return parts
