"""Hugin's NET language, which SamIam, GeNIe, UnBBayes and bnlearn also write."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from lark import Token, Tree

from netpoly.formats.common.block_grammar import (
    BlockGrammar,
    parse_family,
    require_balanced_parentheses,
    split_groups,
    split_items,
)
from netpoly.formats.common.errors import ParseError, UnsupportedNodeError
from netpoly.formats.common.model_assembler import Clone, ModelAssembler
from netpoly.formats.common.network_assembler import ParsedNetwork, parse_floats
from netpoly.formats.common.writer_checks import (
    format_rows,
    list_names,
    require_supported_kind,
    require_valid_names,
)
from netpoly.network.definition import Network
from netpoly_runtime.parameters.rows import NORMALISED_TOLERANCE

_GRAMMAR = BlockGrammar(
    "NET",
    r"""
    start: _block* | "class" _CLASS "{" (_block | attribute)* "}"
    _block: net | node | clone | instance | potential
    net: "net" _body
    node: KIND NAME _body
    clone: "temporal" CLONE _body
    instance: "instance" INSTANCE _body
    potential: "potential" HEADER _body
    _body: "{" attribute* "}"
    attribute: KEY VALUE? ";"

    KIND: /(?:(?:discrete|continuous)\s+)*(?:node|decision|utility|function)\b/
    NAME: /[^\s"{}();=|]+/
    CLONE: /[^\s"{}();=|:]++\s*+:\s*+[^\s"{}();=|:]++/
    INSTANCE: /\w[^{}]*+/
    _CLASS: /[^\s"{}();=|]+/
    KEY.2: /[^\s"{}();=|]++\s*+=/
    """,
    comment="%.*+",
)
_UNSUPPORTED_NODE_TYPES = ("function", "continuous")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_WRITABLE_NAME = re.compile(r"[^\r]+")
_AGRUM_STATES = re.compile(r'^(   states = \()([^"\n]*) \);$', re.MULTILINE)


def parse_network(text: str) -> ParsedNetwork:
    if 'software = "aGrUM' in text[:1000]:  # It does not quote states, even intervals such as [0;5[.
        text = _AGRUM_STATES.sub(lambda match: match[1] + _quote_all(match[2].split()) + ");", text)
    blocks, assembler = _GRAMMAR.parse_blocks(text), ModelAssembler()
    for token, *_ in blocks["instance"]:
        raise UnsupportedNodeError(token.partition(":")[0].strip(), "an instance", token.line)
    for block in blocks["node"]:
        _add_variable(assembler, *block)
    clones = [_parse_clone(token) for token, *_ in blocks["clone"]]
    for clone in clones:
        assembler.declare_clone(clone)
    for block in blocks["potential"]:
        _add_table(assembler, *block)
    assembler.link_clones([*clones, *_list_nip_clones(blocks["node"])])
    return assembler.build_network()


def render_network(network: Network) -> str:
    require_supported_kind(network, "NET")
    rule = "a NET node's name is ASCII letters, digits and _, with no digit first"
    require_valid_names(network.variables, _IDENTIFIER, rule)
    require_valid_names(list_names(network), _WRITABLE_NAME, "NET cannot represent a carriage return")
    lines = ["net", "{", "}"]
    for name in network.variables:
        lines += [f"node {name}", "{", f"  states = ( {_quote_all(network.states(name))} );"]
        if (variable := network.variable(name)).cuts:
            # The outer bounds are finite, because pyAgrum cannot parse `-infinity`.
            lower = -sys.float_info.max if variable.minimum is None else variable.minimum
            upper = sys.float_info.max if variable.maximum is None else variable.maximum
            bounds = " ".join(map(repr, (lower, *variable.cuts, upper)))
            lines += ["  subtype = interval;", f"  state_values = ( {bounds} );"]
        lines.append("}")
    for name in network.variables:
        parents = network.parents(name)
        header = f"{name} | {' '.join(parents)}" if parents else name
        lines += [f"potential ( {header} )", "{", f"  data = {_format_table(network, name)};", "}"]
    return "\n".join(lines) + "\n"


def _collect_attributes(body: Sequence[Any], keys: set[str]) -> dict[str, Token]:
    attributes = {}
    for token, *value in (tree.children for tree in body):
        key = token[:-1].rstrip()
        if key in attributes:
            raise ParseError(f"The attribute {key!r} is given twice.", token.line)
        if key in keys and value:
            attributes[key] = value[0]
    return attributes


def _add_variable(assembler: ModelAssembler, node_type: Token, name_token: Token, *body: Tree) -> None:
    name, line = str(name_token), name_token.line
    for keyword in _UNSUPPORTED_NODE_TYPES:
        if keyword in node_type:
            raise UnsupportedNodeError(name, f"a {keyword}", line)
    if "utility" in node_type:
        assembler.declare_utility(name, line)
        return
    attributes = _collect_attributes(body, {"states", "subtype", "state_values"})
    subtype, values = attributes.get("subtype", "").strip(), split_items(attributes.get("state_values", ""))
    states = split_items(attributes.get("states", ""))
    declare_node = assembler.declare_decision if "decision" in node_type else assembler.declare_variable
    declare_node(name, states if any(states) else _derive_states(subtype, values), line)
    if subtype == "interval" and values:
        assembler.set_interval_bounds(name, parse_floats(values, f"state_values of {name!r}", line).tolist())


def _parse_clone(token: Token) -> Clone:
    name, _, original = token.partition(":")
    return Clone(name.strip(), original.strip(), token.line)


def _list_nip_clones(nodes: list[Any]) -> Iterator[Clone]:
    """Yield the nodes with `NIP_next`, the NIP library's name for the variable of which a node is a clone."""
    for _, name_token, *body in nodes:
        if token := _collect_attributes(body, {"NIP_next"}).get("NIP_next"):
            yield Clone(str(name_token), " ".join(split_items(token)), token.line)


def _derive_states(subtype: str, values: list[str]) -> list[str]:
    """Return state names for a typed node whose labels are empty."""
    if subtype == "boolean":
        return ["false", "true"]
    return [f"{lower} - {upper}" for lower, upper in pairwise(values)] if subtype == "interval" else values


def _add_table(assembler: ModelAssembler, header: Token, *body: Tree) -> None:
    name, parents = parse_family(header)
    assembler.set_parents(name, parents, header.line)
    if assembler.is_decision(name):
        return  # Its data is an initial policy.
    attributes = _collect_attributes(body, {"data", "model_data"})
    if "data" in attributes:
        entries = _split_entries(attributes["data"], name, len(assembler.get_states(name)))
        table = assembler.parse_flat_table(name, entries)
        assembler.set_table(name, table if assembler.is_utility(name) else _normalise_counts(table))
    elif "model_data" in attributes:
        raise ParseError(
            f"The table of {name!r} is an expression (model_data), with no data. "
            "Generate the table in Hugin, then save again.",
            header.line,
        )


def _split_entries(data: Token, name: str, state_count: int) -> list[str]:
    require_balanced_parentheses(data)
    groups = split_groups(data)
    for group in groups:
        # Every row is normalised, so the row-sum check cannot detect an entry in the wrong row.
        if len(group) % state_count:
            raise ParseError(
                f"A row of {name!r} has {len(group)} numbers, but needs {state_count}.", data.line
            )
    return [entry for group in groups for entry in group]


def _normalise_counts(rows: np.ndarray) -> np.ndarray:
    """Normalise `rows`, which may be counts in NET. Invalid rows are left for `Network` to reject."""
    with np.errstate(all="ignore"):
        totals = rows.sum(axis=1)
        are_counts = (
            np.isfinite(totals)
            & (totals > 0)
            & (rows >= 0).all(axis=1)
            & (abs(totals - 1) > NORMALISED_TOLERANCE)
        )
    return rows / np.where(are_counts, totals, 1.0)[:, None]


def _quote_all(labels: Sequence[str]) -> str:
    escaped_labels = (
        label.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for label in labels
    )
    return " ".join(f'"{label}"' for label in escaped_labels)


def _format_table(network: Network, name: str) -> str:
    """Return the table of `name`, nested in one level of parentheses per parent."""
    groups = [f"( {row} )" for row in format_rows(network.rows(name))]
    for parent in reversed(network.parents(name)):
        cardinality = len(network.states(parent))
        starts = range(0, len(groups), cardinality)
        groups = ["(" + "\n    ".join(groups[start : start + cardinality]) + ")" for start in starts]
    return groups[0]
