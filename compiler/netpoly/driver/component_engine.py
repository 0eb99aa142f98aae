"""`ComponentEngine`: exact inference in a dense network, for rows that each lack other variables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from netpoly.driver.components import (
    Pattern,
    Scope,
    Shape,
    find_barren_values,
    find_patterns,
    find_shape,
    list_factors_by_variable,
)
from netpoly.network.factor_graph import Factor, FactorGraph
from netpoly.pipeline.compiler import compile_problem
from netpoly.pipeline.form_selection import CompileOptions
from netpoly.pipeline.lowering.sparse_tensor import compute_strides
from netpoly.pipeline.planning.search import MAX_TERMS, TYPICAL_ROW_COUNT, estimate_cost
from netpoly.pipeline.problem.construction import build_problem
from netpoly.pipeline.problem.definition import Problem
from netpoly.utils.gc_pause import pause_gc
from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.backends.cpu.executable import is_jit_available
from netpoly_runtime.backends.cpu.jit import jit_kernel
from netpoly_runtime.backends.protocol import Batch, RowInputs
from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import SEMIRING_OF_KIND
from netpoly_runtime.utils.segments import compute_starts

MAX_COMPILED_VARIABLES = 500_000
"""The limit on the summed sizes of the components that need programs of their own."""

_MAX_SHARED_SIZE = 6
"""Larger components seldom have the same shape."""

_MAX_RETAINED_SIZE = 24
"""After each use, a larger component's engine is replaced by a copy, which has no workspace yet."""

_SECONDS_PER_TERM, _SECONDS_PER_MISSING_VALUE = 3e-9, 2e-7
_COMPILE_SECONDS_PER_VARIABLE, _GROUPING_SECONDS_PER_VARIABLE = 1e-3, 5e-5
_NEGLIGIBLE_SECONDS = 1.0

_VALUES_PER_CHUNK = 2**19

_MAX_LOG_RANGE = 700
"""The exponential of a logarithm in this range is a normal float64."""

_ADVICE = "Use fewer parents (max_parents), ignore the emptiest columns, or remove the emptiest rows."


class _Factors(NamedTuple):
    """The factors' layout in one array of parameters, and the codes (variables × rows) that index them."""

    parameter_start: np.ndarray
    axis_start: np.ndarray
    axis_variable: np.ndarray
    axis_stride: np.ndarray
    codes: np.ndarray


class _Group(NamedTuple):
    """The components of one shape. Each is a row of that shape's program, whose inputs are its leaves."""

    shape: Shape
    rows: np.ndarray
    """Each component's row in the codes."""
    links: np.ndarray
    """For each factor of each pattern: the factor, the start and stop of the pattern's components, the first
    input of the leaf that the factor is multiplied into, and the start and stop of its `offsets`."""


class ComponentEngine:
    """Conditions each row on all of its observed variables, and evaluates the components that remain.

    scopes: each factor's variables, the last fastest. codes: variables × rows, -1 where missing.
    root: evaluate only the component of this variable, which must be missing in every row. The first factor
    must then have only that variable.
    prunes_barren: omit from each row the factors whose last variable is barren there. They must be its CPTs,
    which sum to 1, so only their own marginals change: they are 0.
    """

    def __init__(
        self,
        cardinalities: Sequence[int],
        scopes: Sequence[Scope],
        codes: np.ndarray,
        root: int | None = None,
        *,
        prunes_barren: bool,
        progress: Progress = ignore_progress,
    ) -> None:
        self._cardinalities, self._scopes, self._root, self._progress = cardinalities, scopes, root, progress
        self._prunes_barren = prunes_barren
        self._strides = [compute_strides(scope, cardinalities) for scope in scopes]
        self._factors = _Factors(
            compute_starts([prod(cardinalities[v] for v in scope) for scope in scopes]).astype(np.int64),
            compute_starts(list(map(len, self._strides))).astype(np.int64),
            np.array([variable for axes in self._strides for variable in axes], np.int64),
            np.array([stride for axes in self._strides for stride in axes.values()], np.int64),
            np.ascontiguousarray(codes, np.int16),
        )
        self._engines: dict[tuple[Shape, int], ExactEngine] = {}

    def is_faster_than(self, general_problem: Problem, pass_count: int) -> bool:
        """Compare the estimated time for `pass_count` evaluations with that of one program for all rows."""
        term_count = min(estimate_cost(general_problem).term_count, 10**100)
        general_seconds = term_count * self._factors.codes.shape[1] * pass_count * _SECONDS_PER_TERM
        if general_seconds <= _NEGLIGIBLE_SECONDS:
            return False
        sizes, row_counts = np.reshape(
            [(len(each.variables), len(each.rows)) for each in self._patterns], (-1, 2)
        ).T
        seconds = sizes.sum() * _GROUPING_SECONDS_PER_VARIABLE
        seconds += sizes[sizes > _MAX_SHARED_SIZE].sum() * _COMPILE_SECONDS_PER_VARIABLE
        seconds += sizes @ row_counts * pass_count * _SECONDS_PER_MISSING_VALUE
        return bool(seconds < general_seconds) or term_count > MAX_TERMS

    def sum_marginals(self, parameters: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted sum of the factors' marginals, like `parameters`, and each row's log evidence.

        parameters: the factors' concatenated entries. An impossible row adds nothing to the sum.
        """
        log_parameters, totals = _compute_logarithms(parameters), np.zeros((len(parameters), 1))
        log_evidence, observed_counts = np.zeros(len(weights)), np.zeros(len(parameters))
        _add_observed_factors(self._factors, log_parameters, weights, log_evidence, observed_counts)
        for group, start, marginals, log_values in self._evaluate_groups(log_parameters):
            rows = group.rows[start : start + len(log_values)]
            np.add.at(log_evidence, rows, log_values)
            marginals *= weights[rows]
            _transfer_entries(
                self._factors, group.rows, group.links, self._layout[1], start, marginals, totals, False
            )
        is_impossible = np.isneginf(log_evidence)
        if weights[is_impossible].any():
            return self.sum_marginals(parameters, np.where(is_impossible, 0.0, weights))
        return totals[:, 0] + observed_counts, log_evidence

    def compute_posteriors(self, parameters: np.ndarray) -> np.ndarray:
        """Return the root's states × rows, with NaN where its component is impossible."""
        assert self._root is not None and self._scopes[0] == (self._root,)
        posteriors = np.zeros((self._cardinalities[self._root], self._factors.codes.shape[1]))
        for group, start, marginals, _ in self._evaluate_groups(_compute_logarithms(parameters)):
            links = group.links[group.links[:, 0] == 0]
            _transfer_entries(
                self._factors, group.rows, links, self._layout[1], start, marginals, posteriors, False
            )
        return np.where(posteriors.any(axis=0), posteriors, np.nan)

    @cached_property
    def _patterns(self) -> list[Pattern]:
        is_missing = self._factors.codes < 0
        is_barren = np.zeros_like(is_missing)
        if self._prunes_barren:
            is_barren = find_barren_values(self._scopes, is_missing, self._root)
        return find_patterns(self._scopes, is_missing, is_barren, self._root)

    @cached_property
    @pause_gc()
    def _layout(self) -> tuple[list[_Group], np.ndarray]:
        """The groups, largest shape first, and the `offsets`: each leaf entry's index in a factor."""
        self._require_few_programs()
        factors_by_variable = list_factors_by_variable(self._scopes, len(self._cardinalities))
        offsets: list[int] = []
        offset_ranges: dict[tuple[int, Scope], tuple[int, int]] = {}

        def get_offset_range(factor: int, leaf: Scope) -> tuple[int, int]:
            if (factor, leaf) not in offset_ranges:
                indices = [0]
                for variable in leaf:
                    stride, states = (
                        self._strides[factor].get(variable, 0),
                        range(self._cardinalities[variable]),
                    )
                    indices = [index + stride * state for index in indices for state in states]
                offset_ranges[factor, leaf] = len(offsets), len(offsets) + len(indices)
                offsets.extend(indices)
            return offset_ranges[factor, leaf]

        members_by_shape: dict[Shape, tuple[list[np.ndarray], list[int]]] = defaultdict(lambda: ([], []))
        component_counts: dict[Shape, int] = defaultdict(int)
        for completed_count, (variables, pruned_factors, rows) in enumerate(self._patterns, 1):
            component = frozenset(variables)
            factors = sorted(
                {factor for variable in variables for factor in factors_by_variable[variable]}.difference(
                    pruned_factors
                )
            )
            free_scopes = [component.intersection(self._scopes[factor]) for factor in factors]
            shape, leaves = find_shape(free_scopes, self._cardinalities)
            leaves_by_variable, input_start = defaultdict(list), 0
            for leaf in leaves:
                for variable in leaf:
                    leaves_by_variable[variable].append((leaf, input_start))
                input_start += prod(self._cardinalities[variable] for variable in leaf)
            (row_chunks, links), start = members_by_shape[shape], component_counts[shape]
            for factor, free_scope in zip(factors, free_scopes, strict=True):
                leaf, input_start = next(
                    each for each in leaves_by_variable[min(free_scope)] if free_scope.issubset(each[0])
                )
                links += factor, start, start + len(rows), input_start, *get_offset_range(factor, leaf)
            row_chunks.append(rows)
            component_counts[shape] += len(rows)
            self._progress("Grouping rows", completed_count, len(self._patterns))
        groups = [
            _Group(shape, np.concatenate(row_chunks), np.array(links, np.int64).reshape(-1, 6))
            for shape, (row_chunks, links) in members_by_shape.items()
        ]
        return groups[::-1], np.array(offsets, np.int64)

    def _require_few_programs(self) -> None:
        sizes = [
            len(pattern.variables) for pattern in self._patterns if len(pattern.variables) > _MAX_SHARED_SIZE
        ]
        if sum(sizes) > MAX_COMPILED_VARIABLES:
            raise TooLarge(
                f"The network is too dense for one program, and the missing values form {len(sizes):,} "
                f"different groups of up to {max(sizes):,} connected variables. Their programs would have "
                f"{sum(sizes):,} variables in all, and the limit is {MAX_COMPILED_VARIABLES:,}. {_ADVICE}"
            )

    def _evaluate_groups(
        self, log_parameters: np.ndarray
    ) -> Iterator[tuple[_Group, int, np.ndarray, np.ndarray]]:
        """Yield each chunk's group and first component, its leaves' marginals, and its log values."""
        (groups, offsets), is_first_pass = self._layout, not self._engines
        for completed_count, group in enumerate(groups, 1):
            sizes = [prod(group.shape.cardinalities[v] for v in scope) for scope in group.shape.scopes]
            chunk_size = max(1, _VALUES_PER_CHUNK // sum(sizes))
            for start in range(0, len(group.rows), chunk_size):
                log_inputs = np.zeros((sum(sizes), min(chunk_size, len(group.rows) - start)))
                _transfer_entries(
                    self._factors,
                    group.rows,
                    group.links,
                    offsets,
                    start,
                    log_inputs,
                    log_parameters[:, None],
                    True,
                )
                yield group, start, *self._evaluate_leaves(group, sizes, log_inputs)
            if is_first_pass:
                self._progress("Compiling", completed_count, len(groups))

    def _evaluate_leaves(
        self, group: _Group, sizes: list[int], log_inputs: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """A leaf whose entries span more than float64's range enters as several equal roots."""
        shape = group.shape
        log_scales = np.maximum.reduceat(log_inputs, compute_starts(sizes)[:-1])
        log_scales[np.isneginf(log_scales)] = 0
        log_inputs -= log_scales.repeat(sizes, axis=0)
        root_count = ceil(-log_inputs.min(where=log_inputs > -np.inf, initial=-1) / _MAX_LOG_RANGE)
        if (shape, root_count) not in self._engines:
            self._engines[shape, root_count] = _compile_shape(shape, root_count, len(group.rows))
        engine, inputs = (
            self._engines[shape, root_count],
            np.tile(np.exp(log_inputs / root_count), (root_count, 1)),
        )
        row_inputs = RowInputs(engine.schema.indicator_count + np.arange(len(inputs)), inputs)
        codes = np.full((inputs.shape[1], len(shape.cardinalities)), -1, np.int16)
        if len(self._layout[0]) > 1 and is_jit_available():
            # The programs share one kernel, so none needs to start on the NumPy back end.
            batch = Batch(codes, np.ones(len(inputs)), row_inputs)
            marginals, log_values = engine.cpu.evaluate_batch(batch, range(len(sizes)), 1)
        else:
            marginals, log_values = engine.evaluate_batch(codes, range(len(sizes)), 1, row_inputs)
        if len(shape.cardinalities) > _MAX_RETAINED_SIZE:
            self._engines[shape, root_count] = copy(engine)
        marginals[:, np.isneginf(log_values)] = 0
        return np.ascontiguousarray(marginals), log_values + log_scales.sum(axis=0)


@pause_gc()
def _compile_shape(shape: Shape, root_count: int, row_count: int) -> ExactEngine:
    """Compile the marginals of `root_count` copies of each leaf, whose entries are all parameters."""
    states = {str(index): [*map(str, range(size))] for index, size in enumerate(shape.cardinalities)}
    schema, factors = Schema("markov", states), []
    for scope in shape.scopes * root_count:
        sizes = tuple(shape.cardinalities[variable] for variable in scope)
        factors.append(Factor.from_dense(scope, sizes, np.ones(prod(sizes))))
    graph = FactorGraph(schema.variables, shape.cardinalities, tuple(factors))
    problem = build_problem(
        graph, SEMIRING_OF_KIND["markov"], len(states), targets=(), inputs=(), parameters=range(len(factors))
    )
    # A large shape seldom has enough rows to repay the lowering to a circuit, which `row_count=1` skips.
    options = CompileOptions(
        may_unroll=False, row_count=row_count if len(states) > _MAX_SHARED_SIZE else TYPICAL_ROW_COUNT
    )
    try:
        program = compile_problem(problem, options).program
    except TooLarge as error:
        size = str(error).partition(" It would help")[0]
        raise TooLarge(f"A row lacks {len(states):,} connected variables. {size} {_ADVICE}") from None
    return ExactEngine(schema, program, np.ones(problem.parameter_count))


def _compute_logarithms(values: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.log(values)


@jit_kernel
def _transfer_entries(
    factors: _Factors,
    rows: np.ndarray,
    links: np.ndarray,
    offsets: np.ndarray,
    first_component: int,
    leaves: np.ndarray,
    tables: np.ndarray,
    is_gathering: bool,
) -> None:
    """Add to `leaves` (inputs × components) the entries of `tables` that each row selects, or the reverse.

    tables: parameters × 1, or parameters × rows.
    """
    parameter_start, axis_start, axis_variable, axis_stride, codes = factors
    for link in range(len(links)):
        factor, input_start, offset_start = links[link, 0], links[link, 3], links[link, 4]
        stop = min(links[link, 2], first_component + leaves.shape[1])
        for component in range(max(links[link, 1], first_component), stop):
            row, index, leaf_column = rows[component], parameter_start[factor], component - first_component
            for axis in range(axis_start[factor], axis_start[factor + 1]):
                index += axis_stride[axis] * max(0, codes[axis_variable[axis], row])
            column = min(row, tables.shape[1] - 1)
            for entry in range(links[link, 5] - offset_start):
                parameter = index + offsets[offset_start + entry]
                if is_gathering:
                    leaves[input_start + entry, leaf_column] += tables[parameter, column]
                else:
                    tables[parameter, column] += leaves[input_start + entry, leaf_column]


@jit_kernel
def _add_observed_factors(
    factors: _Factors,
    log_parameters: np.ndarray,
    weights: np.ndarray,
    log_evidence: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add to `log_evidence` and `counts` the factors that have no missing variable in a row."""
    parameter_start, axis_start, axis_variable, axis_stride, codes = factors
    for factor in range(len(axis_start) - 1):
        for row in range(len(weights)):
            index, is_observed = parameter_start[factor], True
            for axis in range(axis_start[factor], axis_start[factor + 1]):
                index += axis_stride[axis] * codes[axis_variable[axis], row]
                is_observed &= codes[axis_variable[axis], row] >= 0
            if is_observed:
                log_evidence[row] += log_parameters[index]
                counts[index] += weights[row]
