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

    prn: str | None = sy.option(
        None, "The column of permanent random numbers, from 0 up to 1.", reads="numbers"
    )
    permanent: str | None = sy.option(None, "Another name for prn.", reads="numbers")
    start: float = sy.option(0.0, "Where on the permanent numbers this sample begins.", below=1)

    refuses = ("cv",)  # which is planned for a fixed size

    @property
    def predetermined(self) -> str | None:
        return "prn" if self.prn else self.permanent and "permanent"

    def __attrs_post_init__(self) -> None:
        if self.prn and self.permanent:
            raise ValueError("permanent is another name for prn; give one of them")
        if self.start < 0 or (self.start and not self.predetermined):
            raise ValueError("start must be 0 or more, and needs prn")

    def select(self, stage: sy.Stage, rng: np.random.Generator) -> sy.Selected:
        numbers = stage.data.get(self.predetermined or "")
        if numbers is None:
            numbers = rng.random(len(stage.groups))
        elif not _uniform(numbers):
            raise sy.SteelyardError(
                f"{self.prn or self.permanent} runs from {numbers.min():g} to {numbers.max():g} "
                f"with a median of {np.median(numbers):g}; permanent random numbers must be "
                "uniform from 0 to 1"
            )
        drawn = (numbers - self.start) % 1 < stage.probabilities
        return sy.Selected(np.flatnonzero(drawn), "poisson")


def _uniform(numbers: sy.Floats) -> bool:
    """Kolmogorov's test, which uniform numbers fail once in a billion times."""
    count = len(numbers)
    distance = np.abs(np.sort(numbers) - (np.arange(count) + 0.5) / count).max()
    return bool(numbers.min() >= 0 and numbers.max() <= 1 and distance**2 * count < 10.7)
