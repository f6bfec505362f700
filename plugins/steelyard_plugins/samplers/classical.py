"""Systematic and Poisson sampling."""

import attrs
import numpy as np

import steelyard as sy


@attrs.frozen
class Systematic:
    """Madow's (1949) selection: points one apart on the probabilities laid end to end."""

    uses = ("on",)

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Selected:
        sizes = stage.sample_sizes
        points = np.arange(sizes.sum()) + rng.random(len(sizes)).repeat(sizes)
        places = np.searchsorted(stage.probabilities[stage.ordered].cumsum(), points, "right")
        return sy.Selected(stage.ordered[places], "successive")


@attrs.frozen
class Poisson:
    """A unit is drawn if its random number is below its probability, so n is only expected."""

    permanent: str | None = sy.option(
        None, "The column of permanent random numbers, from 0 up to 1.", reads="numbers"
    )
    start: float = sy.option(0.0, "Where on the permanent numbers this sample begins.", below=1)

    def __attrs_post_init__(self) -> None:
        if self.start < 0 or (self.start and not self.permanent):
            raise ValueError("start must be 0 or more, and needs permanent")

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Selected:
        numbers = stage.data.get("permanent")
        if numbers is None:
            numbers = rng.random(len(stage.groups))
        elif numbers.min() < 0 or numbers.max() > 1:
            raise sy.SteelyardError(
                f"{self.permanent} runs from {numbers.min():g} to {numbers.max():g}; permanent "
                "random numbers must be uniform between 0 and 1"
            )
        drawn = (numbers - self.start) % 1 < stage.probabilities
        return sy.Selected(np.flatnonzero(drawn), "poisson")
