"""Row passes over level codes. `cells`, `starts` and `columns` are those of `Blocks`."""

import numpy as np

from steelyard.numerics import Floats, Integers, kernel


@kernel
def recode(codes: Integers, lookup: Integers, out: Integers) -> None:
    """Fill `out` with `lookup[codes + 1]`."""
    for i in range(len(codes)):
        out[i] = lookup[np.uint64(codes[i] + 1)]


@kernel
def fuse(codes: Integers, block_of: Integers, strides: Integers, cells: Integers) -> None:
    for margin in range(len(codes)):
        cell, code, stride = cells[block_of[margin]], codes[margin], strides[margin]
        for i in range(len(code)):
            cell[i] += code[i] * stride


@kernel
def add_totals(
    cells: Integers, starts: Integers, columns: Integers, values: Floats, out: Floats
) -> None:
    """For each row of `values`, add its sum within every level to that row of `out`."""
    for k in range(len(values)):
        value = values[k]
        for block in range(len(cells)):
            cell = cells[block]
            table = np.zeros(starts[block + 1] - starts[block])
            for i in range(len(cell)):
                table[cell[i]] += value[i]
            for c in range(len(table)):
                for j in range(columns.shape[1]):
                    column = columns[starts[block] + c, j]
                    if column >= 0:
                        out[k, column] += table[c]


@kernel
def add_dot(
    cells: Integers, starts: Integers, columns: Integers, coefficients: Floats, out: Floats
) -> None:
    """For each row of `coefficients`, add those of every unit's levels to that row of `out`."""
    for k in range(len(coefficients)):
        value = out[k]
        for block in range(len(cells)):
            cell = cells[block]
            table = np.zeros(starts[block + 1] - starts[block])
            for c in range(len(table)):
                for j in range(columns.shape[1]):
                    column = columns[starts[block] + c, j]
                    if column >= 0:
                        table[c] += coefficients[k, column]
            for i in range(len(cell)):
                value[i] += table[cell[i]]


@kernel
def add_gram(
    cells: Integers, starts: Integers, columns: Integers, weights: Floats, out: Floats
) -> None:
    """Add the weighted cross-tabulation of every two margins to `out`."""
    width = columns.shape[1]
    for a in range(len(cells)):
        for b in range(a + 1):
            first, second = cells[a], cells[b]
            # A block against itself has only its diagonal, which is kept as one column.
            across = np.uint64(1 if a == b else starts[b + 1] - starts[b])
            keep = np.uint64(a != b)
            table = np.zeros((starts[a + 1] - starts[a]) * np.int64(across))
            for i in range(len(first)):
                table[first[i] * across + second[i] * keep] += weights[i]
            at = 0
            for c in range(starts[a], starts[a + 1]):
                for step in range(np.int64(across)):
                    total = table[at]
                    at += 1
                    if total == 0:
                        continue
                    other = c if a == b else starts[b] + step
                    for j in range(width):
                        for k in range(width):
                            row, column = columns[c, j], columns[other, k]
                            if row >= 0 and column >= 0:
                                out[row, column] += total
                                if a != b:
                                    out[column, row] += total
