"""Weighting a survey to targets."""
