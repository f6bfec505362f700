"""Samplers: speed against R sampling, and studies of error, coverage and inclusion."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import peers
import steelyard as sy
from accuracy import schools, show
from steelyard.steps.sample.plan import prepare
from steelyard.study import make_step
from steelyard.tables.table import Table
from steelyard_plugins.samplers.network import Network
from table import Row


def samplers(scratch: Path) -> Iterator[Row]:
    def ours(*arguments):
        figures = peers.work("steelyard", "sample", *arguments)
        print(*arguments[:3], figures, file=sys.stderr)
        return figures

    path = scratch / "frame.csv"
    cube, theirs = (
        ours("cube", 100_000, 1000, path),
        peers.work("sampling", "sample", "cube", path, 1000),
    )
    yield Row("cube", cube["seconds"] * 1000, "sampling", theirs["seconds"] * 1000, 150)
    yield Row(
        "cube, worst imbalance",
        cube["imbalance"] * 100,
        "sampling",
        theirs["imbalance"] * 100,
        1,
        "%",
    )
    before = cube["seconds"]
    for rows in (1_000_000, 10_000_000):
        seconds = ours("cube", rows, 1000)["seconds"]
        yield Row(f"cube, {rows:,} rows", seconds, "10 x a tenth of them", 10 * before, 0.5, "s")
        before = seconds
    boa = ours("boa", 100_000, 1000)
    job, apart = (
        f"boa, less {boa['learning']:.2f} s to learn its network",
        boa["seconds"] - boa["learning"],
    )
    yield Row(job, apart * 1000, "our cube", cube["seconds"] * 1000, 1 / 30)
    pps, theirs = ours("pps", 10_000, 100, path), peers.work("sampling", "sample", "pps", path, 100)
    yield Row("pps", pps["seconds"] * 1000, "sampling", theirs["seconds"] * 1000, 50)
    large = ours("pps", 1_000_000, 1000)["seconds"]
    yield Row("pps, 1,000,000 rows", large, "100 x ours", 100 * pps["seconds"], 0.5, "s")


def settings(scratch: Path) -> Iterator[tuple]:
    """A title, a frame, a design, the balanced totals, other nodes, and outcomes."""
    frame = schools(scratch)
    frame = frame.fillna({"enroll": frame.api_stu, **frame[["mobility", "emer"]].median()}).assign(
        one=1
    )
    columns = (
        ["api99", "meals", "ell", "enroll", "col_grad"],
        ["stype"],
        ["api00", "mobility", "emer", "growth"],
    )
    yield "Schools", frame, {"n": 200}, *columns
    yield "Two stages", frame, {"n": [40, 5], "cluster": "dnum", "size": "one"}, *columns
    name, path = "swissmunicipalities", scratch / "swiss.csv"
    peers.r(f'data({name}, package = "sampling"); write.csv({name}, "{path}")')
    frame = pd.read_csv(path, encoding="latin-1", dtype={"REG": "category"})
    totals = ["POPTOT", "HApoly", "Surfacesbois", "Surfacescult", "Pop65P"]
    frame["root"] = frame.POPTOT**0.5
    yield (
        "Swiss",
        frame,
        {"n": 200, "size": "root"},
        totals,
        ["REG"],
        ["H00P04", "Airbat", "Airind", "Alp"],
    )


def designs(scratch: Path, draws: int = 2000) -> None:
    """Errors relative to `pps`, the unbalanced design. `cube` is given three sets of variables."""
    for title, frame, design, totals, others, outcomes in settings(scratch):
        variables = {name: frame[name].to_numpy(float) for name in totals}
        variables |= {name: pd.factorize(frame[name])[0] for name in others}
        network = Network.learn(variables, 3, 2)
        nodes = network.nodes(variables)
        margins = {f"class_{name}": nodes[name] for name in totals}
        cells = {f"cell_{k}": codes for k, codes in enumerate(network.cells(nodes))}
        frame = frame.assign(**{k: pd.Categorical(v) for k, v in (margins | cells).items()})
        entries = {
            "pps": {},
            "poisson": {},
            "systematic": {"on": [*others, totals[0]]},
            "pivotal": {"on": totals},
            "cube": {"on": [*totals, *others]},
            "cube, margins": {"on": [*totals, *others, *margins]},
            "cube, cells": {"on": [*totals, *others, *margins, *cells]},
            "boa": {"on": [*totals, *others]},
        }
        listed = [{"label": k, "method": k.split(",")[0]} | own for k, own in entries.items()]
        study = {
            "seed": 1,
            "sample": {"data": frame, **design},
            "estimate": {"total": totals + outcomes, "single_psu": "certainty"},
            "compare": {"sample": listed, "replicates": draws},
        }
        found = sy.compare(study).data
        errors, covered = (
            found.pivot_table(score, "sample", "variable", sort=False)
            for score in ("relative_mse", "coverage")
        )
        counts = pd.get_dummies(frame[list(cells)]).to_numpy(float)
        in_cells = pd.Series(
            {k: _squared_miss(frame, design | listed[j], counts) for j, k in enumerate(entries)}
        )
        table = errors[outcomes].assign(
            totals=errors[totals].mean(axis=1), cells=in_cells / in_cells["pps"]
        )
        table["criterion"] = (table["totals"] + table["cells"]) / 2
        show(f"{title}: 100 x relative mean squared error", 100 * table)
        show(f"{title}: coverage", covered[outcomes].assign(totals=covered[totals].mean(axis=1)))


def _plan(frame: pd.DataFrame, options: dict):
    options = {key: value for key, value in options.items() if key != "label"}
    return prepare(make_step("sample", options), Table.of(frame, "the frame"))


def _squared_miss(frame: pd.DataFrame, options: dict, counts: np.ndarray) -> float:
    plan, rng = _plan(frame, options), np.random.default_rng(1)
    with threadpool_limits(1):
        misses = [d.weights @ counts[d.rows] for d in (plan.run(rng) for _ in range(200))]
    return ((misses - counts.sum(axis=0)) ** 2).sum(axis=1).mean()


def inclusion(scratch: Path, draws: int = 20_000) -> None:
    """How often each of Alameda county's schools is drawn, against its stated probability."""
    frame = (
        schools(scratch).query("cname == 'Alameda'").assign(block=lambda f: np.arange(len(f)) // 7)
    )
    frame["half"], on, rows = frame.block < 20, {"on": ["api99", "meals"]}, []
    methods = {"srs": {}, "systematic": on, "poisson": {}, "pps": {}, "cube": on, "pivotal": on}
    for method, own in (methods | {"boa": on | {"rounds": 20}}).items():
        for name, design in {
            "strata": {"n": 30, "strata": "stype"},
            "strata and stages": {"n": [14, 3], "strata": "half", "cluster": "block"},
        }.items():
            size = {} if method == "srs" else {"size": "api_stu"}
            plan, rng = (
                _plan(frame, {"method": method} | own | design | size),
                np.random.default_rng(1),
            )
            counts, stated = np.zeros(len(frame)), plan.probabilities()
            with threadpool_limits(1):
                for _ in range(draws):
                    counts[plan.run(rng).rows] += 1
            z = (counts - draws * stated) / np.sqrt(draws * stated * (1 - stated) + 1e-12)
            rows.append((method, name, np.abs(z).max()))
    table = pd.DataFrame(rows, columns=["method", "design", "z"])
    show("The largest |z| of any unit", table.pivot_table("z", "method", "design", sort=False))
