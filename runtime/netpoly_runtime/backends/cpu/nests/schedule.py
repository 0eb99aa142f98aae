"""`NestSchedule`: for each equation, the body of its nest and the blocks of terms that it must visit.

A block without a term that is both nonzero and needed is skipped. So a sparse equation gets small blocks,
down to single terms, and a dense one gets register tiles.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from netpoly_runtime.backends.cpu.nests.arena import allocate_messages
from netpoly_runtime.backends.cpu.nests.equations import (
    Equation,
    Product,
    Tensor,
    list_offsets,
    read_equations,
)
from netpoly_runtime.backends.cpu.nests.fusion import fuse_products
from netpoly_runtime.backends.cpu.nests.tiling import Shape, Tiling, list_tilings
from netpoly_runtime.ir.contraction_table import ContractionTable
from netpoly_runtime.semiring import Semiring
from netpoly_runtime.utils.segments import compute_starts, concatenate_ranges

_BYTES_PER_FLOAT = 8


class Body(NamedTuple):
    """Everything that the machine code of one nest depends on. Equations with equal bodies share it."""

    product: Any
    """An operand's index, or a pair of such products."""
    is_constant: tuple[bool, ...]
    """Per operand, whether it is in the constants, or in the slots."""
    terms: tuple[tuple[int, ...], ...]
    """Per term, the offset of its entry in the result, and then in each operand."""
    has_block_loop: bool


class NestSchedule(NamedTuple):
    bodies: list[Body]
    stream: np.ndarray
    """What the nests read, one after the other, as int32.

    A nest reads its number of tiles. For each it reads the result's offset, the number of blocks if it has a
    block loop, and each operand's offset in each block. Offsets are in bytes.
    """
    constants: np.ndarray
    slot_count: int
    cycles: float
    """The estimated cost of the arithmetic, for one SIMD vector of rows."""
    written_slot_count: int


def schedule_nests(
    table: ContractionTable, semiring: Semiring, width: int, max_tile_size: int
) -> NestSchedule:
    equations = fuse_products(read_equations(table, semiring), max_tile_size)
    slots, slot_count = allocate_messages(equations, table.slot_count)
    constant_starts, constants = _pool_constants(equations)

    def to_bytes(tensor: Tensor, offsets: np.ndarray) -> np.ndarray:
        if tensor in constant_starts:
            return (constant_starts[tensor] + offsets) * _BYTES_PER_FLOAT
        return ((tensor.slot or slots[tensor]) + offsets) * width * _BYTES_PER_FLOAT

    # A needed entry must be correct. A loaded one must at least be written, so that it is finite.
    is_needed: dict[Tensor, Any] = defaultdict(bool)
    is_loaded = {equation.result: np.zeros(equation.result.size, bool) for equation in equations}
    bodies, streams, cycles, written_slot_count = [], [np.empty(0, np.int64)], 0.0, 0
    for equation in reversed(equations):
        result, sizes = equation.result, equation.sizes
        if result.slot is not None:
            is_needed[result] = is_loaded[result] = np.ones(result.size, bool)
        if not is_loaded[result].any():
            continue
        is_live = equation.find_nonzero_terms() & result.align(is_needed[result], sizes)
        nest = _select_nest(equation, is_live, is_loaded[result], max_tile_size)
        block_offsets = [nest.list_block_offsets(operand) for operand in equation.operands]
        for operand, offsets in zip(equation.operands, block_offsets, strict=True):
            is_needed[operand] = is_needed[operand] | is_live.any(equation.find_axes_outside(operand))
            if operand in slots:
                is_loaded[operand][offsets[:, None] + np.unique(nest.list_term_offsets(operand))] = True
        bodies.append(nest.build_body())
        operand_bytes = np.column_stack(list(map(to_bytes, equation.operands, block_offsets)))
        streams.append(nest.build_stream(to_bytes(result, nest.list_tile_offsets()), operand_bytes))
        cycles, written_slot_count = cycles + nest.cycles, written_slot_count + nest.written_slot_count
    stream = np.concatenate(streams[::-1]).astype(np.int32)
    return NestSchedule(bodies[::-1], stream, constants, slot_count, cycles, written_slot_count)


class _Nest:
    """One equation under one tiling."""

    def __init__(
        self, equation: Equation, tiling: Tiling, is_live: np.ndarray, is_loaded: np.ndarray
    ) -> None:
        result, sizes = equation.result, equation.sizes
        self._equation, self._has_block_loop = equation, tiling.blocks_per_tile > 1
        self._extents = dict(zip(sizes, tiling.extents, strict=True))
        starts = {
            variable: np.minimum(np.arange(0, sizes[variable], extent), sizes[variable] - extent)
            for variable, extent in self._extents.items()
        }
        self._tile_starts = {variable: starts[variable] for variable in result.sizes}
        self._summed_starts = {
            variable: starts[variable] for variable in sizes if variable not in result.sizes
        }
        is_written = self._reduce_blocks(
            is_loaded.reshape(result.is_nonzero.shape), self._tile_starts
        ).ravel()
        self._tiles, is_visited = is_written.nonzero()[0], is_written[:, None]
        if self._has_block_loop:
            summed_axes = equation.find_axes_outside(result)
            is_visited = np.moveaxis(
                self._reduce_blocks(is_live, starts), summed_axes, range(-len(summed_axes), 0)
            )
            is_visited = is_visited.reshape(tiling.tile_count, -1)
            # Equal trip counts in succession keep the loop's branch predictable.
            self._tiles = self._tiles[is_visited[self._tiles].sum(axis=1).argsort(kind="stable")]
        self._block_tiles, self._block_indices = is_visited[self._tiles].nonzero()
        self.cycles = tiling.estimate_cycles(len(self._tiles), len(self._block_tiles))
        self.written_slot_count = len(self._tiles) * int(np.prod([self._extents[v] for v in result.sizes]))

    def list_tile_offsets(self) -> np.ndarray:
        return list_offsets(self._tile_starts, self._equation.result.strides)[self._tiles]

    def list_block_offsets(self, operand: Tensor) -> np.ndarray:
        tile_offsets = list_offsets(self._tile_starts, operand.strides)[self._tiles[self._block_tiles]]
        return tile_offsets + list_offsets(self._summed_starts, operand.strides)[self._block_indices]

    def list_term_offsets(self, tensor: Tensor) -> np.ndarray:
        """The tile's entries vary fastest, so that successive terms go to different accumulators."""
        variables = (*self._summed_starts, *self._tile_starts)
        indices = {each: np.arange(self._extents[each]) for each in variables if self._extents[each] > 1}
        return list_offsets(indices, tensor.strides)

    def build_body(self) -> Body:
        equation, indices = self._equation, count()

        def number_operands(product: Product) -> Any:
            return next(indices) if isinstance(product, Tensor) else tuple(map(number_operands, product))

        offsets = (self.list_term_offsets(each).tolist() for each in (equation.result, *equation.operands))
        is_constant = tuple(operand.constant is not None for operand in equation.operands)
        terms = tuple(zip(*offsets, strict=True))
        return Body(number_operands(equation.product), is_constant, terms, self._has_block_loop)

    def build_stream(self, tile_bytes: np.ndarray, operand_bytes: np.ndarray) -> np.ndarray:
        block_counts = np.bincount(self._block_tiles, minlength=len(self._tiles))
        header_length, lengths = 1 + self._has_block_loop, block_counts * operand_bytes.shape[1]
        starts = 1 + compute_starts(header_length + lengths)
        stream = np.full(starts[-1], len(self._tiles))
        stream[starts[:-1]] = tile_bytes
        if self._has_block_loop:
            stream[starts[:-1] + 1] = block_counts
        stream[concatenate_ranges(starts[:-1] + header_length, lengths)] = operand_bytes.ravel()
        return stream

    def _reduce_blocks(self, mask: np.ndarray, starts: Mapping[int, np.ndarray]) -> np.ndarray:
        """Return whether each block has a true entry."""
        for axis, (variable, axis_starts) in enumerate(starts.items()):
            if (extent := self._extents[variable]) > 1:
                mask = reduce(np.logical_or, (mask.take(axis_starts + step, axis) for step in range(extent)))
        return mask


def _select_nest(equation: Equation, is_live: np.ndarray, is_loaded: np.ndarray, max_tile_size: int) -> _Nest:
    tilings = list_tilings(Shape.from_equation(equation), max_tile_size)
    best, live_count = _Nest(equation, tilings[-1], is_live, is_loaded), np.count_nonzero(is_live)
    for tiling in reversed(tilings[:-1]):
        if tiling.dense_cycles * live_count >= best.cycles * is_live.size:
            break
        best = min(best, _Nest(equation, tiling, is_live, is_loaded), key=lambda nest: nest.cycles)
    return best


def _pool_constants(equations: list[Equation]) -> tuple[dict[Tensor, int], np.ndarray]:
    """Return the start of each constant operand, and all their entries. Equal tables are stored once."""
    starts: dict[Tensor, int] = {}
    start_by_content: dict[bytes, int] = {}
    length = 0
    for operand in (operand for equation in equations for operand in equation.operands):
        if operand.constant is not None and operand not in starts:
            indices = {variable: np.arange(size) for variable, size in operand.sizes.items()}
            entries = np.empty(operand.size)
            entries[list_offsets(indices, operand.strides)] = operand.constant.ravel()
            starts[operand] = start_by_content.setdefault(entries.tobytes(), length)
            length += operand.size * (starts[operand] == length)
    return starts, np.frombuffer(b"".join(start_by_content))
