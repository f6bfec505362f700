"""Comparing combinations of methods by Monte Carlo."""
