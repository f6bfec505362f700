"""Telling the columns that name people from those that describe them, and whose each row is."""
