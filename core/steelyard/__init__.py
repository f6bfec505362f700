"""Steelyard: sampling, weighting and estimation for surveys and official statistics.

The public names are imported on first use, so that the command line starts without numpy.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steelyard.api import calibrate, compare, estimate, run, sample
from steelyard.errors import SteelyardError
from steelyard.interfaces import Balancer, Calibrator, Sampler, Simulator, Synthesizer
from steelyard.options import option
from steelyard.registry import Method, hookimpl, load_plugin

if TYPE_CHECKING:
    from steelyard.auxiliaries.matrix import Auxiliaries
    from steelyard.auxiliaries.normal import NormalEquations
    from steelyard.numerics import Floats, Integers, kernel
    from steelyard.results import Result
    from steelyard.steps.balance.problem import BalancingProblem
    from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem
    from steelyard.steps.sample.problem import Stage
    from steelyard.steps.simulate.problem import SimulationProblem
    from steelyard.steps.survey import Survey
    from steelyard.steps.synthesize.problem import SynthesisProblem

_LAZY = {
    "Auxiliaries": "auxiliaries.matrix",
    "BalancingProblem": "steps.balance.problem",
    "Calibrated": "steps.calibrate.problem",
    "CalibrationProblem": "steps.calibrate.problem",
    "Floats": "numerics",
    "Integers": "numerics",
    "NormalEquations": "auxiliaries.normal",
    "Result": "results",
    "SimulationProblem": "steps.simulate.problem",
    "Stage": "steps.sample.problem",
    "Survey": "steps.survey",
    "SynthesisProblem": "steps.synthesize.problem",
    "kernel": "numerics",
}

__all__ = [
    "Auxiliaries",
    "Balancer",
    "BalancingProblem",
    "Calibrated",
    "CalibrationProblem",
    "Calibrator",
    "Floats",
    "Integers",
    "Method",
    "NormalEquations",
    "Result",
    "Sampler",
    "SimulationProblem",
    "Simulator",
    "Stage",
    "SteelyardError",
    "Survey",
    "SynthesisProblem",
    "Synthesizer",
    "calibrate",
    "compare",
    "estimate",
    "hookimpl",
    "kernel",
    "load_plugin",
    "option",
    "run",
    "sample",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("steelyard")
    if name not in _LAZY:
        raise AttributeError(f"module 'steelyard' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"steelyard.{_LAZY[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
