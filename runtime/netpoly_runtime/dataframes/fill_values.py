"""The value that stands for each state in a column of a given type."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from netpoly_runtime.errors import EvidenceError
from netpoly_runtime.evidence.state_matching import match_state, parse_state_numbers
from netpoly_runtime.schema import Schema


def select_values(schema: Schema, name: str, candidates: Iterable[Any], decimal: str = ".") -> list[Any]:
    """Return for each state of `name` the first of `candidates` that is read as that state, or None."""
    states, cuts, bounds = schema.states[name], schema.cuts.get(name, ()), schema.bounds.get(name)
    values: dict[int, Any] = {}
    for value in candidates:
        with suppress(EvidenceError):
            values.setdefault(match_state(name, states, value, cuts, decimal, bounds), value)
    return [values.get(state) for state in range(len(states))]


def list_floats(schema: Schema, name: str) -> list[float]:
    """Return the numbers that the labels denote, and the midpoints of the intervals between cuts."""
    numbers = [float(number) for number in parse_state_numbers(schema.states[name]) if number is not None]
    return [*_iterate_midpoints(schema, name), *numbers]


def list_integers(schema: Schema, name: str) -> list[int]:
    numbers = filter(math.isfinite, list_floats(schema, name))
    return [integer for number in numbers for integer in (math.floor(number), math.ceil(number))]


def _iterate_midpoints(schema: Schema, name: str) -> Iterator[float]:
    """An interval without a bound counts as being as wide as its neighbour, or else as 1 wide."""
    if cuts := schema.cuts.get(name):
        minimum, maximum = schema.bounds.get(name, (None, None))
        widths = [upper - lower for lower, upper in pairwise(cuts)] or [1.0]
        first = cuts[0] - widths[0] if minimum is None else minimum
        last = cuts[-1] + widths[-1] if maximum is None else maximum
        yield from (lower / 2 + upper / 2 for lower, upper in pairwise((first, *cuts, last)))
