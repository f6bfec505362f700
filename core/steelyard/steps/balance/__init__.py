"""Balancing a table."""
