"""Replicate weights: their variance, their export, and those that come with a file."""

import subprocess

import numpy as np
import pandas as pd
import pytest

import steelyard as sy
from conftest import DATA, ROOT, RSCRIPT, needs_r


@pytest.fixture
def paired(survey):
    return survey.assign(stratum=np.arange(120) // 10, psu=np.arange(120) // 5 % 2, N=5)


def se(data, **options):
    return sy.estimate(data, **options).data["se"].item()


@pytest.mark.parametrize("fpc", [None, "N"])
@pytest.mark.parametrize("fay", [None, 0.3])
def test_brr_is_exact_for_a_total(paired, fay, fpc):
    design = {"total": "spend", "weight": "w", "strata": "stratum", "cluster": "psu", "fpc": fpc}
    assert se(paired, variance="brr", fay=fay, **design) == pytest.approx(se(paired, **design))


@pytest.mark.parametrize("zones", [None, 20, 25])
def test_the_bootstrap_is_unbiased_for_a_total_also_with_later_stages(zones):
    data = pd.read_csv(DATA / "two_stage.csv").assign(zones=zones)
    design = {
        "weight": "weight",
        "strata": "county",
        "cluster": "zone",
        "fpc": zones and ["zones", "households"],
    }
    found = se(data, total="income", variance="bootstrap", replicates=4000, seed=1, **design)
    assert found == pytest.approx(se(data, total="income", **design), rel=0.04)


def test_rao_wu_takes_one_fewer_than_each_stratum_has(paired):
    survey = sy.calibrate(paired, method="none", weight="w", strata="sex", seed=1)
    sizes = paired.groupby("sex").w.transform("size")
    times = survey.replicate_weights("bootstrap", 50).div(paired.w * sizes / (sizes - 1), axis=0)
    assert times.to_numpy() == pytest.approx(times.round().to_numpy())
    assert (
        paired.sex.value_counts().sort_index() - 1 == times.round().groupby(paired.sex).sum().T
    ).all(axis=None)


KINDS = [("jackknife", {}), ("bootstrap", {"replicates": 60}), ("brr", {"fay": 0.5})]


@pytest.mark.parametrize(("variance", "options"), KINDS)
def test_exported_weights_meet_the_targets_and_give_the_same_errors(
    paired, targets, variance, options
):
    survey = sy.calibrate(
        paired, targets=targets, weight="w", strata="stratum", cluster="psu", seed=1
    )
    weights = survey.replicate_weights(variance, **options)
    assert weights.groupby(paired.age).sum().T.to_numpy() == pytest.approx(
        np.tile([280, 400, 320], (weights.shape[1], 1))
    )
    means = paired.spend @ weights / weights.sum()
    wanted = se(survey, mean="spend", variance=variance, **options)
    assert np.sqrt(weights.attrs["scales"] @ (means - means.mean()) ** 2) == pytest.approx(wanted)
    supplied = {
        "weight": "calibrated_weight",
        "replicate_weights": "replicate_*",
        "replicate_scales": weights.attrs["scales"],
    }
    assert se(
        survey.data.join(weights), mean="spend", variance=variance, **supplied
    ) == pytest.approx(wanted)


@needs_r
@pytest.mark.parametrize(("variance", "options"), KINDS)
def test_r_survey_gets_the_same_errors_from_the_manuals_recipe(
    paired, targets, tmp_path, variance, options
):
    survey = sy.calibrate(
        paired, targets=targets, weight="w", strata="stratum", cluster="psu", seed=1
    )
    result = sy.estimate(survey, mean="spend", variance=variance, export_replicates=True, **options)
    result.save(tmp_path / "results")
    recipe = (ROOT / "docs/steps/estimation.md").read_text().split("```r\n")[1].split("```")[0]
    code = recipe + "cat(sprintf('%.12g', SE(svymean(~spend, design))))"
    done = subprocess.run(
        [RSCRIPT, "-e", code.replace("\n", " ; ").replace(", ;", ",")],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert float(done.stdout) == pytest.approx(result.data["se"].item(), rel=1e-9)


def test_replicates_keep_a_caps_ratios_and_not_the_cap(paired, targets):
    survey = sy.calibrate(paired, targets=targets, weight="w", weight_bounds=(1, 14), seed=1)
    assert survey.replicate_weights("jackknife").max(axis=None) > 14.1
    replicated = se(survey, mean="spend", variance="jackknife")
    assert replicated == pytest.approx(se(survey, mean="spend"), rel=0.12)


def test_few_replicates_have_few_degrees_of_freedom(survey):
    for variance in ("jackknife", "bootstrap"):
        found = sy.estimate(survey, mean="spend", variance=variance, replicates=5)
        assert found.diagnostics["variance"]["degrees_of_freedom"].item() == 4


@pytest.mark.parametrize(
    ("made", "options", "message"),
    [
        (("bootstrap", {}), {}, "never guessed"),
        (("jackknife", {}), {"variance": "jackknife"}, "stratified jackknife"),
        (("brr", {"fay": 0.5}), {"variance": "brr"}, "give fay"),
        (("brr", {}), {"variance": "brr", "replicates": 8}, "has 16 replicate weights"),
        (("brr", {}), {"variance": "brr", "weight": "spend"}, "if they are factors"),
    ],
)
def test_supplied_weights_are_never_misread(paired, made, options, message):
    survey = sy.calibrate(paired, method="none", weight="w", strata="stratum", cluster="psu")
    data = paired.join(survey.replicate_weights(made[0], **made[1]))
    with pytest.raises(sy.SteelyardError, match=message):
        se(data, mean="hours", **{"weight": "w", "replicate_weights": "replicate_*"} | options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variance": "brr"}, "two first-stage units"),
        ({"variance": "sdr"}, "in the file"),
        ({"fay": 0.5}, "belongs to"),
    ],
)
def test_a_method_that_does_not_suit_the_design_is_refused(survey, options, message):
    with pytest.raises(sy.SteelyardError, match=message):
        se(survey, mean="spend", **options)


@pytest.mark.parametrize("fpc", [[], ["psus", "rows"]])
def test_a_jackknife_in_blocks_equals_its_exported_weights(fpc):
    rng, rows = np.random.default_rng(0), np.arange(1800)
    data = pd.DataFrame({"y": rng.gamma(2, 9, 1800), "w": rng.uniform(1, 9, 1800), "h": rows // 9})
    data = data.assign(psu=rows // 3, psus=6, rows=5)
    survey = sy.calibrate(data, method="none", weight="w", strata="h", cluster="psu", fpc=fpc)
    weights = survey.replicate_weights("jackknife")
    means = data["y"] @ weights / weights.sum()
    wanted = np.sqrt(weights.attrs["scales"] @ (means - means.mean()) ** 2)
    design = {"weight": "w", "strata": "h", "cluster": "psu", "fpc": fpc}
    assert se(data, mean="y", variance="jackknife", **design) == pytest.approx(wanted, rel=1e-9)
