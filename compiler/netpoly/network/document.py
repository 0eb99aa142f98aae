"""A network as JSON-serialisable data, in the model file's schema.

A *document* is the content of a model file: its gates are resolved and checked when it is read. A *stored
document* is the network inside a generated module: its gates are taken verbatim, so that the module keeps its
answers in every release. Both schemas may only grow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from netpoly.network.base import build_refusal
from netpoly.network.definition import Network, collect_bounds
from netpoly.network.diagram import InfluenceDiagram, Utility
from netpoly.network.dynamic import DynamicNetwork, DynamicUtility, DynamicVariable
from netpoly.network.gates.definition import ORDINAL_EQUIVALENTS, Gate, ResolvedGate
from netpoly.network.validation import attribute_errors_to
from netpoly.network.variables import Potential, Variable
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import choices

MODEL_FILE_FORMAT = 2
"""Format 2 adds bounds, votes, dynamic networks and influence diagrams. Others are written as format 1."""

AnyNetwork = Network | DynamicNetwork | InfluenceDiagram

GATE_KEYS = ("weights", "thresholds", "links", "leak", "leak_weight", "at_least")
_TIMING_FIELDS = {
    "previous": "previous",
    "initial": "initial",
    "static": "is_static",
    "terminal": "is_terminal",
}
_VARIABLE_KEYS = (
    *("states", "cuts", "minimum", "maximum", "parents", "table", "gate"),
    *(*GATE_KEYS, *_TIMING_FIELDS, "type"),
)
_UTILITY_KEYS = ("parents", "table", *_TIMING_FIELDS)
_VARIABLE_TYPES = ("chance", "decision")

_GateParser = Callable[[Mapping[str, Any], str], Gate | None]


def to_stored_document(network: AnyNetwork) -> dict[str, Any]:
    """Return dicts, lists, strings and numbers. `variables` is in the network's order: do not sort keys."""
    return _serialise_network(network, _serialise_stored_distribution)


def from_stored_document(document: Mapping[str, Any]) -> AnyNetwork:
    """Return the network that was compiled, with the same fingerprint."""
    return _parse_network(document, _parse_stored_gate)


def from_stored_plain_document(document: Mapping[str, Any]) -> Network:
    """Like `from_stored_document`, for the document of a model that must be an ordinary network."""
    return require_plain_network(from_stored_document(document), "This operation")


def to_document(network: AnyNetwork) -> dict[str, Any]:
    """Return a document from which `from_document` restores the same distribution, to the bit."""
    return _serialise_network(network, _serialise_distribution)


def from_document(document: Mapping[str, Any]) -> AnyNetwork:
    """Return the network that a model file's `document` describes."""
    return _parse_network(document, _parse_gate)


def assemble_network(
    variables: Sequence[Variable],
    kind: str = "bayesian",
    potentials: Sequence[Potential] = (),
    decisions: Sequence[str] = (),
    utilities: Sequence[Utility] = (),
) -> AnyNetwork:
    """Return the simplest class of network that holds these records."""
    is_dynamic = any(isinstance(node, DynamicVariable | DynamicUtility) for node in (*variables, *utilities))
    if not (is_dynamic or decisions or utilities):
        return Network(variables, kind, potentials)
    if potentials:
        raise ModelError("A dynamic network or an influence diagram has no 'potentials'.")
    if is_dynamic:
        return DynamicNetwork(variables, kind, decisions, utilities)
    return InfluenceDiagram(variables, decisions, utilities, kind)


def require_plain_network(network: AnyNetwork, operation: str) -> Network:
    """Return `network`, unless it is dynamic or has decisions. `operation` starts the error message."""
    if not isinstance(network, Network):
        raise build_refusal(network, operation)
    return network


def list_decisions(sections: Iterable[tuple[str, Mapping[str, Any]]]) -> list[str]:
    return [name for name, entry in sections if entry.get("type") == "decision"]


def parse_variable(name: str, entry: Mapping[str, Any]) -> Variable:
    """Return the variable that the keys of its section, in `entry`, describe."""
    return _parse_variable(name, entry, _parse_gate)


def parse_utility(name: str, entry: Mapping[str, Any]) -> Utility:
    with attribute_errors_to(name):
        _validate_keys(entry, _UTILITY_KEYS, f"The utility {name!r}", required_keys=("table",))
    arguments, timing = (name, entry.get("parents", ()), entry["table"]), _parse_timing(entry)
    return DynamicUtility(*arguments, **timing) if timing else Utility(*arguments)


def _parse_variable(name: str, entry: Mapping[str, Any], parse_gate: _GateParser) -> Variable:
    subject = f"The variable {name!r}"
    with attribute_errors_to(name):
        stored_keys = ("true_first",) if parse_gate is _parse_stored_gate else ()
        _validate_keys(entry, (*_VARIABLE_KEYS, *stored_keys), subject, required_keys=("states",))
        if (variable_type := entry.get("type", "chance")) not in _VARIABLE_TYPES:
            raise ModelError(
                f"{subject} has the unknown type {variable_type!r}. {choices(variable_type, _VARIABLE_TYPES)}"
            )
        gate, timing = parse_gate(entry, subject), _parse_timing(entry)
        if isinstance(initial := timing.get("initial"), Mapping):
            subject = f"In {name!r}, 'initial'"
            _validate_keys(initial, ("gate", *GATE_KEYS, *stored_keys), subject, required_keys=("gate",))
            timing["initial"] = parse_gate(initial, subject)
    arguments = (name, entry["states"], entry.get("parents", ()), entry.get("table"), gate)
    discretisation = entry.get("cuts", ()), entry.get("minimum"), entry.get("maximum")
    if timing:
        return DynamicVariable(*arguments, *discretisation, **timing)
    return Variable(*arguments, *discretisation)


def _parse_timing(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {field: entry[key] for key, field in _TIMING_FIELDS.items() if key in entry}


def _parse_gate(entry: Mapping[str, Any], subject: str) -> Gate | None:
    settings = {key: entry[key] for key in GATE_KEYS if key in entry}
    if (gate := entry.get("gate")) is None:
        if settings:
            raise ModelError(f"{subject} has {next(iter(settings))!r}, but no 'gate'.")
        return None
    return replace(gate, **settings) if isinstance(gate, Gate) else Gate(gate, **settings)


def _parse_stored_gate(entry: Mapping[str, Any], subject: str) -> Gate | None:
    if "gate" in entry:
        gate = ResolvedGate(entry["gate"], true_first=tuple(entry.get("true_first", ())), is_verbatim=True)
        entry = {**entry, "gate": gate}
    return _parse_gate(entry, subject)


def _parse_network(document: Mapping[str, Any], parse_gate: _GateParser) -> AnyNetwork:
    _require_section(document, "The model")
    _validate_format(document.get("format", MODEL_FILE_FORMAT))
    _validate_keys(document, ("format", "kind", "variables", "potentials", "utilities"), "The model")
    variables, utilities = document.get("variables", {}), document.get("utilities", {})
    potentials = document.get("potentials", [])
    for key, noun, sections in (("variables", "variable", variables), ("utilities", "utility", utilities)):
        if not isinstance(sections, Mapping):
            raise ModelError(f"{key!r} must contain one section for each {noun}, headed [{key}.NAME].")
    if not isinstance(potentials, list):
        raise ModelError("'potentials' must be a list of sections, each headed [[potentials]].")
    return assemble_network(
        [_parse_variable(name, entry, parse_gate) for name, entry in variables.items()],
        document.get("kind", "bayesian"),
        [_parse_potential(entry, f"Potential {number}") for number, entry in enumerate(potentials, 1)],
        list_decisions(variables.items()),
        [parse_utility(name, entry) for name, entry in utilities.items()],
    )


def _parse_potential(entry: Mapping[str, Any], subject: str) -> Potential:
    _validate_keys(entry, ("scope", "table"), subject, required_keys=("scope", "table"))
    return Potential(entry["scope"], entry["table"])


def _serialise_network(
    network: AnyNetwork, serialise_distribution: Callable[[Network, str], dict[str, Any]]
) -> dict[str, Any]:
    sections = {name: _serialise_declaration(network.variable(name)) for name in network.variables}
    document: dict[str, Any] = {
        "format": 1 if _is_format_1(network) else 2,
        "kind": network.kind,
        "variables": sections,
    }
    if isinstance(network, Network):
        if network.potentials:
            document["potentials"] = [_serialise_potential(network, item) for item in network.potentials]
        for name, section in sections.items():
            section |= serialise_distribution(network, name)
        return document
    chance_network = network.transition_network if isinstance(network, DynamicNetwork) else network.network
    for name, section in sections.items():
        if name in network.decisions:
            sections[name] = {"type": "decision", **section}
            continue
        if isinstance(network, DynamicNetwork) and network.variable(name).initial is not None:
            initial = serialise_distribution(network.initial_network, name)
            section["initial"] = initial.get("table", initial)
        section |= serialise_distribution(chance_network, name)
    if network.utilities:
        document["utilities"] = {
            name: _serialise_utility(network.utility(name)) for name in network.utilities
        }
    if isinstance(network, DynamicNetwork) and not any(map(_parse_timing, sections.values())):
        sections[network.variables[0]]["static"] = False  # Some such key must mark the network as dynamic.
    return document


def _is_format_1(network: AnyNetwork) -> bool:
    if not isinstance(network, Network) or collect_bounds(network):
        return False
    return not any((gate := network.variable(name).gate) and gate.function == "vote" for name in network)


def _serialise_declaration(variable: Variable) -> dict[str, Any]:
    entry: dict[str, Any] = {"states": list(variable.states)}
    if variable.cuts:
        entry["cuts"] = list(variable.cuts)
    entry |= {key: bound for key in ("minimum", "maximum") if (bound := getattr(variable, key)) is not None}
    return entry | _serialise_arcs(variable)


def _serialise_arcs(node: Variable | Utility) -> dict[str, Any]:
    entry: dict[str, Any] = {"parents": list(node.parents)}
    if isinstance(node, DynamicVariable | DynamicUtility):
        entry |= {"previous": list(node.previous), "static": node.is_static, "terminal": node.is_terminal}
    return {key: value for key, value in entry.items() if value}


def _serialise_stored_distribution(network: Network, name: str) -> dict[str, Any]:
    variable = network.variable(name)
    if variable.gate is not None:
        return variable.gate.serialise()
    return {} if variable.table is None else _serialise_rows(network, name)


def _serialise_distribution(network: Network, name: str) -> dict[str, Any]:
    entry, gate = _serialise_stored_distribution(network, name), network.variable(name).gate
    entry.pop("true_first", None)
    if not isinstance(gate, ResolvedGate) or not gate.is_verbatim:
        return entry
    # In a model file this gate would mean something else, or be rejected.
    if gate.function in ORDINAL_EQUIVALENTS and not gate.true_first:
        return entry | {"gate": ORDINAL_EQUIVALENTS[gate.function]}
    return _serialise_rows(network, name)


def _serialise_rows(network: Network, name: str) -> dict[str, Any]:
    rows = network.rows(name)
    return {"table": (rows if network.parents(name) else rows[0]).tolist()}


def _serialise_utility(utility: Utility) -> dict[str, Any]:
    entry = _serialise_arcs(utility)
    if isinstance(utility, DynamicUtility) and utility.initial is not None:
        entry["initial"] = _serialise_array(utility.initial)
    return entry | {"table": _serialise_array(utility.table)}


def _serialise_array(table: np.ndarray) -> Any:
    """Return `table` as lists with at most two axes: the last one, and the others combined."""
    return (table.reshape(-1, table.shape[-1]) if table.ndim > 2 else table).tolist()


def _serialise_potential(network: Network, potential: Potential) -> dict[str, Any]:
    scope, table = list(potential.scope), potential.table
    if len(scope) > 1:
        table = table.reshape(-1, len(network.states(scope[-1])))
    return {"scope": scope, "table": table.tolist()}


def _validate_format(version: Any) -> None:
    if type(version) is not int or version < 1:
        raise ModelError(f"'format' must be an integer such as {MODEL_FILE_FORMAT}, not {version!r}.")
    if version > MODEL_FILE_FORMAT:
        raise ModelError(
            f"The model has format {version}, but this netpoly reads up to format {MODEL_FILE_FORMAT}. "
            "Upgrade netpoly."
        )


def _require_section(value: Any, subject: str) -> None:
    if not isinstance(value, Mapping):
        raise ModelError(f"{subject} must be a section of keys and values, not {value!r:.60}.")


def _validate_keys(
    section: Any, valid_keys: Sequence[str], subject: str, required_keys: Sequence[str] = ()
) -> None:
    _require_section(section, subject)
    for key in section:
        if key not in valid_keys:
            raise ModelError(f"{subject} has the unknown key {key!r}. {choices(key, valid_keys)}")
    for key in required_keys:
        if key not in section:
            raise ModelError(f"{subject} has no {key!r}.")
