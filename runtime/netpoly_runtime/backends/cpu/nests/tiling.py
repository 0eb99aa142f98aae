"""The cost of an equation's loop nest, and the register tiles that minimise it.

A nest has an unrolled body, which covers a block of the equation's terms. The block's extents along the
result's axes are the tile, whose entries stay in registers while a loop adds the blocks along the summed
axes. Costs are processor cycles for one SIMD vector of rows.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import log, prod
from typing import NamedTuple

from netpoly_runtime.backends.cpu.nests.equations import Equation, Product, Tensor, iterate_operands

MAX_BODY_TERMS = 48

_CALL_CYCLES = 10
_ADD_LATENCY_CYCLES = 4
_MIN_SERIAL_TERMS = 16
"""The processor overlaps the tiles of shorter sums, which hides the latency of their additions."""


class Shape(NamedTuple):
    """All of an equation that its tiling depends on. Each set of axes is a tuple of positions in `sizes`."""

    sizes: tuple[int, ...]
    result_axes: tuple[int, ...]
    operand_axes: tuple[tuple[int, ...], ...]
    partial_product_axes: tuple[tuple[int, ...], ...]

    @classmethod
    def from_equation(cls, equation: Equation) -> "Shape":
        def find_axes(product: Product) -> tuple[int, ...]:
            variables = {variable for tensor in iterate_operands(product) for variable in tensor.sizes}
            return tuple(axis for axis, variable in enumerate(equation.sizes) if variable in variables)

        return cls(
            tuple(equation.sizes.values()),
            find_axes(equation.result),
            tuple(map(find_axes, equation.operands)),
            tuple(map(find_axes, _iterate_partial_products(equation.product))),
        )


class Tiling(NamedTuple):
    extents: tuple[int, ...]
    tile_count: int
    blocks_per_tile: int
    tile_cycles: float
    block_cycles: float

    def estimate_cycles(self, tile_count: int, block_count: int) -> float:
        return _CALL_CYCLES + tile_count * self.tile_cycles + block_count * self.block_cycles

    @property
    def dense_cycles(self) -> float:
        return self.estimate_cycles(self.tile_count, self.tile_count * self.blocks_per_tile)


@lru_cache(maxsize=4096)
def list_tilings(shape: Shape, max_tile_size: int) -> list[Tiling]:
    """Return ever larger blocks, from a single term to the best for an equation without zeros."""
    path = [_price_tiling(shape, (1,) * len(shape.sizes))]

    def compute_gain(tiling: Tiling) -> float:
        growth = log(prod(tiling.extents) / prod(path[-1].extents))
        return (path[-1].dense_cycles - tiling.dense_cycles) / growth

    while candidates := [
        _price_tiling(shape, extents)
        for extents in _grow_block(shape, path[-1].extents)
        if prod(extents) <= MAX_BODY_TERMS and _count_entries(extents, shape.result_axes) <= max_tile_size
    ]:
        path.append(max(candidates, key=compute_gain))
    # A longer body must be clearly faster, because it takes longer to compile and to fetch.
    limit = 1.05 * min(tiling.dense_cycles for tiling in path)
    return path[: 1 + next(index for index, tiling in enumerate(path) if tiling.dense_cycles <= limit)]


def _iterate_partial_products(product: Product) -> Iterator[Product]:
    for factor in () if isinstance(product, Tensor) else product:
        if not isinstance(factor, Tensor):
            yield factor
            yield from _iterate_partial_products(factor)


def _count_entries(extents: Sequence[int], axes: Sequence[int]) -> int:
    return prod(extents[axis] for axis in axes)


def _price_tiling(shape: Shape, extents: tuple[int, ...]) -> Tiling:
    step_counts = [-(-size // extent) for size, extent in zip(shape.sizes, extents, strict=True)]
    tile_count, tile_size = (_count_entries(each, shape.result_axes) for each in (step_counts, extents))
    blocks_per_tile, term_count = prod(step_counts) // tile_count, prod(extents)
    load_count = sum(_count_entries(extents, axes) for axes in shape.operand_axes)
    operation_count = term_count + sum(_count_entries(extents, axes) for axes in shape.partial_product_axes)
    block_cycles = max(load_count, operation_count) / 2 + 0.5 + len(shape.operand_axes) / 2
    if blocks_per_tile * term_count >= _MIN_SERIAL_TERMS * tile_size:
        block_cycles = max(block_cycles, _ADD_LATENCY_CYCLES * term_count / tile_size)
    return Tiling(
        extents, tile_count, blocks_per_tile, tile_size + 1 + 2 * (blocks_per_tile > 1), block_cycles
    )


def _grow_block(shape: Shape, extents: tuple[int, ...]) -> Iterator[tuple[int, ...]]:
    """Yield the next larger extent of each axis; of axes that are in the same tensors, only the fastest."""
    memberships = set()
    for axis in reversed(range(len(extents))):
        size, extent = shape.sizes[axis], extents[axis]
        membership = tuple(axis in axes for axes in (shape.result_axes, *shape.operand_axes))
        if extent < size and membership not in memberships:
            memberships.add(membership)
            # The last tile may overlap its predecessor, but no term may be added twice.
            counts = range(-(-size // extent) - 1, 0, -1)
            count = next(count for count in counts if membership[0] or size % count == 0)
            yield (*extents[:axis], -(-size // count), *extents[axis + 1 :])
