"""Small made-up jobs for each interface, from the simplest on."""

from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy.sparse import csr_array


@attrs.frozen(eq=False)
class Case:
    """A method need not take every job, but it must take one, and each that it `uses`."""

    title: str
    data: Any
    options: dict[str, Any]
    uses: str | None = None


def population(count: int) -> pd.DataFrame:
    """`y` follows `x` and `z`, but not in proportion; `u` is a random number."""
    rng = np.random.default_rng(count)
    x, z = rng.gamma(4, 5, count), rng.uniform(1, 9, count)
    return pd.DataFrame(
        {
            "region": np.resize(["north", "south", "south"], count),
            "kind": rng.choice(["a", "b", "c"], count),
            "block": np.char.add(
                "b", (np.arange(count) // 6 * 3 + np.arange(count) % 3).astype(str)
            ),
            "x": x,
            "z": z,
            "size": x**1.5,
            "u": rng.random(count),
            "y": 100 + 2 * x - 3 * z + rng.normal(0, 4, count),
        }
    )


def sampler() -> Iterator[Case]:
    frame = population(30)
    yield Case("equal probabilities in strata", frame, {"n": 9, "strata": "region"})
    yield Case("unequal probabilities", frame, {"n": 11, "size": "size"})
    yield Case("two stages", frame, {"n": [4, 1], "cluster": "block"})
    yield Case("variables to sample on", frame, {"n": 8, "on": ["x", "kind"]}, "on")


def calibrator() -> Iterator[Case]:
    frame = population(3000)
    survey = frame[:150].assign(weight=np.linspace(17, 25, 150))
    known = {"weight": "weight", "frame": frame}
    yield Case("one total", survey, {"weight": "weight", "targets": {"x": frame["x"].sum()}})
    yield Case("one margin", survey, known | {"on": "region"})
    yield Case("several totals", survey, known | {"on": ["x", "z"]})
    yield Case("margins and totals", survey, known | {"on": ["region", "kind", "x", "z"]})
    extra = {"bounds": (0.8, 1.12), "weight_bounds": (15.5, 24), "q": "z"}
    for name, value in extra.items():
        yield Case(name, None, {name: value}, name)


def balancer() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    full = rng.uniform(20, 60, (5, 5))
    real = full * rng.choice([1, 0, -1], full.shape, p=[0.75, 0.15, 0.1])

    def totals(table: np.ndarray) -> dict[str, Any]:
        later = table * rng.uniform(0.9, 1.1, table.shape)
        axes = [(0,), (1,)] if table.ndim == 2 else [(0, 1), (1, 2)]
        return {
            "targets": {own: np.einsum(later, list(range(table.ndim)), list(own)) for own in axes}
        }

    yield Case("row and column totals", full, totals(full))
    yield Case("accounts", full, {})
    yield Case("zeros and negative cells", real, totals(real))
    yield Case("a sparse table", csr_array(np.abs(real)), totals(np.abs(real)))
    yield Case("three dimensions", cube := rng.uniform(5, 9, (3, 4, 2)), totals(cube))
    yield Case("flip_signs", None, {"flip_signs": True}, "flip_signs")


def synthesizer() -> Iterator[Case]:
    rows = population(600)
    yield Case("categories", rows[["region", "kind"]], {})
    mixed = rows[["region", "kind"]].assign(x=rows["x"].round().mask(rows["u"] < 0.1), z=rows["z"])
    yield Case("numbers and blanks", mixed, {"n": 250})
    yield Case("weights and a rule", mixed, {"weight": "z", "rules": "missing(x) or x >= 0"})


def simulator() -> Iterator[Case]:
    rng, count = np.random.default_rng(0), 240
    state, waves = rng.integers(0, 2, (2, count)), []
    for wave in range(1, 5):
        state = state ^ (rng.random(state.shape) < 0.2)
        values = {
            "work": np.take(["job", "none"], state[0]),
            "home": np.take(["own", "rent"], state[1]),
        }
        waves.append(
            pd.DataFrame({"id": range(count), "wave": wave, "psu": np.arange(count) // 20} | values)
        )
    history = pd.concat(waves, ignore_index=True)
    plain = {
        "id": "id",
        "time": "wave",
        "psu": "psu",
        "variables": ["work", "home"],
        "periods": [5, 6],
    }
    targets = pd.DataFrame(
        {"variable": "work", "level": ["job", "none"], "total": [140, 100], "wave": 6}
    )
    yield Case("a panel", history, plain)
    yield Case("totals", history, plain | {"targets": targets})
    yield Case("known values", history, plain | {"known": waves[0][:30].assign(wave=6)})
    yield Case("priority", history, plain | {"targets": targets, "priority": "age"}, "priority")


CASES: dict[str, Callable[[], Iterator[Case]]] = {
    function.__name__: function
    for function in (sampler, calibrator, balancer, synthesizer, simulator)
}
REQUIRED = {
    "on": ["x", "z"],
    "bounds": (0.2, 5.0),
    "weight_bounds": (4, 100),
    "q": "z",
    "size": "size",
}
"""What a method is given if it `requires` it."""
