"""Pack a program's records into one read-only array: what kernels read, and a module calls DATA."""

from typing import Any, NamedTuple

import numpy as np

from netpoly_runtime.ir.contraction_table import Constraints, Contractions, Leaves, Outputs, Variables
from netpoly_runtime.ir.lookup_table import LookupTable
from netpoly_runtime.ir.records import Float64Array, Int32Array, Int64Array
from netpoly_runtime.ir.term_table import TermTable


class Interface(NamedTuple):
    """How state codes become inputs, and how the outputs are grouped."""

    variable_count: int
    indicator_count: int
    argument_count: int
    """The inputs that a caller passes: the indicators and the parameters."""
    group_count: int
    indicator_start: Int32Array
    code_start: Int32Array
    code_stop: Int32Array
    """Per variable, the range of accepted codes.

    It starts at 0 for an observed variable, and otherwise at -1.
    """
    has_indicators: Int32Array
    group_start: Int32Array
    log_partition: Float64Array
    """One element."""


class EvaluateHeader(NamedTuple):
    """What a module's `evaluate` needs to validate DATA and to allocate its workspace."""

    kernel_id: int
    workspace_size: int
    workspace_offsets: Int64Array
    fallback_offsets: Int64Array


class Linkage(NamedTuple):
    """What a shared kernel needs to call one network's machine code, and what loop nests read."""

    address: int
    stream: Int32Array
    constants: Float64Array


_RECORD_TYPES: tuple[Any, ...] = (
    *(Interface, EvaluateHeader, LookupTable, TermTable),
    *(Variables, Leaves, Contractions, Outputs, Constraints, Linkage),
)


def get_header_start(record_type: Any) -> int:
    """Return the index of the record's first field in the header.

    Other records have a header of their own.
    """
    index = _RECORD_TYPES.index(record_type) if record_type in _RECORD_TYPES else 0
    return sum(len(earlier._fields) for earlier in _RECORD_TYPES[:index])


def pack_records(*records: Any) -> np.ndarray:
    """Return 64-bit words: a header with each integer's value and each array's offset, then the arrays."""
    header = np.zeros(sum(len(record_type._fields) for record_type in _RECORD_TYPES), np.int64)
    parts, end = [header.view(np.uint8)], len(header)
    for record in filter(None, records):
        for index, field in enumerate(record, get_header_start(type(record))):
            if isinstance(field, int):
                header[index] = field
            else:
                header[index] = end
                parts += [field.view(np.uint8), np.zeros(-field.nbytes % 8, np.uint8)]
                end += -(-field.nbytes // 8)
    packed = np.concatenate(parts).view(np.int64)
    packed.flags.writeable = False
    return packed
