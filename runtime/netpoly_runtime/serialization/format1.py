"""Module format 1: the stored names, mapped to and from the records in memory.

Users keep these files, so every string here is frozen. docs/module-format.md is the specification.
"""

import hashlib
import io
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from netpoly_runtime.errors import ModelError
from netpoly_runtime.ir.contraction_table import (
    Constraints,
    Contractions,
    ContractionTable,
    Leaves,
    Outputs,
    Variables,
)
from netpoly_runtime.ir.program import Program, ProgramKey, ProgramSignature
from netpoly_runtime.ir.records import cast_fields
from netpoly_runtime.ir.term_table import TermTable
from netpoly_runtime.schema import Schema

Arrays = Mapping[str, Any]

ARRAYS_SUFFIX = ".npz"
MARKER_KEY = "netpoly"
"""Identifies an array file as netpoly's."""
_PROGRAM_PREFIX = "query."


def hash_program_key(key: ProgramKey) -> str:
    kind = key.kind.value + "+parameters" * bool(key.parameters)
    return hashlib.sha256(repr((kind, *key.variables)).encode()).hexdigest()[:40]


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def load_arrays(module: Mapping[str, Any]) -> Arrays:
    """Load the array file of a module's globals. Kernels trust it, so its checksum must match."""
    if not module["ARRAYS"]:
        return {}
    path = Path(module["__file__"]).with_suffix(ARRAYS_SUFFIX)
    rebuild = f"run `netpoly compile {path.stem}.py`" if module["NETWORK"] else "compile the model file again"
    advice = f"Keep the two files together under one name, or {rebuild}."
    try:
        content = module.get("__arrays__") or path.read_bytes()
    except OSError as error:
        raise ModelError(f"{path}: the module's arrays cannot be read: {error.strerror}. {advice}") from error
    if compute_checksum(content) != module["ARRAYS"]:
        raise ModelError(f"{path}: these arrays are corrupt, or from another build of the module. {advice}")
    return np.load(io.BytesIO(content), allow_pickle=False)


def write_module_arrays(
    program: Program, embedded: Mapping[ProgramKey, bytes], network_json: str | None
) -> dict[str, Any]:
    """Return the arrays of a module's array file. Unrolled terms are in its source instead."""
    arrays = _write_contractions(program.contractions) | _write_terms(
        None if program.is_unrolled else program.terms
    )
    for key, content in embedded.items():
        arrays[_PROGRAM_PREFIX + hash_program_key(key)] = np.frombuffer(content, np.uint8)
    return arrays if network_json is None else arrays | write_packed_network(network_json)


def write_packed_network(network_json: str) -> dict[str, Any]:
    return {"network": np.frombuffer(zlib.compress(network_json.encode(), 1), np.uint8)}


def read_embedded_programs(arrays: Arrays) -> dict[str, bytes]:
    """Return the serialised programs by `hash_program_key`."""
    names = (name for name in arrays if name.startswith(_PROGRAM_PREFIX))
    return {name.removeprefix(_PROGRAM_PREFIX): arrays[name].tobytes() for name in names}


def read_packed_network(arrays: Arrays) -> bytes:
    return arrays["network"].tobytes()


def unpack_network(packed: bytes) -> dict[str, Any]:
    return json.loads(zlib.decompress(packed))


def write_program(program: Program) -> dict[str, Any]:
    signature = program.signature
    header = {
        "inputs": signature.indicator_count + signature.parameter_count,
        "groups": signature.group_sizes,
        "log": program.log_partition,
    }
    return header | _write_terms(program.terms) | _write_contractions(program.contractions)


def read_program(arrays: Arrays, schema: Schema) -> Program:
    parameter_count = int(arrays["inputs"]) - schema.indicator_count
    return Program(
        schema.semiring,
        ProgramSignature(schema.indicator_count, parameter_count, tuple(arrays["groups"].tolist())),
        terms=read_terms(arrays),
        contractions=read_contractions(arrays),
        log_partition=float(arrays["log"]),
    )


def read_terms(arrays: Arrays) -> TermTable | None:
    if not (stored := _remove_prefix(arrays, "terms.")):
        return None
    table = TermTable(
        slot_count=stored["slot_count"],
        run_count=stored["run_count"],
        run_size=stored["run_size"],
        run_arity=abs(stored["run_arity"]),
        run_is_weighted=stored["run_arity"] < 0,
        node_slot=stored["target"],
        left=stored["left"],
        right=stored["right"],
        constants=stored["constants"],
        output_slot=stored["output_slot"],
    )
    return cast_fields(table)


def _write_terms(table: TermTable | None) -> dict[str, Any]:
    if table is None:
        return {}
    return {
        "terms.slot_count": table.slot_count,
        "terms.run_count": table.run_count,
        "terms.run_size": table.run_size,
        "terms.run_arity": np.where(table.run_is_weighted, -table.run_arity, table.run_arity),
        "terms.target": table.node_slot,
        "terms.left": table.left,
        "terms.right": table.right,
        "terms.constants": table.constants,
        "terms.output_slot": table.output_slot,
    }


def read_contractions(arrays: Arrays) -> ContractionTable | None:
    """Split the stored arrays, which describe leaves and contractions together."""
    if not (stored := _remove_prefix(arrays, "steps.")):
        return None
    leaf_count, axis_start = int(stored["leaf_count"]), stored["axis_start"]
    leaf_axis_count, sources = axis_start[leaf_count], stored["left"][:leaf_count]
    alias, hard_alias = stored["stand_in"].reshape(2, -1)
    variables = Variables(stored["variable_count"], stored["state_start"], stored["sliced_by"])
    leaves = Leaves(
        leaf_count=leaf_count,
        axis_start=axis_start[: leaf_count + 1],
        axis_variable=stored["axis_variable"][:leaf_axis_count],
        axis_stride=stored["axis_detail"][:leaf_axis_count],
        size=stored["right"][:leaf_count],
        input_slot=np.maximum(-sources, 0),
        constant_start=np.maximum(sources, 0),
        constants=stored["constants"],
    )
    contractions = Contractions(
        contraction_count=stored["tensor_count"] - leaf_count,
        axis_start=axis_start[leaf_count:] - leaf_axis_count,
        axis_variable=stored["axis_variable"][leaf_axis_count:],
        axis_mask=stored["axis_detail"][leaf_axis_count:],
        left=stored["left"][leaf_count:],
        right=stored["right"][leaf_count:],
        is_traced=stored["picks"][leaf_count:],
        alias=alias,
        hard_alias=hard_alias,
    )
    outputs = Outputs(*(stored[name] for name in _OUTPUT_KEYS))
    constraints = Constraints(*(stored[name] for name in _CONSTRAINT_KEYS))
    records: Any = variables, leaves, contractions, outputs, constraints
    return ContractionTable(*map(cast_fields, records))


_OUTPUT_KEYS = (
    "output_count",
    "joint",
    "polynomial",
    "slot_count",
    "output_tensor",
    "output_leaf",
    "output_slot",
)
_CONSTRAINT_KEYS = (
    *("constraint_count", "constraint_leaf", "constraint_words"),
    *("support_start", "support", "watcher_start", "watcher"),
)


def _write_contractions(table: ContractionTable | None) -> dict[str, Any]:
    if table is None:
        return {}
    leaves, contractions = table.leaves, table.contractions
    stored = {
        "variable_count": table.variables.variable_count,
        "leaf_count": leaves.leaf_count,
        "tensor_count": table.tensor_count,
        "entry_count": table.entry_count,
        "largest": table.max_extent,
        "expected_terms": table.expected_term_counts,
        "state_start": table.variables.state_start,
        "sliced_by": table.variables.slicing_slot,
        "axis_start": np.append(leaves.axis_start[:-1], leaves.axis_start[-1] + contractions.axis_start),
        "axis_variable": np.append(leaves.axis_variable, contractions.axis_variable),
        "axis_detail": np.append(leaves.axis_stride, contractions.axis_mask),
        "left": np.append(leaves.constant_start - leaves.input_slot, contractions.left),
        "right": np.append(leaves.size, contractions.right),
        "stand_in": np.append(contractions.alias, contractions.hard_alias),
        "picks": np.append(np.zeros_like(leaves.size), contractions.is_traced),
        "constants": leaves.constants,
        **dict(zip(_OUTPUT_KEYS, table.outputs, strict=True)),
        **dict(zip(_CONSTRAINT_KEYS, table.constraints, strict=True)),
    }
    return {f"steps.{name}": value for name, value in stored.items()}


def _remove_prefix(arrays: Arrays, prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}


def dump_npz(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()
