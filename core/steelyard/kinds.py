"""The kinds of step: what each is called, its options, and the module that does the work."""

import attrs

from steelyard.steps.calibrate.options import CalibrateOptions
from steelyard.steps.estimate.options import EstimateOptions
from steelyard.steps.sample.options import SampleOptions


@attrs.frozen
class Kind:
    name: str
    options: type
    interface: str | None  # None: the core does this step itself
    takes: str

    @property
    def summary(self) -> str:
        return self.options.__doc__ or ""

    @property
    def module(self) -> str:
        """Has `execute(step, data, context)`. Named, not imported, because it loads numpy."""
        return f"steelyard.steps.{self.name}.step"


KINDS = {
    kind.name: kind
    for kind in (
        Kind("sample", SampleOptions, "sampler", takes="frame"),
        Kind("calibrate", CalibrateOptions, "calibrator", takes="survey"),
        Kind("estimate", EstimateOptions, None, takes="survey"),
    )
}
