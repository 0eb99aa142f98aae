"""`Builder`: a network in a few lines of Python, with the model file's keys."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np

from netpoly.network.document import (
    GATE_KEYS,
    AnyNetwork,
    assemble_network,
    list_decisions,
    parse_utility,
    parse_variable,
    to_document,
)
from netpoly.network.validation import validate_structure
from netpoly.network.variables import Potential, Variable
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import choices

_Section = dict[str, Any]


class Builder:
    """Collects variables in any order. `states` is the default for variables that specify none."""

    def __init__(self, kind: str = "bayesian", *, states: Sequence[str] | None = None) -> None:
        self._kind = kind
        self._states = _copy_mutable(states)
        self._variables: list[tuple[str, _Section]] = []
        self._utilities: list[tuple[str, _Section]] = []
        self._potentials: list[Potential] = []

    @classmethod
    def from_network(cls, network: AnyNetwork) -> Self:
        """Return a builder that holds a copy of `network`, for editing."""
        if not isinstance(network, AnyNetwork):
            raise ModelError(f"from_network takes a network, not {network!r:.60}. `netpoly.read` gives one.")
        document, builder = to_document(network), cls(network.kind)
        builder._variables = list(document["variables"].items())
        builder._utilities = list(document.get("utilities", {}).items())
        builder._potentials = [Potential(**section) for section in document.get("potentials", ())]
        return builder

    @property
    def kind(self) -> str:
        return self._kind

    def add(self, name: str, states: Sequence[str] | None = None, **keys: Any) -> Self:
        """Add a variable, with `parents` and either a `table` or a `gate` and its settings."""
        section = _copy_section({"states": self._states if states is None else states, **keys})
        parse_variable(name, section)
        self._variables.append((name, section))
        return self

    def add_utility(self, name: str, parents: Sequence[str], table: Any, **keys: Any) -> Self:
        """Add a utility. For a dynamic network, `keys` are `previous`, `initial`, `static` or `terminal`."""
        section = _copy_section({"parents": parents, "table": table, **keys})
        parse_utility(name, section)
        self._utilities.append((name, section))
        return self

    def potential(self, scope: Sequence[str], table: Any) -> Self:
        """Add a factor to a Markov network."""
        self._potentials.append(Potential(_copy_mutable(scope), _copy_mutable(table)))
        return self

    def replace(self, name: str, states: Sequence[str] | None = None, **keys: Any) -> Self:
        """Change keys of a variable or utility; None removes one. A table and a gate exclude each other."""
        sections, index = self._find_section(name)
        section = dict(sections[index][1])
        if keys.get("gate") is not None:
            section.pop("table", None)
        elif keys.get("table") is not None or "gate" in keys:
            section = {key: value for key, value in section.items() if key not in ("gate", *GATE_KEYS)}
        section |= keys if states is None else {"states": states, **keys}
        section = _copy_section(section)
        (parse_variable if sections is self._variables else parse_utility)(name, section)
        sections[index] = name, section
        return self

    def remove_variable(self, name: str) -> Self:
        """Remove a variable or utility. Its children must be replaced or removed before `build`."""
        sections, index = self._find_section(name)
        del sections[index]
        return self

    def list_variables(self) -> list[Variable]:
        """Return the variables with validated states, cuts and parents. They may lack a table or a gate."""
        variables = [parse_variable(name, section) for name, section in self._variables]
        return list(validate_structure(variables).values())

    def build(self) -> AnyNetwork:
        """Return a `Network`, or a `DynamicNetwork` or `InfluenceDiagram` if the keys describe one."""
        return assemble_network(
            [parse_variable(name, section) for name, section in self._variables],
            self._kind,
            self._potentials,
            list_decisions(self._variables),
            [parse_utility(name, section) for name, section in self._utilities],
        )

    def _find_section(self, name: str) -> tuple[list[tuple[str, _Section]], int]:
        all_names: list[str] = []
        for sections in (self._variables, self._utilities):
            names = [item[0] for item in sections]
            if name in names:
                return sections, names.index(name)
            all_names += names
        raise ModelError(f"The builder has no variable {name!r}. {choices(name, all_names)}")


def _copy_section(entry: Mapping[str, Any]) -> _Section:
    return {key: _copy_mutable(value) for key, value in entry.items() if value is not None}


def _copy_mutable(value: Any) -> Any:
    """Callers often reuse one list or array in a loop."""
    return deepcopy(value) if isinstance(value, list | dict | np.ndarray) else value
