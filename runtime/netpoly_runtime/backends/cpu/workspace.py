"""The kernels' scratch memory. Its size and the kernels' pointers both derive from one layout."""

from typing import NamedTuple

import numpy as np

from netpoly_runtime.backends.cpu.specialization import KernelSpec
from netpoly_runtime.ir.contraction_table import MAX_AXES, ContractionTable
from netpoly_runtime.ir.program import Table
from netpoly_runtime.ir.records import Float64Array, Int32Array, Int64Array
from netpoly_runtime.utils.segments import compute_starts

WORDS_PER_CACHE_LINE = 8

DRAWS_PER_TILE = 256
"""A traceback advances this many draws together, which amortises the decoding of a contraction."""

_VECTOR_OVERRUN = 64
"""Spare slots for vector loads and stores that pass the end of a tensor."""


class Workspace(NamedTuple):
    """The regions of a workspace, as kernels unpack them. Its header holds the offset of each."""

    slots: Float64Array
    exponents: Float64Array
    """The second plane of `slots`, in scaled arithmetic."""
    scalar: Float64Array
    state_codes: Int32Array
    """(variable_count, width): one block of rows. Byte codes fit too, with their padding to 16 variables."""
    lookup_indices: Int64Array
    lookup_values: Float64Array
    log_factors: Float64Array
    """Per lane, what the lookups add to the log evidence; NaN if the row does not match the program."""
    spill_slots: Float64Array
    """Values that one straight-line function passes to a later one."""
    domain_sizes: Int64Array
    domain_states: Int64Array
    is_queued: Int64Array
    valid_tuples: Int64Array
    supported_tuples: Int64Array
    is_needed: Int64Array
    schedule: Int64Array
    tensor_slot: Int64Array
    axes: Int64Array
    offsets: Int64Array
    """Of a leaf's entries, of a contraction's result entries, or of its tiles."""
    summed_offsets: Int64Array
    draws: Int64Array
    """(variable_count, DRAWS_PER_TILE): the selected index into each variable's domain."""
    draw_slots: Int64Array
    """(3, DRAWS_PER_TILE): each draw's slots in the left operand, the right operand and the result."""


class WorkspaceLayout:
    """Regions start on cache lines, with a gap after each. Pages that a kernel never touches cost nothing."""

    def __init__(self, spec: KernelSpec, table: Table, variable_count: int) -> None:
        self.sizes = dict.fromkeys(Workspace._fields, 0) | _compute_sizes(spec, table, variable_count)
        lengths = np.array([len(self.sizes), *self.sizes.values()])
        _, *offsets, size = compute_starts((lengths // WORDS_PER_CACHE_LINE + 1) * WORDS_PER_CACHE_LINE)
        self.offsets, self.size = np.array(offsets), int(size)

    def allocate(self) -> np.ndarray:
        workspace = allocate_aligned(self.size).view(np.int64)
        workspace[: len(self.offsets)] = self.offsets
        return workspace

    def get_region(self, workspace: np.ndarray, name: str) -> np.ndarray:
        start = self.offsets[Workspace._fields.index(name)]
        return workspace[start : start + self.sizes[name]]


def _compute_sizes(spec: KernelSpec, table: Table, variable_count: int) -> dict[str, int]:
    """Sizes are in 64-bit words."""
    sizes, slot_count = {"scalar": 1, "state_codes": (variable_count // 2 + 3) * spec.width}, table.slot_count
    if spec.is_conditioned:
        sizes |= dict.fromkeys(("lookup_indices", "lookup_values", "log_factors"), spec.width)
    if spec.form == "formulas":
        sizes["spill_slots"] = slot_count * spec.width
    if spec.form == "nests":
        slot_count = spec.nest_slot_count
    elif isinstance(table, ContractionTable):
        # A tiled contraction copies up to 8 columns of one operand behind its result.
        slot_count += table.entry_count + 3 * table.max_extent + _VECTOR_OVERRUN
        word_count = int(table.constraints.word_count.max(initial=0))
        sizes |= {
            "domain_sizes": table.variables.variable_count,
            "domain_states": int(table.variables.state_start[-1]),
            "is_queued": table.constraints.constraint_count,
            "valid_tuples": word_count,
            "supported_tuples": word_count,
            "is_needed": table.tensor_count,
            "schedule": table.tensor_count + 1,
            "tensor_slot": table.tensor_count,
            "axes": MAX_AXES,
            "offsets": table.max_extent + 1,
            "summed_offsets": table.max_extent,
        }
        if table.contractions.is_traced.any():
            sizes |= {
                "draws": table.variables.variable_count * DRAWS_PER_TILE,
                "draw_slots": 3 * DRAWS_PER_TILE,
            }
    return sizes | {"slots": slot_count * spec.width, "exponents": slot_count * spec.width * spec.is_scaled}


def allocate_aligned(count: int) -> np.ndarray:
    """Return uninitialised floats that start on a cache line, so that no vector straddles two."""
    padded = np.empty(count + WORDS_PER_CACHE_LINE)
    start = -padded.__array_interface__["data"][0] // padded.itemsize % WORDS_PER_CACHE_LINE
    return padded[start : start + count]
