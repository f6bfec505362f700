"""Making synthetic microdata."""
