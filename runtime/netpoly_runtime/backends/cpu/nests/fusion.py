"""Fuse element-wise products into the equations that read them, where recomputing beats storing."""

from collections import defaultdict
from dataclasses import replace

from netpoly_runtime.backends.cpu.nests.equations import Equation, Product, Tensor
from netpoly_runtime.backends.cpu.nests.tiling import Shape, list_tilings

_MAX_OPERANDS = 4

_WRITE_CYCLES, _READ_CYCLES = 2.0, 1.0
"""The cost of moving one slot between the first-level cache and the outer ones."""


def fuse_products(equations: list[Equation], max_tile_size: int) -> list[Equation]:
    def estimate_cycles(equation: Equation) -> float:
        read_count = sum(operand.size for operand in equation.operands if operand.constant is None)
        cycles = list_tilings(Shape.from_equation(equation), max_tile_size)[-1].dense_cycles
        return cycles + _WRITE_CYCLES * equation.result.size + _READ_CYCLES * read_count

    current, readers = dict(enumerate(equations)), defaultdict[Tensor, list[int]](list)
    for index, equation in enumerate(equations):
        for operand in equation.operands:
            readers[operand].append(index)
    for index in range(len(equations)):
        equation = current[index]
        if equation.result.slot is not None or len(equation.sizes) > len(equation.result.sizes):
            continue
        fused = {
            reader: replace(current[reader], product=_substitute(current[reader].product, equation))
            for reader in readers[equation.result]
        }
        if all(len(reader.operands) <= _MAX_OPERANDS for reader in fused.values()):
            separate_cycles = sum(estimate_cycles(current[each]) for each in (index, *fused))
            if sum(map(estimate_cycles, fused.values())) <= separate_cycles:
                del current[index]
                current |= fused
    return list(current.values())


def _substitute(product: Product, definition: Equation) -> Product:
    if isinstance(product, Tensor):
        return definition.product if product is definition.result else product
    return _substitute(product[0], definition), _substitute(product[1], definition)
