"""A contraction table as equations with any number of operands, and with its constant messages folded."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from netpoly_runtime.ir.contraction_table import IN_RESULT, ContractionTable, list_axes
from netpoly_runtime.semiring import Semiring


@dataclass(eq=False)
class Tensor:
    sizes: dict[int, int]
    """Each axis's variable and size, slowest first. Axes of size 1 are omitted."""
    strides: dict[int, int]
    is_nonzero: np.ndarray
    """False for an entry that is 0 whatever the inputs are."""
    constant: np.ndarray | None = None
    slot: int | None = None
    """The first slot of an input or an output. Messages get theirs from the arena."""

    @property
    def size(self) -> int:
        return self.is_nonzero.size

    def align(self, array: np.ndarray, sizes: Mapping[int, int]) -> np.ndarray:
        """Reshape an `array` over this tensor's axes, so that it broadcasts over the axes of `sizes`."""
        return array.reshape([self.sizes.get(variable, 1) for variable in sizes])


Product = Tensor | tuple["Product", "Product"]


@dataclass(frozen=True, eq=False)
class Equation:
    """`result` is the ⊕ of `product` over the axes of `sizes` that it lacks."""

    result: Tensor
    product: Product
    sizes: dict[int, int]

    @property
    def operands(self) -> list[Tensor]:
        return list(iterate_operands(self.product))

    def find_nonzero_terms(self) -> np.ndarray:
        masks = (operand.align(operand.is_nonzero, self.sizes) for operand in self.operands)
        return np.broadcast_to(reduce(np.logical_and, masks), tuple(self.sizes.values()))

    def find_axes_outside(self, tensor: Tensor) -> tuple[int, ...]:
        return tuple(axis for axis, variable in enumerate(self.sizes) if variable not in tensor.sizes)


def iterate_operands(product: Product) -> Iterator[Tensor]:
    if isinstance(product, Tensor):
        yield product
    else:
        for factor in product:
            yield from iterate_operands(factor)


def read_equations(table: ContractionTable, semiring: Semiring) -> list[Equation]:
    """The result of an equation that computes an output is in that output's slots."""
    cardinalities, leaves, contractions = table.cardinalities.tolist(), table.leaves, table.contractions

    def get_sizes(axes: Sequence[tuple[int, int]]) -> dict[int, int]:
        return {variable: cardinalities[variable] for variable, _ in axes if cardinalities[variable] > 1}

    leaf_axes = list_axes(leaves.axis_start, leaves.axis_variable, leaves.axis_stride)
    tensors = [_read_leaf(table, leaf, get_sizes(axes), dict(axes)) for leaf, axes in enumerate(leaf_axes)]
    equations = []
    all_axes = list_axes(contractions.axis_start, contractions.axis_variable, contractions.axis_mask)
    for axes, left, right in zip(all_axes, contractions.left, contractions.right, strict=True):
        sizes = get_sizes([axis for axis in axes if axis[1] & IN_RESULT])
        tensors.append(result := Tensor(sizes, _compute_strides(sizes), np.empty(0)))
        equation = Equation(result, _multiply(tensors[left], tensors[right]), get_sizes(axes))
        result.is_nonzero = np.asarray(equation.find_nonzero_terms().any(equation.find_axes_outside(result)))
        result.constant = _fold_constants(equation, semiring)
        if result.constant is None:
            equations.append(equation)

    slot = int(table.output_slot[0])
    layouts = [tensors[leaf].strides for leaf in table.outputs.leaf] + [{}]
    for index, strides in zip([*table.outputs.tensor, table.outputs.polynomial], layouts, strict=True):
        source = tensors[index]
        if source.constant is None and source.slot is None:
            source.slot, source.strides = slot, strides
        else:
            copy = Tensor(source.sizes, strides, source.is_nonzero, slot=slot)
            equations.append(Equation(copy, source, source.sizes))
        slot += source.size
    return equations


def list_offsets(indices: Mapping[int, np.ndarray], strides: Mapping[int, int]) -> np.ndarray:
    """Return Σ index × stride for each combination of the variables' `indices`, the last variable fastest."""
    offsets = np.zeros(1, np.int64)
    for variable, axis_indices in indices.items():
        offsets = (offsets[:, None] + axis_indices * strides.get(variable, 0)).ravel()
    return offsets


def _compute_strides(sizes: Mapping[int, int]) -> dict[int, int]:
    shape = list(sizes.values())
    return {variable: prod(shape[axis + 1 :]) for axis, variable in enumerate(sizes)}


def _read_leaf(table: ContractionTable, leaf: int, sizes: dict[int, int], strides: dict[int, int]) -> Tensor:
    shape = tuple(sizes.values())
    if slot := int(table.leaves.input_slot[leaf]):
        return Tensor(sizes, strides, np.ones(shape, bool), slot=slot)
    offsets = list_offsets({variable: np.arange(size) for variable, size in sizes.items()}, strides)
    constant = table.leaves.constants[table.leaves.constant_start[leaf] + offsets].reshape(shape)
    return Tensor(sizes, strides, np.asarray(constant > 0), constant)


def _multiply(left: Tensor, right: Tensor) -> Product:
    for unit, other in ((right, left), (left, right)):
        if unit.constant is not None and (unit.constant == 1).all():
            return other
    return left, right


def _fold_constants(equation: Equation, semiring: Semiring) -> np.ndarray | None:
    """Return the value of an equation without inputs, unless it underflows: the kernel must flag that."""
    operands, shape = equation.operands, tuple(equation.sizes.values())
    arrays = [each.align(each.constant, equation.sizes) for each in operands if each.constant is not None]
    if len(arrays) == len(operands):
        with suppress(FloatingPointError), np.errstate(under="raise", over="raise"):
            terms = np.broadcast_to(reduce(semiring.multiply, arrays), shape)
            return np.asarray(semiring.add.reduce(terms, equation.find_axes_outside(equation.result)))
    return None
