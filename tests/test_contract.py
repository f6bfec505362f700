"""The contract holds for every built-in, catches what it should, and a new package keeps it."""

import runpy
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import attrs
import numpy as np
import pytest

import steelyard as sy
from conftest import ROOT
from steelyard.registry import registry
from steelyard.testing import BrokenError, check_method, parametrize_with_checks, verdicts
from steelyard_plugins.balancers.ras import Ras
from steelyard_plugins.calibrators.classical import Raking
from steelyard_plugins.samplers.boa import Optimizer
from steelyard_plugins.samplers.classical import Systematic

QUICK = {"boa": Optimizer(deck=4, rounds=5)}  # thousands of full searches would take minutes


@parametrize_with_checks(*(QUICK.get(m.name, m.name) for m, _ in registry().methods))
def test_built_in(check):
    check()


@attrs.frozen
class Ratio:
    residuals: bool = False

    def calibrate(self, problem):
        weights = problem.weights * problem.totals[0] / problem.x.totals(problem.weights)[0]
        return sy.Calibrated(weights, (lambda values: values / 9) if self.residuals else None)


@attrs.frozen
class Calibrator:
    fault: str
    uses = ("bounds",)

    def calibrate(self, problem):
        if self.fault == "forces":
            problem.totals.base[:] *= 1.01
        elif self.fault == "writes":
            problem.weights[0] = 1
        elif self.fault == "global":
            problem = attrs.evolve(problem, q=np.random.uniform(1, 2, len(problem.weights)))
        elif self.fault == "nan" and len(problem.totals) > 1:
            return problem.weights * np.nan
        elif self.fault == "moody" and problem.rng().random() < 0.3:
            raise RuntimeError
        elif self.fault == "blank":
            return sy.Calibrated(Raking().calibrate(problem).weights, lambda y: y * np.nan)
        elif self.fault == "unbounded":
            problem = attrs.evolve(problem, bounds=(-np.inf, np.inf))
        return problem.weights if self.fault == "idle" else Raking().calibrate(problem)


@attrs.frozen
class Sampler:
    fault: str
    uses = ("on",)

    def select(self, stage, rng):
        if self.fault == "in turn":  # the usual mistake: right for one draw, wrong for several
            keys = (
                rng.exponential(size=len(stage.groups))
                / stage.probabilities
                * (stage.probabilities < 1)
            )
            order = np.lexsort([keys, stage.groups])
            return np.concatenate(
                [order[a : a + n] for a, n in zip(stage.starts, stage.sample_sizes, strict=False)]
            )
        return Systematic().select(
            stage, np.random.default_rng(0 if self.fault == "fixed" else None)
        )


class Neighbours:
    """Every unit has its chance, but the sample is one cluster, which it does not say."""

    refuses = ("size",)

    def select(self, stage, rng):
        groups = zip(np.split(stage.members, stage.starts[1:-1]), stage.sample_sizes, strict=True)
        return np.concatenate([np.roll(own, rng.integers(len(own)))[:n] for own, n in groups])


class Balancer:
    def balance(self, problem, rng):
        problem.data["mine"] = 1
        return Ras().balance(problem, rng)


class Synthesizer:
    def synthesize(self, problem, rng):
        return problem.codes[np.random.randint(len(problem.codes), size=problem.n)]


@pytest.mark.parametrize(
    ("method", "words"),
    [
        (Calibrator("forces"), "input alone: it changed totals"),
        (Calibrator("writes"), "input alone: it writes"),
        (Calibrator("global"), "same seed gave another answer"),
        (Calibrator("idle"), "answers that hold: with one total"),
        (Calibrator("unbounded"), "broke the bounds"),
        (Calibrator("nan"), "not finite"),
        (Calibrator("moody"), "RuntimeError"),
        (Calibrator("blank"), "residuals are not finite"),
        (Ratio(residuals=True), "but the jackknife"),
        (Sampler("fixed"), "ignores the seed"),
        (Sampler("unseeded"), "same seed gave another answer"),
        (Sampler("in turn"), "unequal probabilities, a row whose inclusion probability"),
        (Neighbours(), "intervals cover in"),
        (Balancer(), r"changed data\['mine'\]"),
        (Synthesizer(), "same seed gave another answer"),
    ],
)
def test_a_faulty_method_fails(method, words):
    with pytest.raises(BrokenError, match=words):
        check_method(method)


def test_a_method_may_refuse_what_it_cannot_do():
    found = list(verdicts(Ratio))
    assert all(verdict.passed for verdict in found)
    assert "refused with one margin" in found[1].remark


def test_the_command(cli):
    assert "mem keeps the contract" in cli("check mem --set prior=gamma --set shape=2").stdout
    assert cli("check rakng").exit_code == cli("check raking --set power=2").exit_code == 2
    Path("bad.py").write_text(
        "import steelyard as sy\n"
        "class Bad:\n    def calibrate(self, problem): return problem.weights\n"
        "@sy.hookimpl\ndef steelyard_methods(): return [sy.Method('calibrator', 'bad', Bad)]"
    )
    done = cli("check bad --plugin bad.py")
    assert done.exit_code == 1 and "FAIL  gives answers that hold" in done.stdout


def test_new_overwrites_nothing(cli):
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    assert "already exists" in cli("new sampler mine").stderr
    assert "already installed" in cli("new calibrator raking").stderr
    assert cli("new calibrator ../up").exit_code == 2
    assert [path.name for path in Path().rglob("*")] == ["mine", "notes.txt"]


@pytest.mark.parametrize("kind", ["balancer", "synthesizer", "simulator"])
def test_new_methods_of_the_other_kinds_keep_the_contract(cli, kind):
    assert cli(f"new {kind} mine").exit_code == 0
    module = runpy.run_path("mine/src/steelyard_mine/method.py")
    check_method(module[f"Mine{kind.capitalize()}"]())


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv to make an environment")
def test_new_packages_work_once_installed(cli, tmp_path):
    def run(*line):
        done = subprocess.run(list(map(str, line)), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert cli("new calibrator my-power").exit_code == cli("new sampler shuffled").exit_code == 0
    run("uv", "build", "--sdist", "--out-dir", "dist", ROOT)
    run("uv", "venv", "--python", sys.executable, "env")
    scripts = Path(sysconfig.get_path("scripts", "venv", {"base": tmp_path / "env"}))
    run(
        "uv",
        "pip",
        "install",
        "--python",
        scripts / "python",
        *Path("dist").glob("*.tar.gz"),
        "./my-power",
        "./shuffled",
        "pytest",
    )
    steelyard = scripts / "steelyard"
    assert "Say here what shuffled does" in " ".join(run(steelyard, "methods").split())
    assert "--power X" in run(steelyard, "calibrate", "--method", "my-power", "--help")
    assert "keeps the contract" in run(steelyard, "check", "my-power")
    assert "14 passed" in run(scripts / "python", "-m", "pytest", "-q", "my-power", "shuffled")
    run(steelyard, "example", "households", ".")
    changes = "sample=srs,shuffled", "calibrate=none,my-power", "replicates=50"
    flags = [part for change in changes for part in ("--set", f"compare.{change}")]
    ranking = run(steelyard, "compare", "households.toml", *flags)
    assert "shuffled  my-power" in ranking and "failed" not in ranking
