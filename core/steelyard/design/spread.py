"""How uneven a set of weights is, as the reports of sampling and calibration show it."""

import numpy as np
import pandas as pd

from steelyard.numerics import Floats


def effective_n(weights: Floats) -> float:
    """Kish's effective sample size."""
    return weights.sum() ** 2 / (weights @ weights)


def distribution(weights: Floats, bins: int, ends: tuple[float, float]) -> pd.DataFrame:
    counts, edges = np.histogram(weights, bins, ends)
    return pd.DataFrame({"from": edges[:-1], "to": edges[1:], "rows": counts})
