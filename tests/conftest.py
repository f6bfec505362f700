import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import settings

from steelyard.cli.main import main
from steelyard.registry import registry

ROOT = Path(__file__).parents[1]
DATA = ROOT / "tests" / "data"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(
    not SHARED.exists(), reason="needs the reference cases in ../shared, which cannot be shipped"
)
RSCRIPT = shutil.which("Rscript", path=ROOT / "benchmarks/.peers/conda/bin")
needs_r = pytest.mark.skipif(not RSCRIPT, reason="needs R survey, which benchmarks/run.py installs")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def frame():
    return pd.read_csv(ROOT / "examples/data/acs_frame.csv.gz", dtype={"tract": "str"})


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sex": rng.choice(["F", "M"], 120),
            "age": rng.choice(["18-29", "30-59", "60+"], 120),
            "hours": rng.uniform(0, 50, 120).round(1),
            "spend": rng.gamma(4, 20, 120).round(2),
            "w": rng.uniform(5, 12, 120).round(2),
        }
    )


@pytest.fixture
def targets():
    return {"sex": {"F": 510, "M": 490}, "age": {"18-29": 280, "30-59": 400, "60+": 320}}


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command line in an empty folder. An exception other than an exit fails the test."""
    monkeypatch.chdir(tmp_path)
    yield lambda line: CliRunner().invoke(main, line, catch_exceptions=False)
    registry.cache_clear()
