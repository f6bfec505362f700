"""Every feature of the simulate step at once, on small random inputs that a true future allows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st

import steelyard as sy

VARIABLES = ["x", "y", "z"]


def true_rows(rng, turnover):
    """Six years of a population, with a last row for each household that vanishes."""
    count = rng.integers(20, 120)
    homes = pd.DataFrame(
        {"id": rng.permutation(count), "psu": np.arange(count) % rng.integers(1, 9)}
    )
    homes = homes.assign(area=homes.psu // 3, s=rng.integers(2, size=count), q=1 + homes.id % 3)
    born = rng.integers(6, size=count) * (turnover & (rng.random(count) < 0.2) & (homes.index > 9))
    gone = np.where(
        turnover & (rng.random(count) < 0.3) & (homes.index > 9),
        born + rng.integers(1, 6, count),
        9,
    )
    waves = []
    for t in range(6):
        values = {
            name: (rng.integers(2, size=count) + homes.index) % size
            for name, size in zip(VARIABLES, (2, 3, 4), strict=True)
        }
        waves.append(homes.assign(t=t, alive=1 * (t < gone), **values)[(born <= t) & (t <= gone)])
    return pd.concat(waves, ignore_index=True)


def blanked(rng, rows, share):
    return rows.assign(
        **{name: rows[name].mask(rng.random(len(rows)) < share) for name in [*VARIABLES, "s"]}
    )


def targets_of(rng, rows, turnover):
    parts = []
    for name in VARIABLES:
        by = [[], ["area"], ["area", "psu"]][rng.integers(3)]
        for t in (3, 4, 5):
            if rng.random() < 0.7:
                counts = rows[rows.t == t].groupby([*by, name]).size().reset_index(name="total")
                parts.append(counts.rename(columns={name: "level"}).assign(variable=name, t=t))
    for t in (3, 4, 5) if turnover else ():
        counts = rows[rows.t == t].groupby(["area", "psu"]).size().reset_index(name="total")
        parts.append(counts.assign(variable="households", t=t))
    return pd.concat(parts, ignore_index=True) if parts else None


@given(st.integers(0, 10**6))
def test_the_promises_hold_together(seed):
    rng = np.random.default_rng(seed)
    turnover = rng.random() < 0.5
    rows = true_rows(rng, turnover)
    rows = rows if turnover else rows.drop(columns="alive")
    living = rows[rows.alive == 1] if turnover else rows
    history = blanked(
        rng, rows[(rows.t < 2) | (rows.t == 2) & (rows.id % 4 > 0)], 0.1 * rng.integers(2)
    )
    known = blanked(rng, rows[(rows.t > 2) & (rng.random(len(rows)) < 0.2)], 0.5)
    targets = targets_of(rng, living, turnover)
    options = {
        "priority": [None, "age", "q", "strict", ["q", "strict"]][rng.integers(5)],
        "nodes": ["logit", "table"][rng.integers(2)],
        "replicates": 3,
    }
    result = sy.simulate(
        history,
        id="id",
        time="t",
        area="area",
        psu="psu",
        variables=VARIABLES,
        static="s",
        periods=[3, 4, 5],
        known=known if len(known) else None,
        targets=targets,
        seed=seed,
        **({"method": "carry-forward"} if not turnover and rng.random() < 0.3 else options),
    )
    data, table = result.data.set_index("id"), result.diagnostics["psu"]
    last = known[known.t == 5].set_index("id")
    last = last[last.alive == 1] if turnover else last
    for name in VARIABLES:
        assert data.filter(like=f"p_{name}_").sum(axis=1).to_numpy() == pytest.approx(1)
        told = last[name].dropna()
        assert (data.loc[told.index, name] == told).all()
    for _, target in () if targets is None else targets[targets.t == 5].iterrows():
        own = table[table.variable == target.variable]
        for column in ("area", "psu"):
            own = own[own[column] == target[column]] if pd.notna(target.get(column)) else own
        if target.variable != "households":
            own = own[own.level == str(int(target.level))]
        assert own.expected.sum() == pytest.approx(target.total, abs=1e-6)
