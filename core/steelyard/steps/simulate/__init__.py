"""Bringing a frame up to date."""
