"""Reading and writing tables, and seeing their columns as numbers or levels."""
