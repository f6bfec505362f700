"""Calibration methods."""
