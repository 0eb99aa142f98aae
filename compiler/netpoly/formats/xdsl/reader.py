"""The XDSL reader."""

from collections.abc import Mapping

import numpy as np

from netpoly.formats.common.errors import ParseError, UnsupportedNodeError
from netpoly.formats.common.model_assembler import ModelAssembler
from netpoly.formats.common.network_assembler import NetworkAssembler, ParsedNetwork, parse_floats
from netpoly.formats.common.xml_parser import Element, parse_xml
from netpoly.formats.xdsl.elements import ORDER_PROPERTY, get_id, get_temporal_type, split_field
from netpoly.formats.xdsl.utility_weights import SUM_TAGS, compute_utility_weights
from netpoly.network.gates import Gate

_CHANCE_TAGS = ("cpt", "deterministic", "noisymax")
_TABLE_TAGS = {"cpt": "probabilities", "noisymax": "parameters", "utility": "utilities"}


def parse_network(text: str) -> ParsedNetwork:
    root = parse_xml(text)
    if root.tag != "smile":
        raise ParseError(f"This is not XDSL: its root is <{root.tag}>, not <smile>.", root.line)
    all_nodes, assembler = root.get_child("nodes").children, ModelAssembler()
    for node in all_nodes:
        _require_supported_type(node)
    weights = compute_utility_weights(all_nodes)
    nodes = [node for node in all_nodes if node.tag not in SUM_TAGS]
    for node in _restore_order(nodes, root):
        _declare_node(assembler, node, weights)
    for node in nodes:
        assembler.set_parents(get_id(node), split_field(node, "parents"), node.line)
        _add_definition(assembler, node, get_id(node))
    _add_transitions(assembler, nodes, root)
    _reject_ambiguous_row_order(root, nodes)
    return assembler.build_network()


def _require_supported_type(node: Element) -> None:
    if node.tag == "equation":
        raise UnsupportedNodeError(get_id(node), "a continuous equation", node.line)
    if node.tag not in (*_CHANCE_TAGS, "decision", "utility", *SUM_TAGS):
        raise ParseError(
            f"{get_id(node)!r} is a <{node.tag}> node, but the chance nodes that netpoly reads are <cpt>, "
            "<deterministic> and <noisymax>. Change it to a general chance node in GeNIe.",
            node.line,
        )


def _reject_ambiguous_row_order(root: Element, nodes: list[Element]) -> None:
    extensions = [extension for block in root.find_children("extensions") for extension in block.children]
    is_from_agrum = any(extension.attributes.get("app", "").startswith("aGrUM") for extension in extensions)
    if is_from_agrum and any(len(split_field(node, "parents")) > 1 for node in nodes):
        raise ParseError(
            "pyAgrum wrote this XDSL file, and it reads and writes a table's rows in another order than "
            "GeNIe, so their meaning is ambiguous. Save the network from pyAgrum as .bifxml, or use "
            "GeNIe's own file.",
            root.line,
        )


def _restore_order(nodes: list[Element], root: Element) -> list[Element]:
    properties = [element for block in root.find_children("properties") for element in block.children]
    texts = [element.text for element in properties if element.attributes.get("id") == ORDER_PROPERTY]
    indices = {name: index for index, name in enumerate(" ".join(texts).split())}
    return sorted(nodes, key=lambda node: indices.get(get_id(node), len(indices)))


def _declare_node(assembler: ModelAssembler, node: Element, weights: Mapping[str, float]) -> None:
    name, states = get_id(node), [get_id(state) for state in node.find_children("state")]
    if node.tag == "utility":
        assembler.declare_utility(name, node.line, weights[name])
    elif node.tag == "decision":
        assembler.declare_decision(name, states, node.line)
    else:
        assembler.declare_variable(name, states, node.line)
    if get_temporal_type(node) == "plate":
        assembler.mark_repeated(name)
    elif get_temporal_type(node) == "terminal":
        assembler.mark_terminal(name)


def _add_transitions(assembler: ModelAssembler, nodes: list[Element], root: Element) -> None:
    """Add the definitions in <dynamic>. Their axes are the ordinary parents, then the temporal ones."""
    plate_nodes = {get_id(node): node for node in nodes if get_temporal_type(node) == "plate"}
    anchors = {get_id(node) for node in nodes if get_temporal_type(node) == "anchor"}
    transitions = [element for block in root.find_children("dynamic") for element in block.children]
    for element in transitions:
        if (order := element.attributes.get("order", "").strip()) != "1":
            message = f"{get_id(element)!r} has a temporal arc of order {order!r}, a lag other than 1 step."
            raise ParseError(f"{message} netpoly supports only arcs from the previous step.", element.line)
    for element in transitions:
        name = get_id(element)
        if name not in plate_nodes or _get_node_class(element) != _get_node_class(plate_nodes[name]):
            raise ParseError(
                f"<dynamic> defines the <{element.tag}> {name!r}, but only a chance, decision or utility "
                "node in the plate can have temporal parents.",
                element.line,
            )
        parents = [(parent, 0) for parent in assembler.get_parents(name) if parent not in anchors]
        parents += [(parent, 1) for parent in split_field(element, "parents")]
        _add_definition(assembler, element, assembler.start_transition(name, parents, element.line))
    names_with_tables = {get_id(element) for element in transitions if element.tag != "decision"}
    for name, node in plate_nodes.items():
        if name not in names_with_tables and anchors.intersection(assembler.get_parents(name)):
            message = f"{name!r} has an anchor parent, so it needs a table of order 1 for the later steps."
            raise ParseError(message, node.line)


def _get_node_class(node: Element) -> str:
    return "chance" if node.tag in _CHANCE_TAGS else node.tag


def _add_definition(assembler: NetworkAssembler, node: Element, name: str) -> None:
    """Set the table or gate of `name`, whose parents are set, from the content of `node`."""
    if node.tag == "deterministic":
        assembler.set_table(name, assembler.parse_function_table(name, split_field(node, "resultingstates")))
    elif node.tag == "noisymax" and assembler.get_parents(name):
        assembler.set_gate(name, _parse_noisy_max(assembler, node, name))
    elif node.tag in _TABLE_TAGS and node.find_children(_TABLE_TAGS[node.tag]):
        assembler.set_table(name, assembler.parse_flat_table(name, split_field(node, _TABLE_TAGS[node.tag])))


def _parse_noisy_max(assembler: NetworkAssembler, node: Element, name: str) -> Gate:
    parents, line = assembler.get_parents(name), node.line
    strengths, parameters = split_field(node, "strengths"), split_field(node, "parameters")
    state_count = len(assembler.get_states(name))
    link_row_count = sum(len(assembler.get_states(parent)) for parent in parents)
    if len(strengths) != link_row_count:
        message = f"{name!r} has {len(strengths)} strengths, but its parents have {link_row_count} states."
        raise ParseError(message, line)
    if len(parameters) != (expected_count := (link_row_count + 1) * state_count):
        raise ParseError(f"{name!r} has {len(parameters)} parameters, but needs {expected_count}.", line)
    rows = parse_floats(parameters, f"The noisy-MAX node {name!r}", line).reshape(-1, state_count)
    state_indices = parse_floats(strengths, f"The list of strengths of {name!r}", line)
    links, start = {}, 0
    for parent in parents:
        parent_slice = slice(start, start + len(assembler.get_states(parent)))
        order = np.argsort(state_indices[parent_slice])
        if not np.array_equal(state_indices[parent_slice][order], np.arange(len(order))):
            raise ParseError(f"The strengths of {name!r} must list each state of {parent!r} once.", line)
        links[parent], start = rows[parent_slice][order], parent_slice.stop
    return Gate("min", links=links, leak=rows[-1])
