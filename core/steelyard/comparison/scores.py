"""Scoring combinations against the truth, and ranking them with ties."""

import attrs
import numpy as np
from scipy.special import ndtri

from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers
from steelyard.steps.estimate.outcomes import Outcomes
from steelyard.steps.estimate.statistics import Estimates

MOST_ERRORS = 250_000_000
_EXACT = 1e-7  # a relative error this small is the solver's tolerance, not sampling error
_IMMATERIAL = 0.01  # paired replicates can detect differences too small to matter


class Tally:
    """What the replicates found. A failed one leaves its errors as NaN."""

    def __init__(self, outcomes: Outcomes, replicates: int, combinations: int) -> None:
        ones = np.ones(outcomes.values.shape[1])
        truth = outcomes.under(ones)
        if replicates * combinations * truth.size > MOST_ERRORS:
            raise SteelyardError(
                f"{replicates:,} replicates of {combinations:,} combinations and {truth.size:,} "
                f"estimates pass the limit of {MOST_ERRORS:,} results; ask for fewer"
            )
        self.truth = truth
        gross = attrs.evolve(outcomes, values=np.abs(outcomes.values)).under(ones)[:, :1]
        self._slack = _EXACT * np.fmax(np.abs(truth), gross)
        self.errors = np.full((combinations, replicates, *truth.shape), np.nan)
        self.covered, self.widths, self.intervals = np.zeros((3, combinations, *truth.shape))
        self.negative = np.zeros(combinations)
        self.seconds = np.full((combinations, replicates), np.nan)
        self.failed = np.zeros(combinations, dtype=int)
        self.reasons: dict[int, str] = {}  # each combination's first failure

    def add(self, r: int, c: int, found: Estimates, weights: Floats, seconds: float) -> None:
        self.errors[c, r] = found.estimate - self.truth
        self.covered[c] += (
            np.maximum(found.lower - self.truth, self.truth - found.upper) <= self._slack
        )
        width = found.upper - found.lower
        self.widths[c] += np.fmax(width, 0)
        self.intervals[c] += width == width
        self.negative[c] += np.count_nonzero(weights < 0) / len(weights)
        self.seconds[c, r] = seconds

    def fail(self, c: int, error: SteelyardError) -> None:
        self.failed[c] += 1
        if c not in self.reasons:
            self.reasons[c] = str(error)

    def has_error(self, c: int) -> Flags:
        """Where a combination's estimates vary at all: a calibrated total does not."""
        return np.sqrt(_mean(self.errors[c] ** 2)) > self._slack

    def scores(self, c: int) -> dict[str, Floats | Integers]:
        """The columns of `compare.csv` for one combination."""
        errors, like = self.errors[c], np.ones(self.truth.shape)
        usable = np.isfinite(errors).sum(axis=0)
        relative, se = _paired_ratio(errors**2, self.errors[0] ** 2)
        seconds = self.seconds[c][np.isfinite(self.seconds[c])]
        return {
            "truth": self.truth,
            "bias": _mean(errors),
            "rmse": np.sqrt(_mean(errors**2)),
            "relative_mse": np.where(self.has_error(0), relative, np.nan),
            "relative_mse_se": np.where(self.has_error(0), se, np.nan),
            "coverage": _divide(self.covered[c], usable),
            "interval_width": _divide(self.widths[c], self.intervals[c]),
            "negative_weights": like * _divide(self.negative[c], len(seconds)),
            "failures": len(errors) - usable,
            # The median, because the first replicate may include compiling.
            "seconds": like * (np.median(seconds) if len(seconds) else np.nan),
        }


@attrs.frozen(eq=False)
class Ranking:
    ranks: Integers  # equal for a tie
    order: list[int]
    relative_mse: Floats  # averaged over the estimates
    relative_mse_se: Floats
    reference: int  # the first that failed least and has an error to compare with
    scored: Flags  # the estimates that count


def rank(tally: Tally) -> Ranking:
    """Order by mean squared error. One that ever failed comes after all that never did."""
    count = len(tally.errors)
    sound = np.flatnonzero(tally.failed == tally.failed.min()).tolist()
    reference = next((c for c in sound if tally.has_error(c).any()), sound[0])
    # Estimates are made comparable by their mean error over the combinations, not by any one's,
    # so that the order of the entries does not matter.
    scored = np.any([tally.has_error(c) for c in sound], axis=0)
    unit = _mean(np.array([_mean(tally.errors[c][:, scored] ** 2) for c in sound]))
    losses = np.array([_mean((errors[:, scored] ** 2 / unit).T) for errors in tally.errors])
    relative, se = _paired_ratio(losses.T, losses[reference][:, None])
    order = sorted(
        range(count), key=lambda c: (tally.failed[c] > 0, np.nan_to_num(relative[c], nan=np.inf))
    )
    # The leader is picked after the fact, so the 5% is shared among all the pairs.
    critical = ndtri(1 - 0.025 / max(count * (count - 1) / 2, 1))
    ranks, left = np.zeros(count, dtype=int), order
    while left:
        leader, place = left[0], count - len(left) + 1
        gaps = losses[left].T - losses[leader][:, None]
        gap, pairs = _mean(gaps), np.isfinite(gaps).sum(axis=0)
        noise = critical * np.sqrt(_divide(_mean((gaps - gap) ** 2), pairs - 1))
        apart = gap > np.maximum(noise, _IMMATERIAL * _mean(losses[leader]) + 1e-9)
        status = np.sign(tally.failed) + (tally.failed == losses.shape[1])
        ranks[
            [
                c
                for c, far in zip(left, apart, strict=True)
                if not far and status[c] == status[leader]
            ]
        ] = place
        left = [c for c in left if not ranks[c]]
    return Ranking(ranks, sorted(order, key=lambda c: ranks[c]), relative, se, reference, scored)


def _paired_ratio(top: Floats, bottom: Floats) -> tuple[Floats, Floats]:
    """The ratio of two means over the replicates that both have, and its Monte Carlo error."""
    both = np.isfinite(top + bottom)
    top, bottom = np.where(both, top, np.nan), np.where(both, bottom, np.nan)
    ratio = _divide(_mean(top), _mean(bottom))
    variance = _divide(_mean((top - ratio * bottom) ** 2), both.sum(axis=0) - 1)
    return ratio, _divide(np.sqrt(variance), _mean(bottom))


def _mean(values: Floats) -> Floats:
    """Over the first axis, leaving out NaN."""
    return _divide(np.nansum(values, axis=0), np.isfinite(values).sum(axis=0))


def _divide(top: Floats, bottom: Floats | Integers | int) -> Floats:
    return top / np.where(np.greater(bottom, 0), bottom, np.nan)
