"""A job for every method and statistic. An option that starts with `<` names one of the inputs."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Job:
    step: str
    options: dict[str, Any]
    after: "Job | None" = None  # an untimed step, whose result is the data


def sample(**options: Any) -> Job:
    return Job("sample", {"data": "<survey", "n": "<a fifth", "strata": "stratum"} | options)


def calibrate(**options: Any) -> Job:
    return Job("calibrate", {"data": "<survey", "targets": "<targets", **DESIGN} | options)


def wide(**options: Any) -> Job:
    given = {"data": "<wide", "targets": "<wide_targets", "weight": "weight"}
    return Job("calibrate", given | options)


def estimate(**options: Any) -> Job:
    return Job("estimate", {"data": "<survey", "by": "domain", **DESIGN} | options)


def calibrated(**options: Any) -> Job:
    return Job("estimate", {"by": "domain"} | options, calibrate(targets="<margins"))


def balance(**options: Any) -> Job:
    return Job("balance", {"data": "<table", "targets": "<table_totals"} | options)


def synthesize(**options: Any) -> Job:
    return Job("synthesize", {"data": "<people", "weight": "weight"} | options)


def simulate(**options: Any) -> Job:
    tables = {"data": "<panel", "frame": "<stale_frame", "targets": "<area_targets"}
    roles = {"id": "id", "time": "year", "area": "domain", "psu": "psu", "static": "sex"}
    moves = {"variables": ["age", "schooling", "tenure"], "periods": [2023], "replicates": 20}
    return Job("simulate", tables | roles | moves | options)


DESIGN = {"weight": "weight", "strata": "stratum", "cluster": "psu"}
ON = ["income", "spending", "rent", "tenure"]
JOBS = {
    "sample srs": sample(),
    "sample systematic": sample(method="systematic", on="income"),
    "sample poisson": sample(method="poisson", size="rent"),
    "sample pps": sample(method="pps", size="rent"),
    "sample pps, two stages in each area": sample(
        method="pps", strata=None, area="domain", cluster="psu", n=[4, 2], size="rent"
    ),
    "sample cube": sample(method="cube", on=ON),
    "sample pivotal": sample(method="pivotal", on=ON[:2]),
    "sample boa": sample(method="boa", on=ON),
    "calibrate none": calibrate(method="none"),
    "calibrate raking": calibrate(),
    "calibrate raking, each domain apart": calibrate(targets="<domain_targets", by="domain"),
    "calibrate raking, households": calibrate(same_within="psu", targets="<margins", weight=None),
    "calibrate chi2": calibrate(method="chi2"),
    "calibrate chi2, wide": wide(method="chi2"),
    "calibrate logit": calibrate(method="logit", bounds=[0.3, 3]),
    "calibrate logit, tightest": calibrate(method="logit", bounds="tightest", targets="<margins"),
    "calibrate mem": calibrate(method="mem", prior="exponential"),
    "calibrate amem": Job(
        "calibrate",
        {"data": "<sample", "frame": "<survey", "weight": "weight", "method": "amem"}
        | {"outcome": "income", "on": ["spending", "rent", "age", "tenure"]},
    ),
    "calibrate instrument": calibrate(
        method="instrument", targets="<margins", instruments=["sex", "age", "schooling", "tenure"]
    ),
    "calibrate ridge, wide": wide(method="ridge"),
    "calibrate pc, wide": wide(method="pc"),
    "calibrate constrained": calibrate(method="constrained", bounds=[0.3, 3]),
    "estimate total": estimate(total="income"),
    "estimate mean": estimate(mean="income"),
    "estimate mean, wide": Job(
        "estimate", {"data": "<wide", "weight": "weight", "mean": "x_*", "by": "region"}
    ),
    "estimate proportion": estimate(proportion="schooling"),
    "estimate ratio": estimate(ratio="spending/income"),
    "estimate quantile": estimate(quantile="income", at=[0.1, 0.5, 0.9]),
    "estimate difference": estimate(mean="income", difference="sex"),
    "estimate mean, calibrated": calibrated(mean="income"),
    "estimate quantile, calibrated": calibrated(quantile="income"),
    "estimate mean, leave-one-out": calibrated(mean="income", residuals="leave-one-out"),
    "estimate mean, bootstrap": calibrated(mean="income", variance="bootstrap", replicates=100),
    "estimate mean, jackknife": estimate(mean="income", variance="jackknife"),
    "balance ras": balance(),
    "balance least-squares": balance(method="least-squares", pro_rata=True),
    "balance aco": balance(method="aco", data="<accounts", targets=None),
    "balance aco, fewest changes": balance(
        method="aco", objective="fewest-changes", data="<accounts", targets=None
    ),
    "synthesize independent": synthesize(method="independent"),
    "synthesize cart": synthesize(method="cart"),
    "synthesize ga": synthesize(),
    "synthesize ga, wide": synthesize(data="<wide_people", weight=None),
    "simulate carry-forward": simulate(method="carry-forward", replicates=None),
    "simulate agents": simulate(),
}
