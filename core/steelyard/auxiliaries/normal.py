"""Solving X' diag(w) X b = r when the columns of X may repeat each other."""

import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries
from steelyard.errors import SteelyardError
from steelyard.numerics import Floats

MOST_COLUMNS = 20_000
_REDUNDANT = 1e-11  # a column with less than this share of its square left over repeats the others
_LARGE_MARGIN = 64


class NormalEquations:
    """A pivoted Cholesky factor of X' diag(w) X for w >= 0. Redundant columns get coefficient 0."""

    _across: Floats
    _inverse: Floats

    def __init__(self, x: Auxiliaries, weights: Floats) -> None:
        from scipy.linalg import lapack  # slow to import, and raking alone can do without

        if x.shape[1] > MOST_COLUMNS:
            raise SteelyardError(
                f"{x.shape[1]:,} targets are too many to solve together (the limit is "
                f"{MOST_COLUMNS:,}); merge levels, or weight parts of the survey apart"
            )
        self._lapack = lapack
        # Any margin spans the constant, so centring changes no fit, and it saves digits.
        self._means: Floats | None = None
        if x.sizes and x.numeric.size:
            x, self._means = x.centred
        self._x = x
        gram = x.gram(weights)
        scale = _reciprocal(np.sqrt(gram.diagonal()))
        self._large: slice | None = None
        self._rest = np.arange(len(gram))
        if x.blocks is not None and max(x.sizes, default=0) >= _LARGE_MARGIN:
            gram = self._eliminate_largest_margin(gram)
            scale = scale[self._rest]
        gram *= scale
        gram *= scale[:, None]
        rank, pivots = 0, self._rest
        if len(gram) and gram.diagonal().max() > _REDUNDANT:
            gram, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_REDUNDANT, overwrite_a=True)
        kept = pivots[:rank] - 1
        self._factor = np.asfortranarray(gram[:rank, :rank])
        self._kept, self._scale = self._rest[kept], scale[kept]
        if self._large is not None:
            self._across = self._across[:, kept]
            rank += int(np.count_nonzero(self._inverse))
        self.rank: int = rank

    def _eliminate_largest_margin(self, gram: Floats) -> Floats:
        """A margin's own block is diagonal, so it can be solved for without being factorized."""
        sizes = self._x.sizes
        start = sum(sizes[: sizes.index(max(sizes))])
        self._large = large = slice(start, start + max(sizes))
        self._rest = rest = np.delete(self._rest, large)
        self._inverse = _reciprocal(gram.diagonal()[large])
        across = gram[large][:, rest]
        self._across = across * self._inverse[:, None]
        across *= np.sqrt(self._inverse)[:, None]
        return gram[np.ix_(rest, rest)] - across.T @ across

    def solve(self, right: Floats) -> Floats:
        """The coefficients b, for one right-hand side r or for one to a row."""
        x, large = self._x, self._large
        if self._means is not None:
            right = right.copy()
            right[..., x.levels :] -= right[..., : x.sizes[0]].sum(-1, keepdims=True) * self._means
        out = np.zeros(right.shape)
        kept = right[..., self._kept]
        if large is not None:
            kept -= right[..., large] @ self._across
        if len(self._kept):
            kept = self._lapack.dpotrs(self._factor, (kept * self._scale).T)[0].T * self._scale
            out[..., self._kept] = kept
        if large is not None:
            out[..., large] = right[..., large] * self._inverse - kept @ self._across.T
        if self._means is not None:
            out[..., : x.sizes[0]] -= (out[..., x.levels :] @ self._means)[..., None]
        return out


def _reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for an empty column."""
    return np.divide(1, values, out=np.zeros(len(values)), where=values > 0)
