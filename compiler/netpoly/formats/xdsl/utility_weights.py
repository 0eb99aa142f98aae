"""The weight of each utility in the total, from the nested sums <mau> and <maux>."""

import math
import re
from graphlib import CycleError, TopologicalSorter

from netpoly.formats.common.errors import ParseError
from netpoly.formats.common.network_assembler import parse_floats
from netpoly.formats.common.xml_parser import Element
from netpoly.formats.xdsl.elements import get_id, get_temporal_type, split_field

SUM_TAGS = ("mau", "maux")

_NUMBER = r"(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"
_LINEAR_TERM = re.compile(
    rf"\s*+(?P<sign>[-+]|\A)\s*+(?:(?P<left>{_NUMBER})\s*+\*\s*+)?(?P<name>\w++)\s*+(?:\*\s*+(?P<right>{_NUMBER}))?"
)


def compute_utility_weights(all_nodes: list[Element]) -> dict[str, float]:
    """Return, for each utility, the sum over its paths to a childless node of the product of the weights."""
    nodes = {get_id(node): node for node in all_nodes if node.tag in ("utility", *SUM_TAGS)}
    for node in all_nodes:
        other_node = nodes.get(get_id(node), node)
        if other_node is not node and (node.tag in SUM_TAGS or other_node.tag in SUM_TAGS):
            raise ParseError(f"The node {get_id(node)!r} is repeated.", max(node.line, other_node.line))
    sums = {name: _parse_terms(node, nodes) for name, node in nodes.items() if node.tag in SUM_TAGS}
    operands = {name: [parent for parent, _ in terms] for name, terms in sums.items()}
    weights = dict.fromkeys(nodes, 1.0) | {parent: 0.0 for parents in operands.values() for parent in parents}
    try:
        order = list(TopologicalSorter(operands).static_order())
    except CycleError as error:
        cycle = error.args[1]
        raise ParseError(f"The arcs form a cycle: {' -> '.join(cycle)}.", nodes[cycle[0]].line) from error
    for name in reversed(order):
        for parent, weight in sums.get(name, ()):
            weights[parent] += weights[name] * weight
            if not math.isfinite(weights[parent]):
                raise ParseError(f"The weight of {parent!r} in {name!r} is not finite.", nodes[name].line)
    return weights


def _parse_terms(node: Element, utility_nodes: dict[str, Element]) -> list[tuple[str, float]]:
    """Return the (parent, weight) pairs of the sum `node`. Each parent is in at least one."""
    name, parents = get_id(node), split_field(node, "parents")
    if node.tag == "maux":
        terms = [*_parse_linear_expression(node, parents), *((parent, 0.0) for parent in parents)]
    else:
        weights = parse_floats(split_field(node, "weights"), f"The list of weights of {name!r}", node.line)
        terms = list(zip(parents, weights.tolist(), strict=False))
    for parent in parents:
        if parent not in utility_nodes:
            raise ParseError(
                f"{name!r} is a sum of utilities, but its parent {parent!r} is not one.", node.line
            )
        is_in_plate, is_parent_in_plate = (
            get_temporal_type(item) == "plate" for item in (node, utility_nodes[parent])
        )
        # Only a terminal <mau> is known to sum over all the steps.
        is_total = is_parent_in_plate and (node.tag, get_temporal_type(node)) == ("mau", "terminal")
        if is_in_plate != is_parent_in_plate and not is_total:
            raise ParseError(
                f"{name!r} and its parent {parent!r} must both be in the plate, or both outside it.",
                node.line,
            )
    if node.tag == "mau" and len(weights) != len(parents):
        raise ParseError(f"{name!r} has {len(weights)} weights for {len(parents)} parents.", node.line)
    return terms


def _parse_linear_expression(node: Element, parents: list[str]) -> list[tuple[str, float]]:
    """Match the expression against a pattern for terms such as `- 0.5 * Cost`. It is never evaluated."""
    expression, position = node.get_child("expression").text, 0
    terms: list[tuple[str, float]] = []
    while position < len(expression) or not terms:
        term = _LINEAR_TERM.match(expression, position)
        if term is None or term["name"] not in parents:
            raise ParseError(
                f"{get_id(node)!r} has the utility expression {expression[:80]!r}, which is nonlinear or not "
                "written as a weighted sum of its parents, such as 0.6*A + 0.4*B.",
                node.line,
            )
        terms.append(
            (term["name"], float(term["sign"] + (term["left"] or "1")) * float(term["right"] or "1"))
        )
        position = term.end()
    return terms
