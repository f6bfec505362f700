"""Fusing small margins into one joint code, so that a pass over the rows serves several."""

import functools
import math
from typing import NamedTuple

import numpy as np

from steelyard.auxiliaries.kernels import fuse
from steelyard.numerics import Integers, frozen


class Blocks(NamedTuple):
    """Margins fused into blocks. A block's cells are the combinations of its margins' levels.

    `cells[b]` is each row's cell in block b, whose last margin varies fastest. The matrix
    columns of its cell c are `columns[starts[b] + c]`, padded with -1.
    """

    cells: Integers
    starts: Integers
    columns: Integers


def fused(codes: Integers, sizes: tuple[int, ...], most_cells: int) -> Blocks:
    block_of, strides, starts, columns = _layout(sizes, most_cells)
    cells = np.zeros((len(starts) - 1, codes.shape[1]), dtype=np.uint16)
    fuse(codes, block_of, strides, cells)
    return Blocks(frozen(cells), starts, columns)


def _pack(sizes: tuple[int, ...], most_cells: int) -> list[list[int]]:
    """As few blocks as fit, and even ones: adding into very few cells stalls the processor."""
    for count in range(1, len(sizes) + 1):
        blocks: list[list[int]] = [[] for _ in range(count)]
        cells = [1] * count
        for margin in sorted(range(len(sizes)), key=lambda margin: -sizes[margin]):
            smallest = cells.index(min(cells))
            if cells[smallest] * sizes[margin] > max(most_cells, sizes[margin]):
                break
            blocks[smallest].insert(0, margin)
            cells[smallest] *= sizes[margin]
        else:
            return blocks
    return []


@functools.lru_cache(maxsize=64)  # replicates repeat one layout thousands of times
def _layout(sizes: tuple[int, ...], most_cells: int) -> tuple[Integers, ...]:
    blocks = _pack(sizes, most_cells)
    shapes = [[sizes[margin] for margin in block] for block in blocks]
    offsets = np.cumsum([0, *sizes])
    starts = np.cumsum([0, *map(math.prod, shapes)])
    block_of = np.zeros(len(sizes), dtype=np.int64)
    strides = np.zeros(len(sizes), dtype=np.uint16)
    columns = np.full((starts[-1], max(map(len, blocks), default=0)), -1, dtype=np.int32)
    for b, (block, shape) in enumerate(zip(blocks, shapes, strict=True)):
        block_of[block] = b
        cells = np.arange(starts[b + 1] - starts[b])
        for j, margin in enumerate(block):
            strides[margin] = stride = math.prod(shape[j + 1 :])
            columns[starts[b] : starts[b + 1], j] = offsets[margin] + cells // stride % shape[j]
    return block_of, strides, frozen(starts), frozen(columns)
