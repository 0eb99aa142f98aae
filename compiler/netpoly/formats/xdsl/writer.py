"""The XDSL writer."""

import re
from collections import Counter
from graphlib import TopologicalSorter

import numpy as np

from netpoly.formats.common.writer_checks import (
    format_rows,
    get_node_type,
    list_nodes,
    require_supported_kind,
    require_valid_names,
    warn_about_cuts,
)
from netpoly.formats.common.xml_parser import DECLARATION, escape_xml, require_xml_names
from netpoly.formats.xdsl.elements import ORDER_PROPERTY
from netpoly.network.definition import Network
from netpoly.network.document import AnyNetwork
from netpoly.network.dynamic import DynamicNetwork
from netpoly.network.gates.definition import is_output_reversed, list_arguments
from netpoly.network.gates.expansion import SMALL_GATE_THRESHOLD, count_expanded_entries
from netpoly_runtime.errors import ModelError

Fields = dict[str, str]
"""The text of each child element."""

_SLICE_COUNT = 10
"""GeNIe's default horizon, which a file must state."""
_STYLE = '<interior color="e5f6f7" /><outline color="000080" /><font color="000000" name="Arial" size="8" />'


def render_network(network: AnyNetwork) -> str:
    require_supported_kind(network, "XDSL")
    require_xml_names(network)
    require_valid_names(list_nodes(network), re.compile(r"\S+"), "an XDSL node's id has no spaces")
    warn_about_cuts(network, "XDSL")
    lines = [DECLARATION, '<smile version="1.0" id="unknown" numsamples="10000">']
    order = _sort_topologically(network)
    if order != list_nodes(network):
        names = escape_xml(" ".join(list_nodes(network)))
        lines += ["<properties>", f'  <property id="{ORDER_PROPERTY}">{names}</property>', "</properties>"]
    lines.append("<nodes>")
    transition_lines = []
    for name in order:
        tag, definitions = _format_definitions(network, name)
        fields = {"parents": escape_xml(" ".join(network.parents(name)))} | definitions[0]
        states = () if tag == "utility" else network.states(name)
        lines += _format_element(tag, name, _format_temporal_type(network, name), states, fields)
        for fields in definitions[1:]:
            transition_lines += _format_element(tag, name, ' order="1"', (), fields)
    lines.append("</nodes>")
    if isinstance(network, DynamicNetwork):
        lines += [f'<dynamic numslices="{_SLICE_COUNT}">', *transition_lines, "</dynamic>"]
    return "\n".join([*lines, *_format_layout(network, order), "</smile>", ""])


def _sort_topologically(network: AnyNetwork) -> tuple[str, ...]:
    indices = {name: index for index, name in enumerate(list_nodes(network))}
    if all(indices[parent] < index for name, index in indices.items() for parent in network.parents(name)):
        return tuple(indices)
    return tuple(TopologicalSorter({name: network.parents(name) for name in indices}).static_order())


def _get_temporal_type(network: AnyNetwork, name: str) -> str:
    if not isinstance(network, DynamicNetwork) or network.is_static(name):
        return ""
    return "terminal" if network.is_terminal(name) else "plate"


def _format_temporal_type(network: AnyNetwork, name: str) -> str:
    return f' dynamic="{temporal_type}"' if (temporal_type := _get_temporal_type(network, name)) else ""


def _format_layout(network: AnyNetwork, order: tuple[str, ...]) -> list[str]:
    """Return display names, which pyAgrum requires, and a position for each node below its parents."""
    layers: dict[str, int] = {}
    layer_sizes: Counter[int] = Counter()
    lines = ["<extensions>", '<genie version="1.0" app="netpoly" name="unknown">']
    for name in order:
        layer = layers[name] = 1 + max((layers[parent] for parent in network.parents(name)), default=-1)
        left, top = 20 + 140 * layer_sizes[layer], 20 + 90 * layer
        layer_sizes[layer] += 1
        position = f"<position>{left} {top} {left + 120} {top + 40}</position>"
        node_id = escape_xml(name)
        lines.append(f'  <node id="{node_id}"><name>{node_id}</name>{_STYLE}{position}</node>')
    return [*lines, "</genie>", "</extensions>"]


def _format_element(
    tag: str, name: str, attributes: str, states: tuple[str, ...], fields: Fields
) -> list[str]:
    return [
        f'  <{tag} id="{escape_xml(name)}"{attributes}>',
        *(f'    <state id="{escape_xml(state)}" />' for state in states),
        *(f"    <{key}>{value}</{key}>" for key, value in fields.items() if value),
        f"  </{tag}>",
    ]


def _format_definitions(network: AnyNetwork, name: str) -> tuple[str, list[Fields]]:
    """Return the tag of `name`, and its fields in <nodes> and, if it needs them, in <dynamic>."""
    node_type = get_node_type(network, name)
    if isinstance(network, DynamicNetwork):
        return _format_dynamic_definitions(network, name)
    if isinstance(network, Network):
        # Small gates become tables, which pgmpy and pyAgrum can read.
        return _format_distributions([network], name, keep_gates=_has_large_gate(network, name))
    if node_type == "chance":
        return _format_distributions([network.network], name)
    return node_type, [_format_utilities(network.table(name)) if node_type == "utility" else {}]


def _format_dynamic_definitions(network: DynamicNetwork, name: str) -> tuple[str, list[Fields]]:
    tag: str = get_node_type(network, name)
    node = network.utility(name) if tag == "utility" else network.variable(name)
    has_transition = bool(node.previous) or node.initial is not None
    if tag == "chance":
        if has_transition and not node.previous:
            return _format_with_self_arc(network, name)
        steps = [network.initial_network, network.transition_network]
        tag, definitions = _format_distributions(steps[: 1 + has_transition], name)
    elif tag == "decision":
        definitions = [{}, {}]
    elif not has_transition:
        definitions = [_format_utilities(node.table)]
    elif node.previous:
        initial = np.zeros(node.table.shape[: len(node.parents)]) if node.initial is None else node.initial
        definitions = [_format_utilities(initial), _format_utilities(node.table)]
    else:
        raise ModelError(
            f"XDSL cannot hold the utility {name!r}, with 'initial' but no 'previous'. Save it as .toml."
        )
    if not has_transition:
        return tag, definitions[:1]
    return tag, [definitions[0], {"parents": escape_xml(" ".join(node.previous))} | definitions[1]]


def _format_with_self_arc(network: DynamicNetwork, name: str) -> tuple[str, list[Fields]]:
    """XDSL has a second table only for a node with a temporal parent, so add one that has no effect."""
    rows = network.transition_network.rows(name).repeat(len(network.states(name)), axis=0)
    initial_rows = network.initial_network.rows(name)
    return "cpt", [
        _format_probabilities(initial_rows),
        {"parents": escape_xml(name)} | _format_probabilities(rows),
    ]


def _format_utilities(table: np.ndarray) -> Fields:
    return {"utilities": format_rows(table.reshape(1, -1))[0]}


def _format_probabilities(rows: np.ndarray) -> Fields:
    return {"probabilities": " ".join(format_rows(rows))}


def _format_distributions(
    steps: list[Network], name: str, *, keep_gates: bool = True
) -> tuple[str, list[Fields]]:
    """Return one tag for `name` in all of `steps`, and its fields in each."""
    if keep_gates and any(step.variable(name).gate for step in steps):
        definitions = [fields for step in steps if (fields := _format_noisy_max(step, name))]
        if len(definitions) == len(steps):
            return "noisymax", definitions
    return "cpt", [_format_probabilities(step.rows(name)) for step in steps]


def _get_parent_cardinalities(network: Network, name: str) -> dict[str, int]:
    return {parent: len(network.states(parent)) for parent in network.parents(name)}


def _has_large_gate(network: Network, name: str) -> bool:
    if (gate := network.variable(name).gate) is None:
        return False
    cardinalities = _get_parent_cardinalities(network, name)
    return count_expanded_entries(gate, cardinalities, len(network.states(name))) > SMALL_GATE_THRESHOLD


def _format_noisy_max(network: Network, name: str) -> Fields | None:
    """Return the fields of <noisymax>, or None if `name` is not one. A root is one that has only a leak."""
    gate, state_count = network.variable(name).gate, len(network.states(name))
    cardinalities = _get_parent_cardinalities(network, name)
    if gate is None:
        return None if cardinalities else {"parameters": format_rows(network.rows(name))[0]}
    # Over state indices, AND is the minimum if the first state is false, and OR if it is true.
    is_reversed = is_output_reversed(gate)
    if gate.function not in ("min", "or" if is_reversed else "and"):
        return None
    strengths, rows = [], []
    neutral_row = (np.arange(state_count) == state_count - 1).astype(float)
    output_levels = np.arange(state_count)[:: -1 if is_reversed else 1]
    for argument in list_arguments(gate, cardinalities):
        if argument.parent is None:
            continue
        link = 1.0 * (argument.levels[:, None] == output_levels) if argument.link is None else argument.link
        is_neutral = (link == neutral_row).all(axis=1)
        if not is_neutral.any():
            return None  # GeNIe requires a state in which the parent has no effect, and lists it last.
        order = np.argsort(is_neutral, kind="stable")
        strengths += order.tolist()
        rows += list(link[order])
    rows.append(neutral_row if gate.leak is None else gate.leak)
    return {"strengths": " ".join(map(str, strengths)), "parameters": " ".join(format_rows(np.array(rows)))}
