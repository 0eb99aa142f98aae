"""New tables, links and leaks: from the caller's mapping to validated rows, and into a document."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from netpoly_runtime.errors import ModelError
from netpoly_runtime.ir.parameters import ParameterBlock, ParameterLayout
from netpoly_runtime.messages import choices
from netpoly_runtime.parameters.noisy_or import expand_probability, is_single_number
from netpoly_runtime.parameters.potentials import index_potentials, validate_potential_table
from netpoly_runtime.parameters.rows import (
    align_labels,
    are_normalised,
    format_parent_states,
    to_float_array,
    validate_rows,
)
from netpoly_runtime.schema import Schema

Changes = dict[ParameterBlock, np.ndarray]
"""The new entries of each block: flat, or in a sweep (variant_count, entry_count)."""

_STRUCTURE_ADVICE = "To change the structure, edit the network and compile it again."


def validate_tables(layout: ParameterLayout, schema: Schema, tables: Any) -> Changes:
    """tables: {variable: its table}, or for a gate {variable: {"links": {parent: link}, "leak": leak}}.

    A link or leak of a noisy OR may be one probability. A potential's key is its scope or index.
    """
    return {
        block: _validate_block(schema, block, values)
        for block, values in _iterate_blocks(layout, schema, tables)
    }


def validate_variants(layout: ParameterLayout, schema: Schema, tables: Any) -> Changes:
    """Like `validate_tables`, but each array has one more axis in front, of the same length."""
    changes = {
        block: _validate_block_variants(schema, block, values)
        for block, values in _iterate_blocks(layout, schema, tables)
    }
    if not changes:
        raise ModelError("A sweep needs the variants of at least one table, link or leak.")
    (first, expected), *others = changes.items()
    for block, variants in others:
        if len(variants) != len(expected):
            raise ModelError(
                f"There are {len(expected)} variants of the {first.label}, but {len(variants)} of the "
                f"{block.label}. Give all of them the same number."
            )
    return changes


def count_variants(variants: Changes) -> int:
    return len(next(iter(variants.values())))


def apply_changes(document: Mapping[str, Any], changes: Changes) -> dict[str, Any]:
    """Return a stored document with `changes`. It shares the other entries with `document`."""
    variables, potentials = dict(document["variables"]), list(document.get("potentials", ()))
    for block, values in changes.items():
        rows = values.reshape(block.rows.shape)
        if block.part == "potential":
            table = rows if len(block.parents) > 1 else rows[0]
            potentials[int(block.variable)] = {"scope": list(block.parents), "table": table.tolist()}
            continue
        entry, stored = variables[block.variable], (rows if block.parents else rows[0]).tolist()
        variables[block.variable] = entry | (
            {"links": entry["links"] | {block.parents[0]: stored}}
            if block.part == "link"
            else {block.part: stored}
        )
    return {**document, "variables": variables} | ({"potentials": potentials} if potentials else {})


def _iterate_blocks(
    layout: ParameterLayout, schema: Schema, tables: Any
) -> Iterator[tuple[ParameterBlock, Any]]:
    if not hasattr(tables, "items"):
        raise ModelError(f"`tables` must be a dict from variables to tables, not {tables!r:.60}.")
    if schema.kind == "markov":
        indexed = index_potentials([block.parents for block in layout.blocks], tables)
        yield from ((layout.blocks[index], values) for index, values in indexed.items())
        return
    for name, values in tables.items():
        if name not in schema.states:
            raise ModelError(f"There is no variable {name!r}. {choices(name, schema.variables)}")
        blocks = layout.blocks_by_variable[name]
        if not blocks or blocks[0].part != "table":
            yield from _iterate_gate_blocks(name, blocks, values)
        elif isinstance(values, dict):
            raise ModelError(f"{name!r} has a table, not a gate, so give an array. {_STRUCTURE_ADVICE}")
        else:
            yield blocks[0], values


def _iterate_gate_blocks(
    name: str, blocks: list[ParameterBlock], parts: Any
) -> Iterator[tuple[ParameterBlock, Any]]:
    if not isinstance(parts, Mapping):
        raise ModelError(
            f"{name!r} has a gate, so give a dict with 'links', 'leak' or both. {_STRUCTURE_ADVICE}"
        )
    for key in parts:
        if key not in ("links", "leak"):
            raise ModelError(f"In {name!r}, only 'links' and 'leak' can be replaced, not {key!r}.")
    if not isinstance(links := parts.get("links", {}), Mapping):
        raise ModelError(f"In {name!r}, 'links' must be a dict from parents to links.")
    block_by_parents = {block.parents: block for block in blocks}
    for parent, values in links.items():
        if (parent,) not in block_by_parents:
            linked = choices(parent, [each for block in blocks for each in block.parents])
            raise ModelError(f"The gate of {name!r} has no link for {parent!r}. {linked} {_STRUCTURE_ADVICE}")
        yield block_by_parents[parent,], values
    if "leak" in parts:
        if () not in block_by_parents:
            raise ModelError(f"The gate of {name!r} has no leak. {_STRUCTURE_ADVICE}")
        yield block_by_parents[()], parts["leak"]


def _validate_block(schema: Schema, block: ParameterBlock, values: Any) -> np.ndarray:
    if block.part == "potential":
        return validate_potential_table(values, block.shape, f"The new {block.label}")
    if type(values) is np.ndarray and values.shape == block.shape and _is_usable(schema, block, values):
        return values.ravel() + 0.0  # A copy, in which -0.0 is 0.0.

    def describe_row(index: int) -> str:
        return f"The {_describe_row(schema, block, index)}"

    if block.part == "table":
        values = align_labels(values, {name: schema.states[name] for name in block.parents}, block.states)
    elif is_single_number(values):
        values = _expand_probabilities(schema, block, values)
    return validate_rows(values, block.shape, schema.kind, f"The new {block.label}", describe_row).ravel()


def _validate_block_variants(schema: Schema, block: ParameterBlock, values: Any) -> np.ndarray:
    subject, (row_count, state_count) = f"The sweep of the {block.label}", block.rows.shape
    if block.part == "table" and not block.parents:
        values = align_labels(values, {}, block.states)
    # An array keeps its type, since the digits of a float32 decide how far its row may miss 1.
    array = values if isinstance(values, np.ndarray) else to_float_array(values, subject)
    if block.part in ("link", "leak") and array.ndim == 1:
        array = _expand_probabilities(schema, block, array)
    if array.shape[1:] not in (block.shape, block.rows.shape, (block.rows.size,)) and array.shape != (0,):
        raise ModelError(
            f"{subject} has the shape {array.shape}, but needs "
            f"({', '.join(map(str, ('variant_count', *block.shape)))})."
        )
    if block.part == "potential":
        tables = [
            validate_potential_table(table, block.shape, f"{subject}, in variant {index} (counting from 0),")
            for index, table in enumerate(array)
        ]
        return np.reshape(tables, (len(array), block.rows.size))
    if type(array) is np.ndarray and _is_usable(schema, block, array):
        return array.reshape(len(array), block.rows.size)

    def describe_row(index: int) -> str:
        variant, row = divmod(index, row_count)
        return f"In variant {variant} (counting from 0), the {_describe_row(schema, block, row)}"

    shape = len(array) * row_count, state_count
    rows = validate_rows(array.reshape(shape), shape, schema.kind, subject, describe_row)
    return rows.reshape(len(array), block.rows.size)


def _is_usable(schema: Schema, block: ParameterBlock, array: np.ndarray) -> bool:
    """Whether `array` is valid as it is. The copies of `validate_rows` would dominate a sweep's time."""
    return (
        array.dtype == float
        and not schema.possibilistic
        and are_normalised(array.reshape(-1, block.shape[-1]))
    )


def _expand_probabilities(schema: Schema, block: ParameterBlock, probabilities: Any) -> np.ndarray:
    return expand_probability(
        probabilities,
        f"The new {block.label}",
        schema.kind,
        block.gate_function,
        schema.states[block.variable],
        schema.states[block.parents[0]] if block.parents else None,
        block.is_output_reversed,
    )


def _describe_row(schema: Schema, block: ParameterBlock, index: int) -> str:
    parents = {parent: schema.states[parent] for parent in block.parents}
    return f"row of the {block.label}" + (f" for {format_parent_states(parents, index)}" if parents else "")
