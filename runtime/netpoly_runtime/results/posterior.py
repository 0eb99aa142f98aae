"""`Result`: the posteriors of one query."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from netpoly_runtime.errors import EvidenceError, ModelError
from netpoly_runtime.messages import choices
from netpoly_runtime.results.text import format_probability, format_table, nan_to_none
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import TIE_TOLERANCE


class UnknownName(EvidenceError, KeyError):
    """Also a KeyError, so that `in` and `get` work on results as on any mapping."""

    __str__ = Exception.__str__


def compute_necessity(possibility: np.ndarray) -> np.ndarray:
    """Return 1 − the highest possibility among the other states; states are on the first axis."""
    ranked = np.sort(possibility, axis=0)
    runner_up = ranked[-2] if len(ranked) > 1 else 0 * ranked[0]
    return 1 - np.where(possibility == ranked[-1], runner_up, ranked[-1])


def is_best(values: np.ndarray) -> np.ndarray:
    """Return which states have the highest value, to rounding; states are on the first axis."""
    top = values.max(axis=0)
    return values >= np.where(top == 1, top, top * (1 - TIE_TOLERANCE))


class Distribution(dict[str, float]):
    """One variable's value for each state."""

    __slots__ = ("variable",)
    variable: str

    def __missing__(self, state: object) -> float:
        raise UnknownName(f"{self.variable!r} has no state {state!r}. {choices(state, tuple(self))}")

    def __str__(self) -> str:
        return format_table(
            [(self.variable, ""), *((state, format_probability(value)) for state, value in self.items())]
        )


class Result(Mapping[str, Distribution]):
    """Each target's probabilities or possibilities, and the natural log of the evidence's."""

    __slots__ = ("_schema", "_selected_names", "_values", "log_evidence")

    def __init__(
        self,
        schema: Schema,
        values: np.ndarray,
        log_evidence: float,
        selected_names: tuple[str, ...] | None = None,
    ) -> None:
        self._schema = schema
        self._values = values
        self._selected_names = selected_names
        self.log_evidence = log_evidence

    def __getitem__(self, name: str) -> Distribution:
        # A helper's call, or `strict`, would show in the time of a small network's query.
        layout, selected_names = self._schema.value_layout.get(name), self._selected_names
        if layout is None or (selected_names is not None and name not in selected_names):
            raise self._create_missing_error(name)
        distribution = Distribution(zip(layout[1], self._values[layout[0]].tolist()))  # noqa: B905
        distribution.variable = name
        return distribution

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in (self._schema.value_start if self._selected_names is None else self._selected_names)

    @property
    def necessity(self) -> Mapping[str, Distribution]:
        """How certain each state is. Possibilistic kinds only."""
        if not self._schema.possibilistic:
            raise NoNecessity(
                f"Only possibilistic networks have necessities; this one is {self._schema.kind}."
            )
        return _Necessity(self._schema, self._values, self.log_evidence, self._selected_names)

    def best(self, name: str) -> tuple[str, ...]:
        """The best state, or all of those that tie for it."""
        mask = is_best(np.array(list(Result.__getitem__(self, name).values())))
        return tuple(state for state, best in zip(self._schema.states[name], mask, strict=True) if best)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serialisable data, as `--json` prints it."""
        data = {
            "posterior": {name: dict(self[name]) for name in self},
            "log_evidence": nan_to_none(self.log_evidence),
        }
        if self._schema.possibilistic:
            data["necessity"] = {name: dict(states) for name, states in self.necessity.items()}
        return data

    def __repr__(self) -> str:
        possibilistic = self._schema.possibilistic
        rows = [
            ("variable", "state", *(("possibility", "necessity", "") if possibilistic else ("probability",)))
        ]
        for name in self:
            best = self.best(name)
            for index, (state, value) in enumerate(self[name].items()):
                row: tuple[str, ...] = ("" if index else name, state, format_probability(value))
                if possibilistic:
                    row += (
                        format_probability(self.necessity[name][state]),
                        "tie" * (len(best) > 1 and state in best),
                    )
                rows.append(row)
        return f"{format_table(rows)}\nlog_evidence = {self.log_evidence:.10g}"

    def _repr_html_(self) -> str | None:
        from netpoly_runtime.results.notebook_html import format_result_html

        return format_result_html(self)

    @property
    def _names(self) -> tuple[str, ...]:
        return self._schema.targets if self._selected_names is None else self._selected_names

    def _create_missing_error(self, name: str) -> Exception:
        return UnknownName(f"The result has no variable {name!r}. {choices(name, self._names)}")


class LazyEvidenceResult(Result):
    """Computes `log_evidence` on first access: a Markov network's ln Z can cost more than the posteriors."""

    __slots__ = ("_compute_log_evidence",)

    def __init__(
        self,
        schema: Schema,
        values: np.ndarray,
        compute: Callable[[], float],
        selected_names: tuple[str, ...] | None,
    ) -> None:
        self._schema, self._values, self._selected_names, self._compute_log_evidence = (
            schema,
            values,
            selected_names,
            compute,
        )

    def __getattr__(self, name: str) -> float:
        if name != "log_evidence":
            return object.__getattribute__(self, name)
        self.log_evidence = self._compute_log_evidence()
        return self.log_evidence

    def __reduce__(self) -> tuple[Any, ...]:
        return Result, (self._schema, self._values, self.log_evidence, self._selected_names)


class NoNecessity(ModelError, AttributeError):
    """Also an AttributeError, so that `hasattr(result, "necessity")` tells the kinds apart."""


class _Necessity(Result):
    __slots__ = ()

    def __getitem__(self, name: str) -> Distribution:
        distribution = super().__getitem__(name)
        necessities = compute_necessity(np.array(list(distribution.values())))
        distribution.update(zip(self._schema.states[name], necessities.tolist(), strict=True))
        return distribution

    def __repr__(self) -> str:
        return "\n".join(map(str, self.values()))

    def _repr_html_(self) -> None:
        return None
