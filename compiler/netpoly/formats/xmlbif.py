"""XMLBIF 0.3 and 0.2, as JavaBayes, Weka, AIspace, aGrUM and pgmpy write it."""

import re

from netpoly.formats.common.errors import ParseError, UnsupportedNodeError
from netpoly.formats.common.model_assembler import ModelAssembler
from netpoly.formats.common.network_assembler import ParsedNetwork
from netpoly.formats.common.writer_checks import (
    format_rows,
    get_node_type,
    list_names,
    list_nodes,
    require_supported_kind,
    require_valid_names,
    warn_about_cuts,
)
from netpoly.formats.common.xml_parser import DECLARATION, Element, escape_xml, parse_xml, require_xml_names
from netpoly.network.definition import Network
from netpoly.network.diagram import InfluenceDiagram

_TRIMMED_NAME = re.compile(r"\S(?:.*\S)?", re.DOTALL)


def parse_network(text: str) -> ParsedNetwork:
    root = parse_xml(text)
    if root.tag != "bif" and not root.find_children("network"):
        message = f"This is not XMLBIF or XDSL: its root is <{root.tag}>, not <BIF> or <smile>."
        raise ParseError(message, root.line)
    network_element, assembler = root.get_child("network"), ModelAssembler()
    for variable in network_element.find_children("variable"):
        _add_variable(assembler, variable)
    for definition in network_element.find_children("definition", "probability"):
        name = definition.get_child("for").text
        parents = [parent.text for parent in definition.find_children("given")]
        assembler.set_parents(name, parents, definition.line)
        if assembler.is_decision(name):
            continue
        entries = definition.get_child("table").text.replace(",", " ").split()
        # Version 0.2 has PROBABILITY for DEFINITION, and orders its tables as BIF does.
        is_version_0_2 = definition.tag == "probability" and root.attributes.get("version") != "0.3"
        assembler.set_table(name, assembler.parse_flat_table(name, entries, child_slowest=is_version_0_2))
    return assembler.build_network()


def render_network(network: Network | InfluenceDiagram) -> str:
    require_supported_kind(network, "XMLBIF")
    require_xml_names(network)
    require_valid_names(list_names(network), _TRIMMED_NAME, "XMLBIF does not keep spaces around a name")
    warn_about_cuts(network, "XMLBIF")
    lines = [DECLARATION, '<BIF VERSION="0.3">', "<NETWORK>", "<NAME>unknown</NAME>"]
    for name in list_nodes(network):
        node_type = get_node_type(network, name).replace("chance", "nature")
        # aGrUM requires one outcome for a utility.
        states = ["0"] if node_type == "utility" else network.states(name)
        lines += [f'<VARIABLE TYPE="{node_type}">', f"  <NAME>{escape_xml(name)}</NAME>"]
        lines += [*(f"  <OUTCOME>{escape_xml(state)}</OUTCOME>" for state in states), "</VARIABLE>"]
    for name in list_nodes(network):
        lines += ["<DEFINITION>", f"  <FOR>{escape_xml(name)}</FOR>"]
        lines += [f"  <GIVEN>{escape_xml(parent)}</GIVEN>" for parent in network.parents(name)]
        lines += [*_format_table(network, name), "</DEFINITION>"]
    return "\n".join([*lines, "</NETWORK>", "</BIF>", ""])


def _format_table(network: Network | InfluenceDiagram, name: str) -> list[str]:
    match get_node_type(network, name):
        case "decision":
            return []
        case "utility":
            rows = network.table(name).reshape(-1, 1)
        case "chance":
            rows = (network if isinstance(network, Network) else network.network).rows(name)
    return ["  <TABLE>", *(f"    {row}" for row in format_rows(rows)), "  </TABLE>"]


def _add_variable(assembler: ModelAssembler, variable: Element) -> None:
    name = variable.get_child("name").text
    type_texts = [
        variable.attributes.get("type", ""),
        *(child.text for child in variable.find_children("type")),
    ]
    states = [outcome.text for outcome in variable.find_children("outcome", "value")]
    match sorted({text.lower() for text in type_texts} - {"", "nature", "chance", "discrete"}):
        case []:
            assembler.declare_variable(name, states, variable.line)
        case ["decision"]:
            assembler.declare_decision(name, states, variable.line)
        case ["utility"]:
            assembler.declare_utility(name, variable.line)
        case node_types:
            raise UnsupportedNodeError(name, f"a {' '.join(node_types)}", variable.line)
