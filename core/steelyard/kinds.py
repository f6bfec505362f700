"""The kinds of step: what each is called, its options, and the module that does the work."""

import attrs

from steelyard.steps.balance.options import BalanceOptions, BalanceTrialOptions
from steelyard.steps.calibrate.options import CalibrateOptions
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.steps.sample.options import SampleOptions
from steelyard.steps.simulate.options import SimulateOptions, SimulateTrialOptions
from steelyard.steps.synthesize.options import SynthesizeOptions, SynthesizeTrialOptions


@attrs.frozen
class Kind:
    name: str
    options: type
    interface: str | None  # None: the core does this step itself
    takes: str
    gives: str
    trial: type | None = None  # its options in `compare`, if its output can be scored directly

    @property
    def summary(self) -> str:
        return self.options.__doc__ or ""

    def accepts(self, earlier: "Kind") -> bool:
        """Whether an earlier step's output is this one's data, when none is named."""
        rows = self.takes == "microdata" and earlier.gives in ("survey", "frame")
        return rows or earlier.gives == self.takes

    @property
    def module(self) -> str:
        """Has `execute(step, data, context)`. Named, not imported, because it loads numpy."""
        return f"steelyard.steps.{self.name}.step"


KINDS = {
    kind.name: kind
    for kind in (
        Kind("simulate", SimulateOptions, "simulator", "history", "frame", SimulateTrialOptions),
        Kind("sample", SampleOptions, "sampler", "frame", "survey"),
        Kind("calibrate", CalibrateOptions, "calibrator", "survey", "survey"),
        Kind("estimate", EstimateOptions, None, "survey", "estimates"),
        Kind("balance", BalanceOptions, "balancer", "table", "table", BalanceTrialOptions),
        Kind(
            "synthesize",
            SynthesizeOptions,
            "synthesizer",
            "microdata",
            "microdata",
            SynthesizeTrialOptions,
        ),
    )
}
BY_INTERFACE = {kind.interface: kind for kind in KINDS.values() if kind.interface}
