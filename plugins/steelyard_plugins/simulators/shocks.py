"""How far PSUs and areas stray from a node's probabilities, on the scale of log odds."""

import math

import numpy as np

import steelyard as sy
from steelyard_plugins.simulators.draws import Codes

_LEAST_DRIFT = 0.25


def psu_sd(psu: sy.Integers, outcomes: Codes, chances: sy.Floats) -> float:
    """The PSUs' residuals beyond what chance explains, by the method of moments."""
    from scipy.sparse import csr_array

    size, rows = chances.shape[1], np.flatnonzero(psu >= 0)
    members = csr_array((np.ones(len(rows)), (psu[rows], rows)), (int(psu.max()) + 2, len(psu)))
    residuals = members @ (np.eye(size)[outcomes] - chances)
    excess, squares = (residuals**2).sum(), 0.0
    for k, own in enumerate(chances.T):
        covariances = -(members @ (chances * own[:, None]))  # of each PSU's counts with the kth
        covariances[:, k] += members @ own
        excess, squares = excess - covariances[:, k].sum(), squares + (covariances**2).sum()
    return math.sqrt(max(excess, 0) / max(squares, 1e-300))


def drift_sd(effects: sy.Floats) -> float:
    """From the waves' own effects by level, on top of what a few waves are too few to show."""
    freedom = (len(effects) - 1) * (effects.shape[1] - 1)
    return math.sqrt(_LEAST_DRIFT**2 + ((effects**2).sum() / freedom if freedom else 0))
