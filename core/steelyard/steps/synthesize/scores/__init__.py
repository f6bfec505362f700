"""Measuring a synthetic file against the real rows."""
