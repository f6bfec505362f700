"""What a synthesizer is given, and what it may give back."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from steelyard.numerics import Flags, Floats, Integers


@attrs.frozen(eq=False)
class SynthesisProblem:
    """Make `n` rows like the real `codes`, which are rows by variables.

    A code is a category, a range of numbers or a blank. Rare categories and extreme values are
    already gone, and the core turns the answer's codes back into values.
    """

    codes: Integers
    weights: Floats  # they average 1
    n: int
    names: tuple[str, ...]
    sizes: tuple[int, ...]
    ordered: tuple[bool, ...]  # whether codes rise with the value; a blank is the last code
    groups: tuple[Integers, ...]  # each code's decile; for categories, the code itself
    forbidden: tuple[
        tuple[tuple[int, ...], Flags], ...
    ]  # variables, and the cells that break rules
    banned: Integers  # rows of codes that would give back a unique real row
    associations: Callable[[], Floats]  # Cramér's V of each pair as the scorecard takes it
    nests: tuple[tuple[int, ...], ...] = ()  # each a variable of many codes, then those it fixes


@attrs.frozen(eq=False)
class Synthesized:
    """The codes of the synthetic rows, named tables for the report, and words for the summary."""

    codes: Integers
    diagnostics: Mapping[str, Any] = attrs.Factory(dict)
    note: str = ""
