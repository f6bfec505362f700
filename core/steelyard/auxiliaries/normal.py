"""Solving X' diag(w) X b = r when the columns of X may repeat each other."""

from collections.abc import Iterator

import numpy as np

from steelyard.auxiliaries.matrix import Auxiliaries, all_but
from steelyard.errors import SteelyardError
from steelyard.numerics import Flags, Floats, Integers, spans

MOST_COLUMNS = 20_000
_REDUNDANT = 1e-11  # a column with less than this share of its square left over repeats the others
_LARGE_MARGIN = 64


class NormalEquations:
    """A pivoted Cholesky factor of X' diag(w) X + diag(penalty). Redundant columns get b = 0."""

    _across: Floats
    _inverse: Floats

    def __init__(self, x: Auxiliaries, weights: Floats, penalty: Floats | None = None) -> None:
        from scipy.linalg import lapack  # slow to import, and raking alone can do without

        if x.shape[1] > MOST_COLUMNS:
            raise SteelyardError(
                f"{x.shape[1]:,} targets are too many to solve together (the limit is "
                f"{MOST_COLUMNS:,}); merge levels, or weight groups apart with by"
            )
        self._lapack, self._x = lapack, x
        # Centring saves digits, and changes nothing while the constant is free.
        free = penalty is None or not (x.has_constant and penalty[: x.sizes[0]].any())
        self._centre = x.centre if free else None
        self._large = _large_margin(x)
        self._rest = all_but(x.shape[1], self._large or slice(0))
        gram = x.gram(weights, self._centre, without=self._large or slice(0))
        diagonal = np.arange(len(gram)), self._rest
        if penalty is not None:
            gram[diagonal] += penalty[self._rest]
        scale = np.sqrt(_reciprocal(gram[diagonal]))
        if self._large is not None:
            own = x.totals(weights) if penalty is None else x.totals(weights) + penalty
            gram = self._eliminated(gram, own[self._large])
        gram *= scale
        gram *= scale[:, None]
        rank, pivots = 0, self._rest
        if np.count_nonzero(gram.diagonal() > _REDUNDANT):
            gram, pivots, rank, _ = lapack.dpstrf(gram.T, tol=_REDUNDANT, overwrite_a=True)
        kept = pivots[:rank] - 1
        self._factor = np.asfortranarray(gram[:rank, :rank])
        self._kept, self._scale = self._rest[kept], scale[kept]
        if self._large is not None:
            self._across = self._across[:, kept]

    def _eliminated(self, gram: Floats, diagonal: Floats) -> Floats:
        """A margin's own block is diagonal, so it can be solved for without being built."""
        self._inverse = _reciprocal(diagonal)
        across = gram.T[self._large]
        self._across = across * self._inverse[:, None]
        across *= np.sqrt(self._inverse)[:, None]
        return gram.take(self._rest, axis=1) - across.T @ across

    @property
    def independent(self) -> Flags:
        """A largest set of columns that do not repeat each other."""
        flags = np.zeros(self._x.shape[1], dtype=bool)
        flags[self._kept] = True
        if self._large is not None:
            flags[self._large] = self._inverse > 0
        return flags

    @property
    def rank(self) -> int:
        return int(self.independent.sum())

    def _reduced(self, right: Floats) -> Floats:
        """A right-hand side in the terms of the factor."""
        x = self._x
        if self._centre is not None:
            right = right.copy()
            right[..., x.levels :] -= right[..., : x.sizes[0]].sum(-1, keepdims=True) * self._centre
        kept = right.take(self._kept, axis=-1)
        if self._large is not None:
            kept -= right[..., self._large] @ self._across
        kept *= self._scale
        return kept

    def solve(self, right: Floats) -> Floats:
        """The coefficients b, for one right-hand side r or for one to a row."""
        x, large, kept = self._x, self._large, self._reduced(right)
        out = np.zeros(right.shape)
        if len(self._kept):
            kept = self._lapack.dpotrs(self._factor, kept.T)[0].T * self._scale
            out.T[self._kept] = kept.T
        if large is not None:
            out[..., large] = right[..., large] * self._inverse - kept @ self._across.T
        if self._centre is not None:
            out[..., : x.sizes[0]] -= (out[..., x.levels :] @ self._centre)[..., None]
        return out

    def whiten(self, rows: Floats) -> Floats:
        """Rows of X in coordinates where the normal matrix is the identity."""
        kept = self._whitened(self._reduced(rows))
        if self._large is None:
            return kept
        return np.hstack([rows[:, self._large] * np.sqrt(self._inverse), kept])

    def whiten_clusters(self, members: Integers) -> Iterator[tuple[Integers, Floats]]:
        """Batches of these equal clusters of rows, each with its whitened rows of X.

        Only products of rows within one cluster are right, which spares a large margin's columns.
        """
        x, size = self._x, members.shape[1]
        local = self._large is not None and size < len(self._inverse)
        for part in spans(len(members), size * (len(self._rest) + size if local else x.shape[1])):
            rows = members[part]
            own = x.take(rows.ravel())
            white = self._whiten_locally(own, size) if local else self.whiten(own.dense())
            yield rows, white.reshape(*rows.shape, -1)

    def _whiten_locally(self, x: Auxiliaries, size: int) -> Floats:
        """A cluster's rows need only a column each to show which of them share a level."""
        numbers = np.zeros(x.shape[1])
        numbers[self._large] = np.arange(len(self._inverse))
        levels = x.dot(numbers).astype(int)
        same = levels[:, None] == levels.reshape(-1, size).repeat(size, axis=0)
        local = same * np.sqrt(self._inverse[levels] / same.sum(axis=1))[:, None]
        rest = x.select(np.isin(np.arange(x.shape[1]), self._rest)).dense()
        if self._centre is not None:
            rest[:, -len(self._centre) :] -= self._centre
        kept = rest[:, np.searchsorted(self._rest, self._kept)] - self._across[levels]
        return np.hstack([local, self._whitened(kept * self._scale)])

    def _whitened(self, reduced: Floats) -> Floats:
        if not len(self._kept):
            return reduced
        return self._lapack.dtrtrs(self._factor, reduced.T, trans=1)[0].T


class InstrumentEquations:
    """X' diag(w) Z b = r, for instruments Z with as many independent columns as X."""

    def __init__(self, x: Auxiliaries, z: Auxiliaries, weights: Floats) -> None:
        # In whitened coordinates the singular values are the canonical correlations of X and Z.
        left, right = (NormalEquations(m, weights).whiten(np.eye(m.shape[1])) for m in (x, z))
        cross = x.totals(z.dot(right.T) * weights) @ left
        self.rank = int(np.linalg.matrix_rank(cross, tol=1e-9))
        self._inverse = left @ np.linalg.pinv(cross, rcond=1e-12) @ right.T

    def solve(self, right: Floats) -> Floats:
        return right @ self._inverse

    def solve_transposed(self, right: Floats) -> Floats:
        """Z' diag(w) X b = r."""
        return right @ self._inverse.T


def _large_margin(x: Auxiliaries) -> slice | None:
    """The columns of the largest margin, if it is large and every row has one level of it."""
    if x.blocks is None or max(x.sizes, default=0) < _LARGE_MARGIN:
        return None
    start = sum(x.sizes[: x.sizes.index(max(x.sizes))])
    return slice(start, start + max(x.sizes))


def _reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for an empty column."""
    return 1 / np.where(values > 0, values, np.inf)
