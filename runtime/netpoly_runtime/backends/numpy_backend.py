"""The NumPy back end. It serves small jobs without importing Numba, and all jobs where there is no JIT."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from netpoly_runtime.backends.protocol import Batch, BatchOutput, RowOutput, ScaledOutput, Traceback
from netpoly_runtime.evidence.codes import (
    convert_codes_to_indicators,
    find_mismatched_rows,
    validate_code_range,
)
from netpoly_runtime.ir.contraction_table import IN_LEFT, IN_RESULT, IN_RIGHT, ContractionTable, list_axes
from netpoly_runtime.ir.program import Program
from netpoly_runtime.ir.term_table import TermTable
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import Semiring
from netpoly_runtime.utils.segments import compute_starts, concatenate_ranges
from netpoly_runtime.utils.split_mix import draw_uniform

_VALUES_PER_CHUNK = 2**20
_MIN_VALUES_PER_CALL = 256
"""`accumulate` is several times as slow for each value, but is one call for all terms."""


class Arithmetic(NamedTuple):
    add: np.ufunc
    multiply: np.ufunc
    encode: Callable[[Any], Any]

    @classmethod
    def create(cls, semiring: Semiring, *, in_logs: bool) -> "Arithmetic":
        if in_logs:
            return cls(np.maximum if semiring.is_idempotent else np.logaddexp, np.add, np.log)
        return cls(semiring.add, semiring.multiply, np.asarray)


def estimate_seconds(program: Program, row_count: int, lam: np.ndarray | None = None) -> float:
    """Estimate the time of `row_count` rows.

    `lam`, the evidence of a single row, reduces the sliced form's.
    """
    table = program.tables[0]
    if isinstance(table, TermTable):
        return table.run_count * 5e-6 + row_count * (len(table.left) + table.slot_count) * 3e-9
    term_count = (
        table.expected_term_counts[0] if lam is None else table.count_terms(table.count_domain_sizes(lam))
    )
    return row_count * (table.tensor_count * 1e-5 + float(term_count) * 5e-9)


class NumpyExecutable:
    """Computes in float64, and again in logarithms after an underflow or overflow.

    Without `retries_in_logs` it raises FloatingPointError instead, for a caller that has a faster fallback.
    """

    def __init__(self, schema: Schema, program: Program, *, retries_in_logs: bool) -> None:
        self._schema, self._program, self._retries_in_logs = schema, program, retries_in_logs
        self._group_sizes = np.array(program.signature.group_sizes, np.int64)

    def evaluate_row(self, indicators: np.ndarray, parameters: np.ndarray) -> RowOutput:
        values, log_evidence = self._evaluate_normalised(np.append(indicators, parameters)[:, None])
        return values[:, 0], float(log_evidence[0])

    def evaluate_unnormalised(self, indicators: np.ndarray, parameters: np.ndarray) -> ScaledOutput:
        outputs, in_logs = self._evaluate(np.append(indicators, parameters)[:, None])
        if not in_logs:
            return ScaledOutput(outputs[:, 0], 0)
        exponents = np.nan_to_num(outputs[:, 0] / math.log(2), neginf=0).astype(np.int64)
        return ScaledOutput(np.exp(outputs[:, 0] - exponents * math.log(2)), exponents)

    def evaluate_batch(self, batch: Batch, groups: Sequence[int], thread_count: int) -> BatchOutput:
        codes, is_mismatched = batch.state_codes, np.zeros(len(batch.state_codes), bool)
        if self._program.lookups:
            is_mismatched = find_mismatched_rows(self._schema, codes)
            codes = np.where(is_mismatched[:, None], self._schema.code_range[0], codes)
        validate_code_range(self._schema, codes)
        group_indices, row_count = np.array(groups, np.int64), len(batch.state_codes)
        starts = compute_starts(self._group_sizes)
        selected = concatenate_ranges(starts[group_indices], self._group_sizes[group_indices])
        values, log_evidence = np.empty((len(selected), row_count)), np.empty(row_count)
        chunk_size = 1 + _VALUES_PER_CHUNK // self._program.tables[0].slot_count
        for rows in (slice(start, start + chunk_size) for start in range(0, row_count, chunk_size)):
            indicators = convert_codes_to_indicators(self._schema, codes[rows]).T
            inputs = np.vstack([indicators, batch.parameters[:, None].repeat(indicators.shape[1], 1)])
            if batch.row_inputs:
                inputs[batch.row_inputs.indices] = batch.row_inputs.values[:, rows]
            outputs, log_evidence[rows] = self._evaluate_normalised(inputs)
            values[:, rows] = outputs[selected]
        log_evidence[is_mismatched] = np.nan
        return values, log_evidence

    def run_traceback(self, inputs: np.ndarray, traceback: Traceback) -> tuple[np.ndarray, np.ndarray]:
        table, in_logs = self._program.contractions, traceback.semiring.divides
        assert table is not None
        states = np.full((len(traceback.variables), len(inputs), traceback.draw_count), -1, np.int32)
        log_values = np.full(len(inputs), -np.inf)
        arithmetic = Arithmetic.create(self._program.semiring, in_logs=in_logs)
        traced_arithmetic = Arithmetic.create(traceback.semiring, in_logs=in_logs)
        with np.errstate(all="ignore"):
            for row, row_inputs in enumerate(inputs):
                if not table.count_domain_sizes(row_inputs).all():
                    continue
                tensors = _SlicedTensors(table, row_inputs, arithmetic, traced_arithmetic)
                polynomial = tensors.values[table.outputs.polynomial].item()
                log_values[row] = polynomial if in_logs else np.log(polynomial)
                if log_values[row] > -np.inf:
                    states[:, row] = tensors.select_states(traceback)
        return states, log_values - self._program.log_partition

    def _evaluate(self, inputs: np.ndarray) -> tuple[np.ndarray, bool]:
        """From (input_count, row_count), return the outputs, and whether they are logarithms."""
        try:
            with np.errstate(under="raise", over="raise"):
                return self._run(inputs, in_logs=False), False
        except FloatingPointError:
            if not self._retries_in_logs:
                raise
        with np.errstate(all="ignore"):
            return self._run(inputs, in_logs=True), True

    def _run(self, inputs: np.ndarray, *, in_logs: bool) -> np.ndarray:
        table, arithmetic = (
            self._program.tables[0],
            Arithmetic.create(self._program.semiring, in_logs=in_logs),
        )
        if isinstance(table, TermTable):
            return run_term_table(table, arithmetic, arithmetic.encode(inputs))
        return np.array([_run_contractions(table, arithmetic, row) for row in inputs.T]).T

    def _evaluate_normalised(self, inputs: np.ndarray) -> BatchOutput:
        log_offset = -self._program.log_partition
        if self._program.lookups:
            inputs, log_factor = run_lookups(self._program, self._schema, inputs)
            log_offset += log_factor
        outputs, in_logs = self._evaluate(inputs)
        joints, sizes = outputs[:-1], self._group_sizes
        if in_logs:
            log_evidence = outputs[-1]
        else:  # NumPy's vectorised logarithm can differ from the kernels' in the last bit.
            log_evidence = np.array(
                [math.log(value) if value else -math.inf for value in outputs[-1].tolist()]
            )
        values = normalise_groups(self._program.semiring, joints, sizes, in_logs=in_logs)
        return values, log_evidence + log_offset


def normalise_groups(
    semiring: Semiring, joints: np.ndarray, group_sizes: np.ndarray, *, in_logs: bool = False
) -> np.ndarray:
    """Condition each group of `joints` (output_count, row_count) on its ⊕; NaN where that is 0."""
    starts, totals = compute_starts(group_sizes)[:-1], np.empty_like(joints)
    with np.errstate(all="ignore"):
        if in_logs and len(joints):
            joints = np.exp(joints - np.maximum.reduceat(joints, starts).repeat(group_sizes, 0))
        for size in set(group_sizes.tolist()):
            indices = concatenate_ranges(starts[group_sizes == size], group_sizes[group_sizes == size])
            groups = joints[indices].reshape(-1, size, joints.shape[1])
            totals[indices] = _reduce_in_order(semiring.add, groups).repeat(size, 0)
        fractions = joints
        if semiring.divides:  # The kernels multiply by the reciprocal, which overflows for a subnormal total.
            fractions = np.where(totals < 1e-300, joints / totals, joints * (1 / totals))
        is_total = joints >= totals * (1 - semiring.tie_tolerance)
    return np.where(is_total, np.where(totals > 0, 1, np.nan), fractions)


def _reduce_in_order(add: np.ufunc, terms: np.ndarray) -> np.ndarray:
    """Reduce the second axis from first to last, an order that `reduce` does not guarantee."""
    if terms.shape[1] > 2 and terms[:, 0].size < _MIN_VALUES_PER_CALL:
        return add.accumulate(terms, 1)[:, -1]
    return reduce(add, terms.swapaxes(0, 1))


def run_lookups(program: Program, schema: Schema, inputs: np.ndarray) -> tuple[np.ndarray, Any]:
    """Return `inputs` with the looked-up entries appended, and the log of the factors left out of them."""
    table, row_count = program.lookups, inputs.shape[1]
    assert table is not None
    codes = {
        schema.variable_index[name]: inputs[schema.get_indicator_slice(name)].argmax(axis=0)
        for name in schema.observed
    }
    inputs = np.vstack([inputs, np.zeros((program.signature.lookup_input_count, row_count))])
    scalars = np.empty((table.scalar_count, row_count))
    for lookup, axes in enumerate(list_axes(table.axis_start, table.axis_variable, table.axis_stride)):
        entries = slice(*table.entry_start[lookup : lookup + 2])
        indices = sum((codes[variable] * stride for variable, stride in axes), np.zeros(row_count, np.int64))
        values = table.values[table.entry_offset[entries, None] + indices]
        if lookup < table.scalar_count:
            scalars[lookup] = values[0]
        else:
            inputs[table.entry_slot[entries] - 1] = values
    divides = program.semiring.divides
    log_factor = scalars.sum(axis=0) if divides else 0.0
    inputs[table.scalar_slot - 1] = log_factor > -np.inf if divides else scalars.min(axis=0, initial=1)
    return inputs, log_factor


def run_term_table(table: TermTable, arithmetic: Arithmetic, inputs: np.ndarray) -> np.ndarray:
    """Compute the outputs of all rows from encoded `inputs`, bit for bit as the one-row kernels do."""
    slots = np.full((table.slot_count, inputs.shape[1]), arithmetic.encode(1.0))
    slots[1 : 1 + len(inputs)] = inputs
    constants = arithmetic.encode(table.constants)[:, None]
    runs = zip(table.run_size.tolist(), table.run_arity.tolist(), table.run_is_weighted.tolist(), strict=True)
    node = term = 0
    for size, arity, is_weighted in runs:
        terms = slice(term, term + size * arity)
        left = (constants if is_weighted else slots)[table.left[terms]]
        products = arithmetic.multiply(left, slots[table.right[terms]]).reshape(size, arity, -1)
        slots[table.node_slot[node : node + size]] = _reduce_in_order(arithmetic.add, products)
        node, term = node + size, terms.stop
    return slots[table.output_slot]


def _run_contractions(table: ContractionTable, arithmetic: Arithmetic, inputs: np.ndarray) -> np.ndarray:
    outputs = np.full(len(table.output_slot), arithmetic.encode(0.0))
    if table.count_domain_sizes(inputs).all():
        tensors, start = _SlicedTensors(table, inputs, arithmetic, arithmetic), 0
        for tensor, leaf in zip(table.outputs.tensor, table.outputs.leaf, strict=True):
            outputs[start + tensors.leaf_offsets[leaf]] = tensors.values[tensor].ravel()
            start += table.leaves.size[leaf]
        outputs[-1] = tensors.values[table.outputs.polynomial].item()
    return outputs


class _SlicedTensors:
    """All tensors for one row, over the states that its inputs do not exclude."""

    def __init__(
        self, table: ContractionTable, inputs: np.ndarray, arithmetic: Arithmetic, traced: Arithmetic
    ) -> None:
        self._table, self._multiply, self._domains = table, arithmetic.multiply, table.find_domains(inputs)
        self._sizes = [len(domain) for domain in self._domains]
        self.values: list[np.ndarray] = []
        self.leaf_offsets: list[np.ndarray] = []
        leaves, contractions = table.leaves, table.contractions
        sources = list(zip(leaves.input_slot.tolist(), leaves.constant_start.tolist(), strict=True))
        for leaf, axes in enumerate(list_axes(leaves.axis_start, leaves.axis_variable, leaves.axis_stride)):
            offsets = np.zeros(1, int)
            for variable, stride in axes:
                offsets = (offsets[:, None] + self._domains[variable] * stride).ravel()
            slot, start = sources[leaf]
            source = inputs[slot - 1 :] if slot else leaves.constants[start:]
            self.leaf_offsets.append(offsets)
            self.values.append(arithmetic.encode(source[offsets]))

        all_axes = list_axes(contractions.axis_start, contractions.axis_variable, contractions.axis_mask)
        self._axes = [[axis for axis in axes if self._sizes[axis[0]] > 1] for axes in all_axes]
        self._operands = list(zip(contractions.left.tolist(), contractions.right.tolist(), strict=True))
        for axes, operands, is_traced in zip(
            self._axes, self._operands, contractions.is_traced.tolist(), strict=True
        ):
            left, right = (
                self.values[operand].reshape([self._sizes[v] if mask & bit else 1 for v, mask in axes])
                for operand, bit in zip(operands, (IN_LEFT, IN_RIGHT), strict=True)
            )
            summed = tuple(axis for axis, (_, mask) in enumerate(axes) if not mask & IN_RESULT)
            product, add = np.asarray(self._multiply(left, right)), (traced if is_traced else arithmetic).add
            self.values.append(np.asarray(add.reduce(product, summed)) if summed else product)

    def select_states(self, traceback: Traceback) -> np.ndarray:
        """Return the states of `traceback.variables` in each draw, as the traceback kernel selects them."""
        table, sizes, draws = self._table, self._sizes, np.arange(traceback.draw_count)
        ranks = np.zeros((len(sizes), len(draws), 1), np.int64)
        for index in np.flatnonzero(table.contractions.is_traced)[::-1].tolist():
            axes = self._axes[index]
            if not (summed := [variable for variable, mask in axes if not mask & IN_RESULT]):
                continue
            shape = [sizes[variable] for variable in summed]
            candidates = dict(zip(summed, np.indices(shape).reshape(len(summed), -1), strict=True))
            operands = []
            for operand, bit in zip(self._operands[index], (IN_LEFT, IN_RIGHT), strict=True):
                offsets = np.zeros((len(draws), 1), np.int64)
                for variable in (variable for variable, mask in axes if mask & bit):
                    offsets = offsets * sizes[variable] + candidates.get(variable, ranks[variable])
                operands.append(self.values[operand].ravel()[offsets])
            terms = self._multiply(*operands)
            gaps = terms - terms.max(axis=1, keepdims=True)
            if traceback.semiring.is_idempotent:
                selected = (gaps >= -traceback.semiring.tie_tolerance).argmax(axis=1)
            else:
                totals = np.exp(gaps).cumsum(axis=1)
                counters = draws * table.tensor_count + table.leaves.leaf_count + index
                uniforms = draw_uniform(np.uint64(traceback.seed), counters)
                selected = (totals > (uniforms * totals[:, -1])[:, None]).argmax(axis=1)
            ranks[summed, :, 0] = np.unravel_index(selected, shape)
        return np.array([self._domains[variable][ranks[variable, :, 0]] for variable in traceback.variables])
