"""Row passes over level codes. `cells`, `starts` and `columns` are those of `Blocks`.

`table` is room to work in. Allocating it here would double the time that these take to compile.
"""

import numpy as np

from steelyard.numerics import Floats, Integers, kernel, vector_kernel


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


@vector_kernel
def add_totals(
    cells: Integers, starts: Integers, columns: Integers, table: Floats, values: Floats, out: Floats
) -> None:
    """For each row of `values`, add its sum within every level to that row of `out`."""
    for k in range(len(values)):
        for block in range(len(cells)):
            size = starts[block + 1] - starts[block]
            for c in range(size):
                table[c] = 0.0
            for i in range(cells.shape[1]):
                table[cells[block, i]] += values[k, i]
            for j in range(columns.shape[1] - 1, -1, -1):  # each margin is summed out in its turn
                first = columns[starts[block], j]
                if first < 0:
                    continue
                levels = columns[starts[block + 1] - 1, j] + 1 - first
                size //= levels
                for row in range(size):
                    total = 0.0
                    for level in range(levels):
                        value = table[np.uint64(row * levels + level)]
                        out[k, np.uint64(first + level)] += value
                        total += value
                    table[row] = total


@kernel
def add_dot(
    cells: Integers, starts: Integers, columns: Integers, table: Floats, values: Floats, out: Floats
) -> None:
    """For each row of `values`, add those of every unit's levels to that row of `out`."""
    for k in range(len(values)):
        for block in range(len(cells)):
            size, table[0] = 1, 0.0
            for j in range(columns.shape[1]):
                first = columns[starts[block], j]
                if first < 0:
                    break
                levels = columns[starts[block + 1] - 1, j] + 1 - first
                for row in range(size - 1, -1, -1):  # from the far end, so as to work in place
                    known = table[row]
                    for level in range(levels):
                        value = values[k, np.uint64(first + level)]
                        table[np.uint64(row * levels + level)] = known + value
                size *= levels
            for i in range(cells.shape[1]):
                out[k, i] += table[cells[block, i]]


@kernel
def add_gram(
    cells: Integers,
    starts: Integers,
    columns: Integers,
    table: Floats,
    weights: Floats,
    places: Integers,
    out: Floats,
) -> None:
    """Add the weighted cross-tabulation of every two margins to `out`. `table` must hold zeros.

    Level j has the column j there, and the row `places[j]` unless that is negative.
    """
    for a in range(len(cells)):
        for b in range(a + 1):
            # A block against itself has only its diagonal, which is kept as one column.
            across, keep = (1, 0) if a == b else (starts[b + 1] - starts[b], 1)
            for i in range(len(weights)):
                table[np.uint64(cells[a, i] * across + cells[b, i] * keep)] += weights[i]
            for at in range((starts[a + 1] - starts[a]) * across):
                total, table[at] = table[at], 0.0
                if total == 0:
                    continue
                one = starts[a] + (at // across if keep else at)
                other = starts[b] + (at % across if keep else at)
                for _ in range(1 + keep):  # two blocks meet on both sides of the diagonal
                    for j in range(columns.shape[1]):
                        row = -1 if columns[one, j] < 0 else places[columns[one, j]]
                        for k in range(0 if row < 0 else columns.shape[1]):
                            if columns[other, k] >= 0:
                                out[row, columns[other, k]] += total
                    one, other = other, one
