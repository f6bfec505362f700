"""Linearized variances in many small domains, at a cost that follows the rows, not the domains."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from steelyard.activity import progress
from steelyard.design.weighting import Weighting
from steelyard.numerics import Floats, Integers, spans
from steelyard.steps.estimate import kernels
from steelyard.steps.estimate.domains import Domains
from steelyard.steps.estimate.outcomes import Outcomes

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from steelyard.design.sparse import SparseRegression

_ENTRY_COST = 25  # an entry of a sparse matrix takes about as long as so many of a dense one
_LEAST_WORK = 20_000_000  # with fewer estimates times rows, loading scipy.sparse would not pay


def variances(
    outcomes: Outcomes,
    points: Floats,
    sums: Floats,
    weighting: Weighting,
    chains: Callable[[], list[list[SparseRegression]] | None],
) -> Floats:
    """Measures by domains and then by pairs, with NaN where a pass over all rows is better.

    Each chain gives a variance, and the largest counts.
    """
    domains, rows = outcomes.domains, len(weighting.weights)
    found = np.full(outcomes.with_differences(points).shape, np.nan)
    if found.size * rows < _LEAST_WORK or len(found[0]) <= _ENTRY_COST:
        return found
    sizes = np.bincount(domains.codes.ravel() + 1, minlength=len(domains.tables) + 1)[1:]
    sizes = np.append(sizes, sizes[domains.pairs].sum(axis=0))
    small = np.flatnonzero(sizes * _ENTRY_COST < rows)
    if len(small) < _ENTRY_COST or (links := chains()) is None:
        return found
    entries = sum(link.x.nnz for link in links[0]) / rows
    if entries**2 > len(small) * len(found):  # their cross products would take longer
        return found

    from scipy.sparse import csr_array

    from steelyard.design.sparse import SparseVariance

    ways, contrasts = [SparseVariance(weighting.design, own) for own in links], _contrasts(domains)
    members = _members(domains, np.unique(contrasts[small].indices))
    parts = [small[part] for part in spans(len(small), int(sizes[small].mean()) + ways[-1].width)]
    for m in progress(range(len(found)), "variances"):
        own = kernels.own_influence(*outcomes.arrays, points, sums, m).ravel()[members.data]
        influence = csr_array((own, members.indices, members.indptr), members.shape)
        for part in parts:
            chosen = contrasts[part] @ influence
            found[m, part] = np.max([variance(chosen) for variance in ways], axis=0)
    return found


def _contrasts(domains: Domains) -> csr_array:
    """Each domain, and then each difference, as a combination of domains."""
    from scipy.sparse import eye_array, vstack

    each, (later, earlier) = eye_array(len(domains.tables), format="csr"), domains.pairs
    return vstack([each, each[later] - each[earlier]], "csr")


def _members(domains: Domains, wanted: Integers) -> csr_array:
    """Domains by rows. Each member of a wanted domain holds its place in the flattened `codes`."""
    from scipy.sparse import csr_array

    codes, rows = domains.codes.ravel(), domains.codes.shape[1]
    places = np.flatnonzero(np.isin(codes, wanted, kind="table"))
    return csr_array((places, (codes[places], places % rows)), (len(domains.tables), rows))
