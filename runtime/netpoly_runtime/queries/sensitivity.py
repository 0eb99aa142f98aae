"""`sensitivity`: how a posterior depends on each number of the network.

The polynomial is linear in each entry. So two gradients, with the target in its state and out of it, give
the posterior as a ratio of two linear functions in any one entry.
"""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netpoly_runtime.engines.exact import ExactEngine
from netpoly_runtime.errors import EvidenceError, convert_errors
from netpoly_runtime.evidence.indicators import Evidence, clamp_variables
from netpoly_runtime.evidence.state_matching import match_state
from netpoly_runtime.ir.parameters import ParameterBlock, ParameterLayout, format_entry
from netpoly_runtime.ir.program import ProgramKind
from netpoly_runtime.messages import choices
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.queries.covariation import Covariation
from netpoly_runtime.queries.specs import require_supported
from netpoly_runtime.results.posterior import UnknownName
from netpoly_runtime.results.text import format_probability, format_table
from netpoly_runtime.semiring import TIE_TOLERANCE
from netpoly_runtime.utils.arguments import require_integer

_MAX_ARRAY_DIMENSIONS = 64


@dataclass(frozen=True)
class Entry:
    """One number of a table, link or leak, and the posterior as a function of it."""

    variable: str
    part: str
    state: str
    given: dict[str, str]
    value: float
    derivative: float
    posterior: float
    slopes: tuple[float, float] = field(repr=False)
    """Of P(state, e) and of P(e), both divided by the current P(e)."""

    @convert_errors
    def formula(self) -> Any:
        """The posterior as a SymPy expression in this entry, whose symbol is `theta`."""
        from sympy import Symbol

        theta = Symbol("theta")

        def build_linear(current: float, slope: float) -> Any:
            at_zero = current - slope * self.value
            return slope * theta + (at_zero if at_zero > TIE_TOLERANCE * current else 0)

        return build_linear(self.posterior, self.slopes[0]) / build_linear(1, self.slopes[1])

    def reach(self, posterior: float) -> float | None:
        """The value of this entry at which the posterior is `posterior`; None if none from 0 to 1 will do."""
        if not isinstance(posterior, int | float | np.number) or not 0 <= posterior <= 1:
            raise EvidenceError(f"The posterior to reach must be a number from 0 to 1, not {posterior!r}.")
        if posterior == self.posterior:
            return self.value
        if not (rate := self.slopes[0] - posterior * self.slopes[1]):
            return None
        change = (posterior - self.posterior) / rate
        is_possible = 1 + self.slopes[1] * change > TIE_TOLERANCE
        is_in_range = -TIE_TOLERANCE <= self.value + change <= 1 + TIE_TOLERANCE
        return min(max(self.value + change, 0.0), 1.0) if is_possible and is_in_range else None

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serialisable data. A derivative that overflows is None."""
        data = {key: getattr(self, key) for key in ("variable", "part", "state", "given", "value")}
        return data | {"derivative": self.derivative if np.isfinite(self.derivative) else None}

    def __str__(self) -> str:
        return format_entry(self.part, self.variable, self.state, self.given)


class Sensitivity(Mapping[str, Any]):
    """{variable: derivatives shaped like its table}; for a gate, {"links": {parent: …}, "leak": …}."""

    def __init__(self, gradient: "_Gradient", probabilities: np.ndarray, slopes: np.ndarray) -> None:
        """probabilities, slopes: for the target in its state, then out of it."""
        self._gradient, self._slopes = gradient, slopes
        self.posterior = float(probabilities[0])
        self._derivatives = _scale_slopes(probabilities[1], slopes[0]) - _scale_slopes(
            probabilities[0], slopes[1]
        )

    def __getitem__(self, name: str) -> Any:
        parts: dict[str, Any] = {"links": {}}
        for block in self._get_blocks(name):
            rows = self._derivatives[block.indices].reshape(block.rows.shape).copy()
            if block.part == "table":
                shape = [len(self._gradient.states[variable]) for variable in (*block.parents, name)]
                return rows.reshape(shape) if len(shape) <= _MAX_ARRAY_DIMENSIONS else rows
            if block.part == "link":
                parts["links"][block.parents[0]] = rows
            else:
                parts["leak"] = rows[0]
        return parts

    def __iter__(self) -> Iterator[str]:
        return iter(self._gradient.states)

    def __len__(self) -> int:
        return len(self._gradient.states)

    def top(self, count: int = 10) -> list[Entry]:
        """The entries with the largest derivatives, up or down. A row of two counts once."""
        require_integer("count", count)
        sizes = np.where(self._gradient.is_complement, 0, abs(self._derivatives))
        ranked = np.argsort(-sizes, kind="stable")[:count]
        return [self._create_entry(flat_index) for flat_index in ranked.tolist() if sizes[flat_index] > 0]

    def entry(self, variable: str, state: Any, given: Mapping[str, Any] | None = None) -> Entry:
        """`given` has a state for each parent. For a gate it has one parent's, or none for the leak."""
        blocks, given, row = self._get_blocks(variable), given or {}, 0
        block = next((block for block in blocks if set(block.parents) == set(given)), None)
        if block is None:
            needed = " or ".join(str(list(block.parents)) for block in blocks)
            raise EvidenceError(
                f"An entry of {variable!r} needs states for {needed}, not for {list(given)}."
                if blocks
                else f"The gate of {variable!r} has no links and no leak."
            )
        for parent in block.parents:
            states = self._gradient.states[parent]
            row = row * len(states) + match_state(parent, states, given[parent])
        return self._create_entry(
            block.start + row * len(block.states) + match_state(variable, block.states, state)
        )

    def to_dict(self, count: int = 10, reach: float | None = None) -> dict[str, Any]:
        """Return the `top` entries as JSON-serialisable data, each with its value for `reach`."""
        entries = [
            entry.to_dict() | ({} if reach is None else {"reach": entry.reach(reach)})
            for entry in self.top(count)
        ]
        return {"posterior": self.posterior, "entries": entries}

    def to_text(self, count: int = 10, reach: float | None = None) -> str:
        rows = [("entry", "value", "derivative", "" if reach is None else f"gives {reach:g} at")]
        for entry in self.top(count):
            needed = (
                ""
                if reach is None
                else "-"
                if (value := entry.reach(reach)) is None
                else format_probability(value)
            )
            rows.append((str(entry), format_probability(entry.value), f"{entry.derivative:+.6g}", needed))
        return f"{format_table(rows)}\nposterior = {format_probability(self.posterior)}"

    __repr__ = to_text

    def _get_blocks(self, name: str) -> list[ParameterBlock]:
        if name not in self._gradient.layout.blocks_by_variable:
            raise UnknownName(f"There is no variable {name!r}. {choices(name, tuple(self))}")
        return self._gradient.layout.blocks_by_variable[name]

    def _create_entry(self, flat_index: int) -> Entry:
        blocks, given = self._gradient.layout.blocks, dict[str, str]()
        block = blocks[bisect_right(blocks, flat_index, key=lambda block: block.start) - 1]
        row, state = divmod(flat_index - block.start, len(block.states))
        for parent in reversed(block.parents):
            row, index = divmod(row, len(self._gradient.states[parent]))
            given = {parent: self._gradient.states[parent][index]} | given
        in_state_slope, other_slope = self._slopes[:, flat_index].tolist()
        numbers = (
            float(self._gradient.layout.values[flat_index]),
            float(self._derivatives[flat_index]),
            self.posterior,
        )
        return Entry(
            block.variable,
            block.part,
            block.states[state],
            given,
            *numbers,
            (in_state_slope, in_state_slope + other_slope),
        )


class _Gradient:
    """What all sensitivity queries of one model share."""

    def __init__(self, context: QueryContext) -> None:
        engine = context.get_engine("sensitivity", ProgramKind.GRADIENT)
        programs = context.require_programs("sensitivity")
        # `programs.layout` has the values from before any replacement of tables.
        layout = ParameterLayout(programs.document) if programs.changes else programs.layout
        self.states, self.layout = context.schema.states, layout
        # Normalising the derivatives could only raise a false underflow.
        program = replace(engine.program, signature=engine.program.signature._replace(group_sizes=()))
        self.engine = ExactEngine(engine.schema, program, self.layout.values)
        self.covariation = Covariation(self.layout)
        self.is_complement = np.zeros(len(self.layout.values), bool)
        for block in self.layout.blocks:
            self.is_complement[block.indices][1::2] = len(block.states) == 2


def compute_sensitivity(
    context: QueryContext, target: str, state: Any, evidence: Evidence | None
) -> Sensitivity:
    schema = context.schema
    require_supported("sensitivity", schema)
    lam = context.encode_evidence(evidence)
    schema.require_variable(target)
    in_state = clamp_variables(schema, lam, {target: match_state(target, schema.states[target], state)})
    not_in_state = lam.copy()
    not_in_state[schema.get_indicator_slice(target)] -= in_state[schema.get_indicator_slice(target)]
    gradient = context.get_cached(_Gradient)
    outputs = [gradient.engine.evaluate_unnormalised(side) for side in (in_state, not_in_state)]
    magnitudes = [
        np.frexp(values[-1])[1] + np.ravel(exponents)[-1] for values, exponents in outputs if values[-1]
    ]
    if not magnitudes:
        raise context.create_impossible_error(lam)
    with np.errstate(all="ignore"):
        scaled = np.array([np.ldexp(values, exponents - max(magnitudes)) for values, exponents in outputs])
        scaled /= scaled[:, -1].sum()
        slopes = np.array([gradient.covariation.compute_slopes(side) for side in scaled])
        return Sensitivity(gradient, scaled[:, -1].copy(), slopes)


def _scale_slopes(probability: float, slopes: np.ndarray) -> np.ndarray:
    """A slope may overflow, and must still contribute 0 if its probability is 0."""
    return probability * slopes if probability else np.zeros_like(slopes)
