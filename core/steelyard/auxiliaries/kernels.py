"""Row passes over level codes. `cells`, `starts` and `columns` are those of `Blocks`.

An argument `table` is room to work in: a kernel that allocates nothing compiles sooner.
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
    weights: Floats,
    places: Integers,
    out: Floats,
) -> None:
    """Add the weighted cross-tabulation of every two margins to `out`.

    Level j has the column j there, and the row `places[j]` unless that is negative.
    """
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
                        row = columns[c, j]
                        if row < 0:
                            break
                        place = places[row]
                        for k in range(width):
                            column = columns[other, k]
                            if column < 0:
                                break
                            if place >= 0:
                                out[place, column] += total
                            if a != b and places[column] >= 0:
                                out[places[column], row] += total
