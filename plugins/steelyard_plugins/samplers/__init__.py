"""Sampling designs."""
