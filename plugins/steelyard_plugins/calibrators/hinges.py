"""An additive model of an outcome: straight lines, and penalized bends at the deciles or so."""

import attrs
import numpy as np

import steelyard as sy

_KNOTS = np.arange(1, 11) / 11
_PENALTIES = 10 ** np.arange(-3, 4.25, 0.5)  # times the mean design weight


@attrs.frozen(eq=False)
class Basis:
    """The margins and standardized numeric variables, and then (x - knot)+ for every knot."""

    centre: sy.Floats
    spread: sy.Floats
    knots: list[sy.Floats]
    means: sy.Floats  # of each column, in the population

    @classmethod
    def of(cls, frame: sy.Auxiliaries) -> "Basis":
        rows = frame.shape[0]
        centre, spread = frame.numeric.mean(axis=0), frame.numeric.std(axis=0)
        spread[spread == 0] = 1
        knots, bends = [], []
        for column, middle, unit in zip(frame.numeric.T, centre, spread, strict=True):
            values = (column - middle) / unit
            found = np.unique(np.quantile(values, _KNOTS))
            knots.append(found[(found > values.min()) & (found < values.max())])
            bends += [np.maximum(values - knot, 0).mean() for knot in knots[-1]]
        shares = frame.totals(np.full(rows, 1 / rows))[: frame.levels]
        return cls(centre, spread, knots, np.concatenate([shares, 0 * centre, bends]))

    def __call__(self, x: sy.Auxiliaries) -> sy.Auxiliaries:
        values = (x.numeric - self.centre) / self.spread
        bends = [np.maximum(values[:, [j]] - knots, 0) for j, knots in enumerate(self.knots)]
        return x.with_numeric(np.hstack([values, *bends]))


def tuned_regression(
    basis: sy.Auxiliaries, free: int, weights: sy.Floats, y: sy.Floats
) -> tuple[sy.Regression, dict[str, sy.Floats]]:
    """The ridge fit with the least leave-one-out error, its first `free` columns unpenalized."""
    bends = np.arange(basis.shape[1]) >= free
    lines, root = sy.Regression(basis.select(~bends), weights), np.sqrt(weights)
    left_out = lines.left_out(np.arange(len(y)))
    assert left_out
    rest = lines(basis.numeric[:, bends[basis.levels :]].T) * root
    vectors, values, _ = np.linalg.svd(rest.T, full_matrices=False)
    penalties = _PENALTIES * weights.mean()
    kept = values**2 / (values**2 + penalties[:, None])
    target = lines(y) * root
    residuals = target - (kept * (target @ vectors)) @ vectors.T
    room = 1 - left_out.leverage - kept @ (vectors**2).T
    errors = ((residuals[:, ~left_out.alone] / room[:, ~left_out.alone]) ** 2).sum(axis=1)
    best = len(errors) - 1 - int(errors[::-1].argmin())  # of equals, the straightest
    path = {"penalty": penalties, "mean_squared_error": errors / weights.sum()}
    return sy.Regression(basis, weights, bends * penalties[best]), path
