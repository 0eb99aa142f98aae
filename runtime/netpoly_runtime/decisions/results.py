"""The results of a diagram: `Solution`, its `Policy` tables, and `OptionValues`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from netpoly_runtime.decisions.programs import DecisionPrograms, find_best_options
from netpoly_runtime.decisions.schedule import Stage
from netpoly_runtime.decisions.search import run_stages
from netpoly_runtime.decisions.solver import OptionParts, SolvedRow
from netpoly_runtime.decisions.structure import WEIGHT, Criterion
from netpoly_runtime.results.text import format_table
from netpoly_runtime.schema import Schema

_TIE_SEPARATOR = " | "
_MAX_PRINTED_ROWS = 50

VALUE_TITLES: Mapping[Criterion, str] = {
    "expected": "expected utility",
    "optimistic": "optimistic utility",
    "pessimistic": "pessimistic utility",
}

States = tuple[str, ...]


class Policy(Mapping[States, States]):
    """{the states of `parents`: the best options, several if they tie}, for the states that can occur.

    `parents` are the known variables that can change the best option.
    """

    def __init__(self, decision: str, parents: States, rows: Mapping[States, States]) -> None:
        self.decision, self.parents, self._rows = decision, parents, rows

    def __getitem__(self, states: States | str) -> States:
        return self._rows[(states,) if isinstance(states, str) else states]

    def __iter__(self) -> Iterator[States]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {"given": dict(zip(self.parents, states, strict=True)), "best": list(options)}
            for states, options in self._rows.items()
        ]
        return {"parents": list(self.parents), "rows": rows}

    def format_rows(self, max_row_count: int | None = None) -> str:
        rows = [(*states, _TIE_SEPARATOR.join(options)) for states, options in self._rows.items()]
        table = format_table([(*self.parents, f"best({self.decision})"), *rows[:max_row_count]])
        omitted_count = len(rows) - len(rows[:max_row_count])
        return f"{table}\n... and {omitted_count:,} more rows" if omitted_count else table

    def __str__(self) -> str:
        return self.format_rows()

    def __repr__(self) -> str:
        return self.format_rows(_MAX_PRINTED_ROWS)


class Solution:
    """The best policies and their value. `is_optimal` is False if they may be only a local optimum."""

    def __init__(self, programs: DecisionPrograms, solved: SolvedRow, lam: np.ndarray) -> None:
        self.expected_utility: float = programs.compute_utility(solved.parts.tolist())
        self.is_optimal = solved.is_optimal
        self.no_forgetting, self.criterion = programs.structure.no_forgetting, programs.structure.criterion
        self._source = programs, solved, lam

    @cached_property
    def policies(self) -> dict[str, Policy]:
        """By decision, in the order in which they are made. A made decision has its one option."""
        programs, (evaluator, schedule, _, _), lam = self._source
        schema, policies = programs.schema, {}
        coupled, evaluator = (*schedule.searched, *schedule.responses), evaluator.copy(scales_rows=True)
        for stage in coupled:
            parts = evaluator.copy(scales_rows=True).evaluate_stage(stage)
            policies[stage.decision] = _build_policy(schema, stage, parts, evaluator.get_policy(stage))
        for stage in (*coupled, *schedule.stages):
            evaluator.reset_policy(stage)
        run_stages(evaluator, schedule.stages)
        # Each evaluation resets a policy, so later decisions also get the rows after a worse option.
        for stage in reversed((*schedule.reused, *schedule.stages)):
            policies[stage.decision] = _build_policy(schema, stage, evaluator.evaluate_stage(stage))
        for name in set(programs.structure.decisions).difference(policies):
            option = schema.states[name][lam[schema.get_indicator_slice(name)].argmax()]
            policies[name] = Policy(name, (), {(): (option,)})
        return {name: policies[name] for name in programs.structure.decisions}

    def to_dict(self) -> dict[str, Any]:
        policies = {name: policy.to_dict() for name, policy in self.policies.items()}
        return {"expected_utility": self.expected_utility, "policies": policies, **_list_assumptions(self)}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "policies": self.policies, "_source": None}

    def __str__(self) -> str:
        return self._format(str)

    def __repr__(self) -> str:
        return self._format(repr)

    def _format(self, format_policy: Callable[[Policy], str]) -> str:
        summary = [
            (VALUE_TITLES[self.criterion], f"{self.expected_utility:.6g}"),
            *_describe_assumptions(self),
        ]
        return "\n\n".join([format_table(summary), *map(format_policy, self.policies.values())])


class OptionValues(dict[str, float]):
    """{option: its value}."""

    def __init__(self, programs: DecisionPrograms, decision: str, evaluated: OptionParts) -> None:
        values = map(programs.compute_utility, evaluated.parts.T.tolist())
        super().__init__(zip(programs.schema.states[decision], values, strict=True))
        self.decision, self.is_optimal, self._parts = decision, evaluated.is_optimal, evaluated.ranking_parts
        self.no_forgetting, self.criterion = programs.structure.no_forgetting, programs.structure.criterion

    @property
    def best(self) -> States:
        """The best options, several if they tie."""
        return tuple(compress(self, find_best_options(self._parts, axis=0)))

    def to_dict(self) -> dict[str, Any]:
        header = {"decision": self.decision, "expected_utility": dict(self), "best": list(self.best)}
        return header | _list_assumptions(self)

    def __str__(self) -> str:
        rows = [(option, f"{value:.6g}", "best" * (option in self.best)) for option, value in self.items()]
        table = format_table([(self.decision, VALUE_TITLES[self.criterion], ""), *rows])
        return f"{table}\n\n{format_table(_describe_assumptions(self))}"


def _list_assumptions(result: Solution | OptionValues) -> dict[str, Any]:
    return {name: getattr(result, name) for name in ("criterion", "no_forgetting", "is_optimal")}


def _describe_assumptions(result: Solution | OptionValues) -> Sequence[tuple[str, str]]:
    return [
        ("memory", "no-forgetting" if result.no_forgetting else "the arcs as drawn"),
        ("optimum", "global" if result.is_optimal else "local: better policies may exist"),
    ]


def _build_policy(
    schema: Schema, stage: Stage, parts: np.ndarray, choices: np.ndarray | None = None
) -> Policy:
    """choices: the option to list first in each row, because another policy relies on it."""
    parents, options = stage.relevance.parents, schema.states[stage.decision]
    is_best, rows = find_best_options(parts, axis=1), {}
    for row in np.flatnonzero(parts[WEIGHT].any(axis=1)).tolist():
        states, remainder = [], row
        for name in reversed(parents):
            remainder, state = divmod(remainder, len(schema.states[name]))
            states.append(schema.states[name][state])
        first = () if choices is None else (options[choices[row]],)
        rows[tuple(states[::-1])] = tuple(dict.fromkeys((*first, *compress(options, is_best[row]))))
    return Policy(stage.decision, parents, rows)
