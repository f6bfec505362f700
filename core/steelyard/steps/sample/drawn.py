"""A drawn sample's design as plain columns, which can be stored, and the `Design` they make."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import attrs
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.design.balance import Balance
from steelyard.design.design import Design, DesignStage
from steelyard.numerics import Floats, Integers, frozen
from steelyard.numerics.sharing import cached_property
from steelyard.steps.sample.units import stratum_name

Columns = dict[str, NDArray[Any]]


@attrs.frozen(slots=False, eq=False)
class Drawn:
    """`columns` hold, by sampled row:

    - `row` in the frame, `stratum`, and with several areas `area`;
    - for each stage k, `unit_k`, its `chance_k` and perhaps `partner_k`, a unit like it;
    - after `avoid`, `left`: the chance that the earlier samples left the row, and for each
      that was clustered or of random size, `earlier_unit_j` and `earlier_spread_j`;
    - for a balanced, sorted or spread sample `x`, whose `totals` in each area are known.
    """

    columns: Columns
    rules: list[str]
    strata: list[str]
    totals: list[Floats]

    @cached_property
    def weights(self) -> Floats:
        names = ["left"] * ("left" in self.columns) + [
            f"chance_{k}" for k in range(len(self.rules))
        ]
        return frozen(1 / reduce(np.multiply, (self.columns[name] for name in names)))

    def design(self, cluster: Callable[[int, int], str]) -> Design:
        """`cluster` names the unit that a sampled row was in at a stage."""
        balance = None
        if "x" in self.columns:
            areas = self.columns.get("area", np.zeros(len(self.weights), dtype=np.int64))
            balance = Balance(self.columns["x"], areas, self.totals)
        earlier = tuple(
            (self.columns[name], self.columns[name.replace("unit", "spread")])
            for name in self.columns
            if name.startswith("earlier_unit")
        )
        return Design(self.weights, partial(self._stages, cluster), None, balance, earlier)

    def _stages(self, cluster: Callable[[int, int], str]) -> tuple[DesignStage, ...]:
        parents, reach, stages = self.columns["stratum"], np.ones(len(self.strata)), []
        name: Callable[[int], str] = partial(stratum_name, self.strata)
        for k, rule in enumerate(self.rules):
            ids, groups = self._numbers(f"unit_{k}"), parents
            if not np.count_nonzero(ids[1:] <= ids[:-1]):
                firsts = units = np.arange(len(ids))
            else:
                ids, firsts, units = np.unique(ids, return_index=True, return_inverse=True)
                groups = groups[firsts]
            fractions, partners = self._fractions(k, units, firsts), None
            if f"partner_{k}" in self.columns:
                partners = np.searchsorted(ids, self._numbers(f"partner_{k}")[firsts])
            independent = rule == "poisson"
            stages.append(DesignStage(units, groups, fractions, reach, name, independent, partners))
            parents, reach = units, reach.take(groups) * fractions
            name = partial(lambda k, firsts, unit: cluster(k, firsts[unit]), k, firsts)
        return tuple(stages)

    def _numbers(self, name: str) -> Integers:
        """A column of units, which are numbered within areas, as numbers for the whole sample."""
        own = self.columns[name]
        return own + (self.columns["area"] << 40) if "area" in self.columns else own

    def _chances(self, k: int) -> Floats:
        own = self.columns[f"chance_{k}"]
        avoiding = k == len(self.rules) - 1 and "left" in self.columns
        return own * self.columns["left"] if avoiding else own

    def _fractions(self, k: int, units: Integers, firsts: Integers) -> Floats:
        """Each unit's chance, or 0 where it must count as drawn with replacement."""
        if "left" in self.columns:  # which may differ among a cluster's rows
            fractions = np.bincount(units, self._chances(k)) / np.bincount(units)
        else:
            fractions = self._chances(k).take(firsts)
        if k == len(self.rules) - 1 or self.rules[k] == "poisson":
            return fractions
        # One unit shows no variance within its parent. Between parents taken as drawn with
        # replacement, the variance includes it.
        inner = np.unique(self._numbers(f"unit_{k + 1}"), return_index=True)[1]
        alone = np.bincount(units[inner], self._chances(k + 1)[inner] < 1) == 1
        return np.where(alone & (fractions < 1), 0, fractions)

    def stored(self) -> tuple[dict[str, Any], pd.DataFrame]:
        columns = dict(self.columns)
        if "x" in columns:
            columns |= {f"x_{j}": values for j, values in enumerate(columns.pop("x").T)}
        facts = {"rules": self.rules, "strata": self.strata, "totals": [*map(list, self.totals)]}
        return facts, pd.DataFrame(columns)

    @classmethod
    def restored(cls, facts: dict[str, Any], table: pd.DataFrame) -> Drawn:
        x = table.filter(regex="^x_")
        columns = {name: table[name].to_numpy() for name in table if name not in x}
        columns |= {"x": x.to_numpy()} if x.size else {}
        return cls(columns, facts["rules"], facts["strata"], [*map(np.array, facts["totals"])])
