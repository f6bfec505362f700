"""The seeded calibration workloads, and the check that an answer meets their targets."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr


@dataclass(frozen=True)
class Workload:
    rows: int
    levels: tuple[int, ...]
    numerics: int
    seed: int
    first_target: float | None = None  # guards against a change in numpy's random streams
    replicates: int = 0


WORKLOADS = {
    "W1": Workload(5_000, (2, 4, 5, 6, 9), 0, 1, 396441.532471),
    "W2": Workload(1_000_000, (2, 3, 5, 7, 9, 12, 20, 42), 0, 2, 58854522.100494),
    "W3": Workload(100_000, (2, 18, 80, 300, 600), 3, 3, 3788692.434860),
    "W4": Workload(50_000, (2, 5, 8, 15, 20), 0, 4, 3442113.767298, replicates=200),
    "C1": Workload(100_000, (2, 4, 5, 6, 9), 0, 5),
    "C2": Workload(100_000, (2, 5, 8, 15, 20), 0, 6),
}


def write(name: str, folder: Path) -> None:
    """Write a workload as raw arrays that Python and R both read; W3c is W3 less its numerics."""
    spec = WORKLOADS[name.removesuffix("c")]
    rng = np.random.default_rng(spec.seed)
    latent = rng.standard_normal(spec.rows)
    design = 100 * rng.lognormal(0, 0.5, spec.rows)
    tilt = np.zeros(spec.rows)
    codes, numerics = [], []
    for count in spec.levels:
        score = ndtr(0.6 * latent + 0.8 * rng.standard_normal(spec.rows))
        shares = rng.uniform(1, 3, count)
        codes.append(np.searchsorted(np.cumsum(shares)[:-1] / shares.sum(), score))
        tilt += rng.normal(0, 0.15, count)[codes[-1]]
    for _ in range(spec.numerics):
        numerics.append(np.exp(0.3 * latent + 0.4 * rng.standard_normal(spec.rows)))
        tilt += 0.1 * np.log(numerics[-1])
    true = design * np.clip(np.exp(tilt), 0.4, 2.5)
    if name.endswith("c"):
        numerics = []
    margins = [np.bincount(code, true).tolist() for code in codes]
    if spec.first_target and abs(margins[0][0] - spec.first_target) > 1e-4:
        raise RuntimeError(f"{name} does not reproduce its check figure")
    replicates = [
        design * 20 / 19 * np.resize(rng.multinomial(19, [0.05] * 20, size=50).ravel(), spec.rows)
        for _ in range(spec.replicates)
    ]
    folder.mkdir(parents=True)
    np.array(replicates, dtype=float).tofile(folder / "replicates.f8")
    design.tofile(folder / "design.f8")
    np.array(codes, dtype=np.int32).tofile(folder / "codes.i4")
    np.array(numerics, dtype=float).tofile(folder / "numerics.f8")
    totals = [float(true @ column) for column in numerics]
    (folder / "targets.json").write_text(json.dumps({"margins": margins, "totals": totals}))


def error(folder: Path, normalized: bool) -> float:
    """The largest relative miss of any target by the weights that a worker left in `folder`."""
    targets = json.loads((folder / "targets.json").read_text())
    rows = (folder / "design.f8").stat().st_size // 8
    codes = np.fromfile(folder / "codes.i4", dtype=np.int32).reshape(-1, rows)
    numerics = np.fromfile(folder / "numerics.f8").reshape(-1, rows)
    wanted, worst = np.concatenate([*targets["margins"], targets["totals"]]), 0.0
    sets = 1 + (folder / "replicates.f8").stat().st_size // (8 * rows)
    for weights in np.fromfile(folder / "weights.f8").reshape(sets, rows):
        if normalized:
            weights *= sum(targets["margins"][0]) / weights.sum()
        reached = np.concatenate([*(np.bincount(c, weights) for c in codes), numerics @ weights])
        worst = max(worst, np.abs(reached / wanted - 1).max())
    return float(worst)


def write_csv(folder: Path) -> None:
    """The same workload as a user would have it: survey.csv and targets.csv."""
    design = np.fromfile(folder / "design.f8")
    codes = np.fromfile(folder / "codes.i4", dtype=np.int32).reshape(-1, len(design))
    margins = json.loads((folder / "targets.json").read_text())["margins"]
    labels = np.array([f"L{k:03}" for k in range(codes.max() + 1)])
    survey = pd.DataFrame({f"m{j}": labels[code] for j, code in enumerate(codes)} | {"d": design})
    survey.to_csv(folder / "survey.csv", index_label="id")
    rows = [
        (f"m{j}", labels[k], t) for j, margin in enumerate(margins) for k, t in enumerate(margin)
    ]
    pd.DataFrame(rows, columns=["variable", "level", "total"]).to_csv(
        folder / "targets.csv", index=False
    )
