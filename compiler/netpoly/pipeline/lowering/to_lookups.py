"""Lower a conditioned problem's lookups to a `LookupTable`."""

from collections.abc import Sequence

import numpy as np

from netpoly.pipeline.lowering.sparse_tensor import compute_strides
from netpoly.pipeline.problem.definition import Lookup, Problem
from netpoly_runtime.ir.circuit import Circuit
from netpoly_runtime.ir.lookup_table import LookupTable
from netpoly_runtime.ir.records import cast_fields
from netpoly_runtime.utils.segments import compute_starts, concatenate_ranges

_MAX_MERGED_ENTRIES = 256
"""Scalar lookups are merged up to this size: one load replaces several, and the tables stay cached."""

_MERGE_WINDOW = 16


def lower_to_lookups(problem: Problem, circuit: Circuit | None) -> LookupTable | None:
    """Given a `circuit`, only the entries that it reads are loaded."""
    if problem.conditioning is None:
        return None
    is_read = np.full(problem.signature.input_count, circuit is None)
    if circuit:
        refs = np.concatenate([circuit.left, circuit.right, circuit.outputs])
        is_read[refs[(refs >= 0) & (refs < len(is_read))]] = True
    lookups = _merge_scalar_lookups(problem, problem.conditioning.scalar_lookups)
    scalar_count, slots = len(lookups), [np.zeros(len(lookups), np.int64)]
    for leaf in problem.leaves:
        if leaf.lookup and len(entries := np.flatnonzero(is_read[leaf.start :][: len(leaf.lookup.table)])):
            lookups.append(Lookup(leaf.lookup.variables, leaf.lookup.table[entries]))
            slots.append(1 + leaf.start + entries)
    # One row's entries are adjacent, so that they share cache lines and vector loads.
    strides = [
        {
            v: stride * len(lookup.table)
            for v, stride in compute_strides(lookup.variables, problem.cardinalities).items()
        }
        for lookup in lookups
    ]
    entry_counts, row_lengths = (
        np.array([lookup.table.shape for lookup in lookups], np.int64).reshape(-1, 2).T
    )
    table = LookupTable(
        lookup_count=len(lookups),
        scalar_count=scalar_count,
        scalar_slot=1 + problem.conditioning.scalar_input,
        axis_start=compute_starts(list(map(len, strides))),
        axis_variable=np.array([variable for axes in strides for variable in axes]),
        axis_stride=np.array([stride for axes in strides for stride in axes.values()]),
        entry_start=compute_starts(entry_counts),
        entry_slot=np.concatenate(slots),
        entry_offset=concatenate_ranges(compute_starts(entry_counts * row_lengths)[:-1], entry_counts),
        values=np.concatenate([np.empty(0), *(lookup.table.T.ravel() for lookup in lookups)]),
    )
    return cast_fields(table)


def _merge_scalar_lookups(problem: Problem, lookups: Sequence[Lookup]) -> list[Lookup]:
    """Return fewer lookups with the same ⊗, as logarithms where that is a product.

    Variables are ascending.
    """
    divides, groups = problem.semiring.divides, list[tuple[set[int], list[Lookup]]]()
    for lookup in sorted(lookups, key=lambda each: each.table.size <= _MAX_MERGED_ENTRIES):
        variables = set(lookup.variables)
        growth = [problem.count_states(variables - scope) for scope, _ in groups[-_MERGE_WINDOW:]]
        for factor, index in sorted(zip(growth, range(-len(growth), 0), strict=True)):
            if factor == 1 or factor * problem.count_states(groups[index][0]) <= _MAX_MERGED_ENTRIES:
                groups[index][0].update(variables)
                groups[index][1].append(lookup)
                break
        else:
            groups.append((variables, [lookup]))

    merged = []
    for scope, members in groups:
        axes = sorted(scope)
        table = np.full([problem.cardinalities[variable] for variable in axes], 0.0 if divides else 1.0)
        for lookup in members:
            values = lookup.table.reshape(
                [size if v in lookup.variables else 1 for v, size in zip(axes, table.shape, strict=True)]
            )
            with np.errstate(divide="ignore"):
                table = table + np.log(values) if divides else np.minimum(table, values)
        merged.append(Lookup(tuple(axes), table.reshape(1, -1)))
    return merged
