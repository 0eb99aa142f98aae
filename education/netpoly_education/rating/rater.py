"""The course as a possibilistic network, and inference on it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from typing import Any, cast

import numpy as np

import netpoly
from netpoly.network.gates.definition import ResolvedGate
from netpoly_education.config.course import Course, Indicator
from netpoly_education.config.fuzzy_scale import STATES
from netpoly_education.errors import CourseError

DEFAULT_LINK = ((1, 0, 0), (0.3, 1, 0), (0.1, 0.4, 1))
"""Lower triangular: a result can overstate a student's level, but does not understate it."""

_COMPILATION_THRESHOLD = 600
"""For fewer students, interpretation takes less time than JIT compilation."""

Evidence = tuple[tuple[float, ...], ...]
"""A possibility degree for each state of each measure."""


@dataclass(frozen=True)
class Rating:
    possibility: tuple[float, ...]
    necessity: tuple[float, ...]
    best_states: tuple[str, ...]

    @property
    def state(self) -> str:
        return " or ".join(self.best_states)

    @property
    def level(self) -> float:
        return compute_level(self.best_states)

    @property
    def weighted_level(self) -> float:
        """The mean of the levels 0 (low) to 2 (high), weighted by their possibility."""
        return (self.possibility[1] + 2 * self.possibility[2]) / sum(self.possibility)


def compute_level(states: Sequence[str]) -> float:
    """Return the mean index in STATES of the tied `states`."""
    return sum(map(STATES.index, states)) / len(states)


class Rater:
    """Rates students, caching the result for each distinct evidence."""

    def __init__(self, course: Course, active_measures: Collection[str], student_count: int) -> None:
        self.measures = [name for name in course.measures if name in active_measures]
        self.network = _build_network(course, self.measures)
        self.indicators = [name for name in course.indicators if name in self.network.variables]
        self.top_indicator = self.indicators[-1]
        self.input_weights = {
            name: _normalise_weights(course.indicators[name], self.network.parents(name))
            for name in self.indicators
        }
        self._scales = {name: course.measures[name].scale for name in self.measures}
        self._model: netpoly.Model = (
            netpoly.interpret(self.network, self.indicators)
            if student_count < _COMPILATION_THRESHOLD
            else netpoly.compile(self.network, targets=self.indicators).warm()
        )
        self.compute_ratings = cache(self._compute_ratings)

    def build_evidence(self, values: Mapping[str, np.ndarray]) -> list[Evidence]:
        """Return each student's evidence, from the `values` of each measure."""
        degrees = [scale.compute_degrees(values[name]) for name, scale in self._scales.items()]
        return [tuple(map(tuple, student)) for student in np.stack(degrees, axis=1).tolist()]

    def compute_measure_weights(self) -> dict[str, float]:
        """Return the effective weight in the top indicator of each measure that affects it."""
        weights = dict.fromkeys(self.network.variables, 0.0) | {self.top_indicator: 1.0}
        for name in reversed(self.indicators):
            for parent, weight in self.input_weights[name].items():
                weights[parent] += weights[name] * weight
        return {name: weights[name] for name in self.measures if weights[name]}

    def _compute_ratings(self, evidence: Evidence) -> dict[str, Rating]:
        findings = [dict(zip(STATES, degrees, strict=True)) for degrees in evidence]
        result = self._model.query(dict(zip(self.measures, findings, strict=True)))
        return {
            name: Rating(
                tuple(result[name].values()), tuple(result.necessity[name].values()), result.best(name)
            )
            for name in self.indicators
        }


def _build_network(course: Course, measures: Sequence[str]) -> netpoly.Network:
    """Build the network over `measures`. Weights are renormalised over the inputs that are present."""
    builder = netpoly.Builder("possibilistic-min", states=STATES)
    variables, top_indicator = [*measures], [*course.indicators][-1]
    try:
        for name in measures:
            builder.add(name)
        for name, indicator in course.indicators.items():
            if parents := [
                parent for parent, weight in indicator.weights.items() if parent in variables and weight
            ]:
                builder.add(name, **_build_gate(indicator, parents))
                variables.append(name)
        if top_indicator in variables:
            return cast(netpoly.Network, builder.build())
    except netpoly.ModelError as error:
        raise CourseError(f"{course.path}: {error}") from error
    raise CourseError(
        f"{course.path}: no input of the indicator {top_indicator!r} is known yet. "
        "It needs marks or activity. With --as-of, choose a later day, or give the work its 'due' day."
    )


def _normalise_weights(indicator: Indicator, parents: Sequence[str]) -> dict[str, Fraction]:
    weights = {parent: Fraction(str(indicator.weights[parent])) for parent in parents}
    return {parent: weight / sum(weights.values()) for parent, weight in weights.items()}


def _build_gate(indicator: Indicator, parents: list[str]) -> dict[str, Any]:
    link = DEFAULT_LINK if indicator.link is None and indicator.gate not in ("min", "max") else indicator.link
    # Thresholds may skip a level. Those off the levels' scale are an error once all parents have begun.
    is_on_scale = all(0 <= threshold < len(STATES) - 1 for threshold in indicator.thresholds or ())
    return {
        "parents": parents,
        "gate": ResolvedGate(
            indicator.gate, is_verbatim=is_on_scale or len(parents) < len(indicator.weights)
        ),
        "weights": [*map(str, _normalise_weights(indicator, parents).values())]
        if indicator.gate == "wavg"
        else None,
        "thresholds": indicator.thresholds,
        "links": None if link is None else {parent: [*link] for parent in parents},
    }
