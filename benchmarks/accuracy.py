"""Monte Carlo studies of error and coverage, and tight bounds. They print their own tables."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import linprog
from threadpoolctl import threadpool_limits

import peers
import steelyard as sy
from highdim import METERS

DAYS = [f"y_{day}" for day in ("mon", "tue", "wed", "thu", "fri", "sat", "sun")]


def schools(scratch: Path) -> pd.DataFrame:
    """apipop comes with R survey, and cannot be shipped."""
    path = scratch / "apipop.csv"
    peers.r(f'data(api, package = "survey"); write.csv(apipop, "{path}")')
    frame = pd.read_csv(path).rename(columns=lambda name: name.replace(".", "_"))
    return frame.assign(meals_band=(frame.meals // 25).clip(upper=3).astype("category"))


def show(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string()}", flush=True)


def scores(frame, n, calibrate, estimate, entries, replicates) -> pd.DataFrame:
    compare = {"replicates": replicates, "calibrate": entries}
    study = {"seed": 1, "sample": {"data": frame, "n": n}, "calibrate": calibrate}
    table = sy.compare(study | {"estimate": estimate, "compare": compare}).data
    columns = [
        "rmse",
        "relative_mse",
        "relative_mse_se",
        "coverage",
        "negative_weights",
        "failures",
    ]
    return table.groupby("calibrate", sort=False)[columns].mean()


def by_hand(frame, draw, design, replicates) -> pd.DataFrame:
    """Coverage under a design or response that `compare` cannot draw."""
    rng, truth = np.random.default_rng(1), frame[DAYS].sum().to_numpy()
    rows = []
    for _ in range(replicates):
        data = draw(rng)
        for method in ("chi2", "ridge", "pc"):
            weighted = sy.calibrate(data, method=method, on="x*", frame=frame, weight="d", **design)
            for residuals in ("leave-one-out", "plain"):
                found = sy.estimate(weighted, total=DAYS, residuals=residuals).data
                covered = ((found.lower <= truth) & (truth <= found.upper)).mean()
                rows.append((method, residuals, covered))
    table = pd.DataFrame(rows, columns=["method", "residuals", "coverage"])
    return table.pivot_table("coverage", "method", "residuals")


def meters(scratch: Path) -> None:
    frame = pd.read_parquet(METERS)
    entries = ["chi2", "none", "ridge", "pc", {"method": "pc", "axes": "sample"}]
    show("Meters, n = 600", scores(frame, 600, {"on": "x*"}, {"total": DAYS}, entries, 1000))

    def two_stage(rng, psus, taken, within):
        count, size = psus.nunique(), len(frame) // psus.nunique()
        data = frame.assign(psu=psus, N=count, M=size, d=count / taken * size / within)
        data = data[psus.isin(rng.choice(psus.unique(), taken, replace=False))]
        return data.groupby("psu").sample(within, random_state=rng)

    def half_respond(rng):
        data = frame.sample(1200, random_state=rng).assign(d=len(frame) / 1200, N=len(frame))
        return data[rng.random(1200) < 0.5]

    stages = {"cluster": "psu", "fpc": ["N", "M"]}
    blocks = (frame.household - 1) // 5
    with threadpool_limits(1):
        for title, draw, design in (
            (
                "200 households, 3 rows each",
                lambda rng: two_stage(rng, frame.household, 200, 3),
                stages,
            ),
            (
                "40 blocks of 5 households, 15 rows each",
                lambda rng: two_stage(rng, blocks, 40, 15),
                stages,
            ),
            ("half of 1,200 respond", half_respond, {"fpc": "N"}),
        ):
            show(f"Meters, coverage: {title}", by_hand(frame, draw, design, 400))


def amem(scratch: Path) -> None:
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.random((20_000, 3)), columns=["x1", "x2", "x3"])
    noise = rng.normal(0, 0.5, len(frame))
    frame["y"] = 2 * np.sin(2 * np.pi * frame.x1) + 12 * (frame.x2 - 0.5) ** 2 + frame.x3 + noise
    for n in (500, 100):
        entries = ["chi2", {"method": "amem", "outcome": "y"}]
        table = scores(frame, n, {"on": "x*"}, {"mean": "y"}, entries, 4000)
        bound = (1 - n / len(frame)) * noise.var() / n
        show(f"Nonlinear model, n = {n}", table.assign(over_bound=table.rmse**2 / bound))
    frame = schools(scratch)
    for y, on in (
        ("api00", ["api99", "meals", "ell"]),
        ("ell", ["api99", "meals", "not_hsg"]),
        ("growth", ["api99", "meals", "stype"]),
        ("api_stu", ["api99", "meals", "stype"]),
    ):
        entries = ["chi2", {"method": "amem", "outcome": y}]
        show(f"apipop, {y} on {on}", scores(frame, 200, {"on": on}, {"mean": y}, entries, 2000))


def leverage(scratch: Path) -> None:
    """Thin levels, many with one row, as dummies of the counties that a sample happens to hold."""
    frame = schools(scratch)
    rng, rows = np.random.default_rng(1), []
    outcomes = ["api00", "ell", "growth", "api_stu"]
    truth = frame[outcomes].mean().to_numpy()
    for _ in range(1000):
        data = frame.sample(300, random_state=rng).assign(d=len(frame) / 300, N=len(frame))
        county = frame.cname.where(frame.cname.isin(data.cname), "Los Angeles")
        on = ["cname", "stype", "api99", "meals"]
        weighted = sy.calibrate(
            data, method="chi2", on=on, frame=frame.assign(cname=county), weight="d", fpc="N"
        )
        for residuals in ("leave-one-out", "plain"):
            found = sy.estimate(weighted, mean=outcomes, residuals=residuals).data
            rows.append((residuals, *((found.lower <= truth) & (truth <= found.upper))))
    show(
        "apipop on counties, coverage",
        pd.DataFrame(rows, columns=["", *outcomes]).groupby("").mean(),
    )


def tight(scratch: Path) -> None:
    frame = schools(scratch)
    on = ["stype", "sch_wide", "meals_band", "api99", "ell"]
    dummies = pd.get_dummies(frame[on]).astype(float)
    methods = {name: {"method": name} for name in ("logit", "chi2", "raking", "constrained")}
    methods["mem uniform"] = {"method": "mem", "prior": "uniform"}
    solved = pd.DataFrame(0, [1.1, 1.01, 1.001], list(methods))
    for seed in range(100):
        data = frame.iloc[np.random.default_rng(seed).choice(len(frame), 200, replace=False)]
        x = (dummies.loc[data.index] / dummies.sum() * len(frame) / 200).to_numpy().T
        box = np.column_stack([np.vstack([np.eye(200), -np.eye(200)]), -np.ones(400)])
        equal = np.pad(x, [(0, 0), (0, 1)]), np.ones(len(x))
        half = linprog(
            np.eye(201)[-1], box, np.repeat([1, -1], 200), *equal, bounds=(None, None)
        ).fun
        for k in solved.index:
            for name, options in methods.items():
                try:
                    bounds = (1 - k * half, 1 + k * half)
                    sy.calibrate(
                        data.assign(d=len(frame) / 200),
                        on=on,
                        frame=frame,
                        weight="d",
                        bounds=bounds,
                        **options,
                    )
                    solved.loc[k, name] += 1
                except sy.SteelyardError as error:
                    print(seed, k, name, error)
    show("Solved of 100, at k times the tightest bounds", solved)
