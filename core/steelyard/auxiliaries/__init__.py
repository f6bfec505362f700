"""The matrix of auxiliary variables, held as level codes beside a numeric block."""
