"""Weights, strata and stages, and the variance that follows from them."""
