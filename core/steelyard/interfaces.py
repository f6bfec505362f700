"""The five interfaces. A method takes a checked numerical problem and returns arrays.

A method is a frozen attrs class whose fields are its options. It may also declare, on the class:

- `uses`: the step options that it honors itself, such as a calibrator's `bounds`;
- `refuses`: those that the core would honor, but that make no sense with it;
- `requires`: those that it cannot run without, each a name or `"one or other"`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from steelyard.errors import SteelyardError, reason

if TYPE_CHECKING:
    from numpy.random import Generator

    from steelyard.numerics import Floats, Integers
    from steelyard.steps.balance.problem import Balanced, BalancingProblem
    from steelyard.steps.calibrate.problem import Calibrated, CalibrationProblem
    from steelyard.steps.sample.problem import Selected, Stage
    from steelyard.steps.simulate.problem import Simulated, SimulationProblem
    from steelyard.steps.synthesize.problem import SynthesisProblem, Synthesized


class Sampler(Protocol):
    """The interface of the methods of `sample`."""

    def select(self, stage: Stage, rng: Generator) -> Integers | Selected:
        """The indices of the chosen units, each drawn with its `stage.probabilities`."""


class Calibrator(Protocol):
    """The interface of the methods of `calibrate`."""

    def calibrate(self, problem: CalibrationProblem) -> Floats | Calibrated:
        """A weight for each row, such that `problem.x.totals(weights)` is `problem.totals`."""


class Balancer(Protocol):
    """The interface of the methods of `balance`."""

    def balance(self, problem: BalancingProblem, rng: Generator) -> Floats | Balanced:
        """A new value for each cell, such that every constraint holds."""


class Synthesizer(Protocol):
    """The interface of the methods of `synthesize`."""

    def synthesize(self, problem: SynthesisProblem, rng: Generator) -> Integers | Synthesized:
        """The codes of `problem.n` synthetic rows, one column per variable."""


class Simulator(Protocol):
    """The interface of the methods of `simulate`."""

    def simulate(self, problem: SimulationProblem, rng: Generator) -> list[Floats] | Simulated:
        """For each variable, households by levels: the probabilities at the last period."""


INTERFACES = {
    "sampler": "select",
    "calibrator": "calibrate",
    "balancer": "balance",
    "synthesizer": "synthesize",
    "simulator": "simulate",
}
"""Each kind of method, and the function that it must have."""


def call(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call into a method, turning a crash into a refusal that names it."""
    try:
        return function(*arguments)
    except SteelyardError:
        raise
    except Exception as error:
        raise SteelyardError(f"method {name!r} failed: {reason(error)}") from error
