"""The public names."""

from .activity import progress as progress, working as working
from .api import (
    balance as balance,
    calibrate as calibrate,
    compare as compare,
    estimate as estimate,
    run as run,
    sample as sample,
    simulate as simulate,
    synthesize as synthesize,
)
from .auxiliaries.matrix import Auxiliaries as Auxiliaries
from .auxiliaries.regression import LeftOut as LeftOut, Regression as Regression
from .errors import SteelyardError as SteelyardError, UnbalancedError as UnbalancedError
from .interfaces import (
    Balancer as Balancer,
    Calibrator as Calibrator,
    Sampler as Sampler,
    Simulator as Simulator,
    Synthesizer as Synthesizer,
)
from .numerics import (
    Flags as Flags,
    Floats as Floats,
    Integers as Integers,
    kernel as kernel,
    vector_kernel as vector_kernel,
)
from .options import Columns as Columns, Source as Source, option as option
from .parallel.loop import blocks as blocks
from .registry import Method as Method, hookimpl as hookimpl, load_plugin as load_plugin
from .results import Result as Result
from .steps.balance.problem import Balanced as Balanced, BalancingProblem as BalancingProblem
from .steps.calibrate.newton import Solution as Solution, solve as solve
from .steps.calibrate.problem import (
    Calibrated as Calibrated,
    CalibrationProblem as CalibrationProblem,
    UnsolvedError as UnsolvedError,
)
from .steps.sample.problem import Selected as Selected, Stage as Stage
from .steps.simulate.problem import Simulated as Simulated, SimulationProblem as SimulationProblem
from .steps.simulate.totals import Control as Control
from .steps.survey import Survey as Survey
from .steps.synthesize.problem import (
    SynthesisProblem as SynthesisProblem,
    Synthesized as Synthesized,
)

__version__: str
