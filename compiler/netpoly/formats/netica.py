"""Netica's DNE (DNET-1), the text form of its networks."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from lark import Token, Tree

from netpoly.formats.common.block_grammar import (
    C_COMMENT,
    BlockGrammar,
    require_balanced_parentheses,
    split_groups,
    split_items,
    split_words,
)
from netpoly.formats.common.errors import LimitExceededError, LineNumber, ParseError, UnsupportedNodeError
from netpoly.formats.common.limits import MAX_STATES
from netpoly.formats.common.model_assembler import ModelAssembler
from netpoly.formats.common.network_assembler import NetworkAssembler, ParsedNetwork, parse_floats
from netpoly_runtime.messages import join_truncated, warn_at_caller

_GRAMMAR = BlockGrammar(
    "DNE",
    r"""
    start: (block | field)+
    block: HEAD body ";"?
    field: KEY (VALUE | body)* ";"
    body: "{" (block | field)* "}"

    HEAD: /\w[^;"{}=]*+/
    KEY.2: /\w++\s*+=/
    """,
    comment=C_COMMENT,
)
_MODEL_FIELDS = {
    *("kind", "discrete", "chance", "states", "statetitles", "numstates", "levels"),
    *("parents", "delays", "persist", "value", "probs", "functable", "equation"),
}
FORBIDDEN_UTILITY = -1e100
"""The utility of an `@imposs` entry. It outweighs any real one, and adds exactly 0 where it cannot occur."""
_CONSTANT_KINDS = ("CONSTANT", "ASSUME")
Fields = dict[str, Token]
Node = tuple[str, Fields, LineNumber]


def parse_network(text: str) -> ParsedNetwork:
    nodes, constants, assembler = [], {}, ModelAssembler()
    for name, fields, line in _collect_nodes(_list_statements(_GRAMMAR.parse_tree(text))):
        if _get_keyword(fields, "kind") in _CONSTANT_KINDS:
            constants[name] = fields.get("value", name)
        else:
            nodes.append((name, fields, line))
    lags = {name: _parse_lags(name, fields, constants) for name, fields, _ in nodes}
    for node in nodes:
        _declare_node(assembler, *node)
    for name, fields, line in nodes:
        _add_definition(assembler, name, fields, lags[name], line)
    assembler.infer_repeated_nodes(
        name for name, fields, _ in nodes if split_items(fields.get("persist", ""))
    )
    parsed = assembler.build_network()
    chance_nodes = {
        name: fields for name, fields, _ in nodes if _get_keyword(fields, "kind") in ("", "NATURE")
    }
    _warn_about_uniform_tables(
        "Root nodes without a table are uniform, as in Netica",
        [name for name, fields in chance_nodes.items() if not {"probs", "functable"} & fields.keys()],
    )
    _warn_about_uniform_tables(
        "A DNE file has no tables for step 0, so nodes with delayed parents are uniform in that step",
        [name for name in chance_nodes if any(lags[name])],
    )
    return parsed


def _warn_about_uniform_tables(message: str, names: list[str]) -> None:
    if names:
        warn_at_caller(f"{message}: {join_truncated(list(map(repr, names)))}.", UserWarning)


def _list_statements(tree: Tree) -> list[Any]:
    """Return the top-level statements, which may define templates, then those of the only network."""
    statements: list[Any] = tree.children
    blocks = [statement for statement in statements if statement.data == "block"]
    networks = [block for block in blocks if split_words(block.children[0])[0] == "bnet"]
    if len(networks) != 1:
        raise ParseError(
            f"The file has {len(networks)} networks (bnet blocks), but netpoly reads exactly one."
        )
    return statements + networks[0].children[1].children


def _collect_nodes(statements: list[Any]) -> Iterator[Node]:
    """Yield each node's name, fields (including inherited ones) and line number."""
    templates: dict[str, Fields] = {}
    for statement in statements:
        head, body = statement.children[0], statement.children[-1]
        match split_words(head):
            case ["define", "node", name, *bases] if statement.data == "block":
                templates[name] = _merge_templates(bases, templates, head.line) | _collect_fields(body)
            case ["node", name, *bases] if statement.data == "block":
                yield name, _merge_templates(bases, templates, head.line) | _collect_fields(body), head.line
            case _ if isinstance(body, Tree) and _contains_node_keyword(statement):
                # Unknown statements are skipped, but skipping this one would drop a node.
                raise ParseError(
                    "A node is part of the preceding statement. A ';' may be missing.", head.line
                )


def _contains_node_keyword(statement: Tree) -> bool:
    return any(isinstance(child, Token) and "node" in split_items(child) for child in statement.children)


def _merge_templates(bases: list[str], templates: dict[str, Fields], line: LineNumber) -> Fields:
    fields: Fields = {}
    for base in bases:
        if base not in templates:
            raise ParseError(f"The template {base!r} is not defined before this line.", line)
        fields |= templates[base]
    return fields


def _collect_fields(body: Any) -> Fields:
    fields = {}
    for key, *value in (field.children for field in body.children if field.data == "field"):
        name = key[:-1].rstrip()
        if name in fields:
            raise ParseError(f"The field {name!r} is given twice.", key.line)
        if name in _MODEL_FIELDS and value:
            if len(value) > 1 or not isinstance(value[0], Token):
                raise ParseError(f"The field {name!r} must be a word or a list, not a block.", key.line)
            fields[name] = value[0]
    return fields


def _get_keyword(fields: Fields, key: str) -> str:
    return fields.get(key, "").strip().upper()


def _is_continuous(fields: Fields) -> bool:
    return _get_keyword(fields, "discrete") == "FALSE"


def _parse_levels(name: str, fields: Fields) -> np.ndarray:
    return parse_floats(split_items(fields["levels"]), f"The levels field of {name!r}", fields["levels"].line)


def _derive_states(name: str, fields: Fields, line: LineNumber) -> list[str]:
    """Return the state names or, if there are none, the labels that Netica displays."""
    level_labels = split_items(fields.get("levels", ""))
    if _is_continuous(fields):
        if not level_labels:
            raise UnsupportedNodeError(name, "a continuous (it has no levels)", line)
        level_labels = [f"{lower} to {upper}" for lower, upper in pairwise(level_labels)]
    if states := split_items(fields.get("states", "")):
        return states
    for labels in (split_items(fields.get("statetitles", "")), level_labels):
        if labels and all(labels) and len(set(labels)) == len(labels):
            return labels
    count_text = _get_keyword(fields, "numstates") or str(len(level_labels))
    state_count = parse_floats([count_text], f"The numstates field of {name!r}", line)[0]
    if not 0 <= state_count <= MAX_STATES:
        raise LimitExceededError(f"{name!r} must have from 1 to {MAX_STATES:,} states.", line)
    return [str(index) for index in range(int(state_count))]


def _declare_node(assembler: ModelAssembler, name: str, fields: Fields, line: LineNumber) -> None:
    node_type = _get_keyword(fields, "kind")
    if node_type == "UTILITY":
        assembler.declare_utility(name, line)
        return
    if node_type not in ("", "NATURE", "DECISION"):
        raise UnsupportedNodeError(name, f"a {node_type.lower()}", line)
    declare_node = assembler.declare_decision if node_type == "DECISION" else assembler.declare_variable
    declare_node(name, _derive_states(name, fields, line), line, _get_keyword(fields, "numstates") or None)
    if _is_continuous(fields):
        assembler.set_interval_bounds(name, _parse_levels(name, fields).tolist())


def _parse_lags(name: str, fields: Fields, constants: Mapping[str, str]) -> list[int]:
    """Return the delay of each parent, 0 or 1. Raises ParseError if the node needs another time step."""

    def parse_durations(key: str, supported_values: tuple[int, ...]) -> list[int]:
        if key not in fields:
            return []
        texts, line = [constants.get(item, item) for item in split_items(fields[key])], fields[key].line
        values = parse_floats(texts, f"The {key} field of {name!r}", line).tolist()
        for value in values:
            if value not in supported_values:
                rule = "netpoly supports only delays of 0 or 1, and nodes that change in every step"
                raise ParseError(f"The {key} field of {name!r} has the lag {value:g}, but {rule}.", line)
        return list(map(int, values))

    lags, parent_count = parse_durations("delays", (0, 1)), len(split_items(fields.get("parents", "")))
    parse_durations("persist", (1,))
    if any(lags) and len(lags) != parent_count:
        raise ParseError(
            f"{name!r} has {len(lags)} delays for {parent_count} parents.", fields["delays"].line
        )
    return lags


def _add_definition(
    assembler: ModelAssembler, name: str, fields: Fields, lags: list[int], line: LineNumber
) -> None:
    probs, functable = fields.get("probs"), fields.get("functable")
    if functable is not None and (_get_keyword(fields, "chance") == "DETERMIN" or assembler.is_utility(name)):
        probs = None
    table_token, parents = probs or functable, split_items(fields.get("parents", ""))
    key, table_line = name, table_token.line if table_token else line
    if any(lags):
        assembler.set_parents(
            name, [parent for parent, lag in zip(parents, lags, strict=True) if not lag], line
        )
        if not assembler.is_decision(name) and not assembler.is_utility(name):
            assembler.set_uniform_table(name)
        key = assembler.start_transition(name, list(zip(parents, lags, strict=True)), table_line)
    else:
        assembler.set_parents(name, parents, table_line)
    if assembler.is_decision(name):
        return  # Its functable is a saved policy.
    if table_token is None:
        if parents or any(split_items(fields.get("equation", ""))) or assembler.is_utility(name):
            message = (
                f"{name!r} has no table. In Netica, enter one or convert the node's equation to a table."
            )
            raise ParseError(message, line)
        assembler.set_uniform_table(name)
        return
    require_balanced_parentheses(table_token)
    if assembler.is_utility(name):
        if probs:
            raise ParseError(f"The utility {name!r} has probs, but needs a functable.", table_line)
        table = assembler.parse_flat_table(
            key, split_words(table_token.replace("@imposs", repr(FORBIDDEN_UTILITY)))
        )
    elif probs:
        table = _parse_probabilities(assembler, key, probs)
    else:
        table = assembler.parse_function_table(
            key, _resolve_results(name, assembler.get_states(name), fields)
        )
    assembler.set_table(key, table)


def _parse_probabilities(assembler: NetworkAssembler, name: str, probs: Token) -> np.ndarray:
    entries = split_words(probs.replace("@imposs", "0"))
    row_count, state_count = assembler.get_table_shape(name)
    if len(entries) != row_count * (state_count - 1) or "@imposs" in probs:
        return assembler.parse_flat_table(name, entries)
    # Old files omit the last entry of each row, unless the table consists of too few complete rows.
    values = parse_floats(entries, f"The table of {name!r}", probs.line).clip(-2, 2)
    has_full_groups = all(len(group) in (0, state_count) for group in split_groups(probs))
    if has_full_groups and np.allclose(values.reshape(-1, state_count).sum(axis=1), 1, atol=1e-3):
        return assembler.parse_flat_table(name, entries)
    values = values.reshape(row_count, state_count - 1)
    return np.column_stack([values, np.maximum(1 - values.sum(axis=1), 0)])  # Rounding can exceed 1.


def _resolve_results(name: str, states: Sequence[str], fields: Fields) -> list[str | None]:
    """Return the state for each `functable` entry: a state name, an index (`#2`) or a value in `levels`."""
    results = split_items(fields["functable"])
    state_by_result: dict[str, str | None] = {"@imposs": None}
    state_by_result |= {f"#{index}": state for index, state in enumerate(states)}
    if "levels" not in fields:
        state_by_result |= {str(index): state for index, state in enumerate(states)}
    state_by_result |= {state: state for state in states}
    if "levels" in fields:
        levels, value_texts = _parse_levels(name, fields), sorted(set(results) - set(state_by_result))
        values = parse_floats(value_texts, f"The function of {name!r}", fields["functable"].line)
        for text, value in zip(value_texts, values, strict=True):
            indices = _find_bins(value, levels) if _is_continuous(fields) else np.flatnonzero(levels == value)
            if indices.size and indices[0] < len(states):
                state_by_result[text] = states[indices[0]]
    return [state_by_result.get(result, result) for result in results]


def _find_bins(value: float, levels: np.ndarray) -> np.ndarray:
    """Return the indices of the bins that contain `value`: point bins, then half-open, then closed ones."""
    lower, upper = np.minimum(levels[:-1], levels[1:]), np.maximum(levels[:-1], levels[1:])
    masks = [(lower == value) & (upper == value), (lower <= value) & (value < upper), upper == value]
    return np.concatenate([np.flatnonzero(mask) for mask in masks])
