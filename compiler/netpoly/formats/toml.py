"""netpoly's own model file, the only format for all gates and for possibilistic networks."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from netpoly.formats.common.network_assembler import ParsedNetwork
from netpoly.network.document import AnyNetwork, from_document, to_document
from netpoly.network.dynamic import DynamicNetwork, format_previous_name
from netpoly_runtime.errors import ModelError
from netpoly_runtime.parameters.rows import ParentStates


class _FloatLiteral(float):
    """A float whose `str` is its source text, from which weights and thresholds are parsed exactly."""

    __slots__ = ("_source_text",)

    def __init__(self, source_text: str) -> None:
        self._source_text = source_text

    def __str__(self) -> str:
        return self._source_text.replace("_", "")


def parse_network(text: str) -> ParsedNetwork:
    return ParsedNetwork(from_document(parse_document(text)))


def parse_document(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text, parse_float=_FloatLiteral)
    except (ValueError, RecursionError) as error:
        raise ModelError(f"This is not valid TOML: {toml_fault(error, text)}") from error


def toml_fault(error: Exception, text: str) -> str:
    """Return tomllib's `error` for `text`, followed by the offending line and a syntax hint."""
    location = re.search(r"\(at line (\d+), column (\d+)\)$", str(error))
    if location is None:
        return f"{error}."
    line, column = text.split("\n")[int(location[1]) - 1].rstrip(), int(location[2])
    characters = line[max(column - 80, 0) : column + 40]
    excerpt = "".join(character if character.isprintable() else " " for character in characters)
    if re.match("Cannot|Duplicate", str(error)):
        return f"{error}:\n    {excerpt}"
    return (
        f"{error}:\n    {excerpt}\n"
        'Put words, and names with spaces, in "straight quotes". '
        "Write numbers as 0.5 or 50, and dates as 2025-11-03."
    )


def render_network(network: AnyNetwork) -> str:
    """Return TOML with one table row per line, and its parent states in a comment."""
    document = to_document(network)
    states = {name: network.states(name) for name in network.variables}
    if isinstance(network, DynamicNetwork):
        states |= {format_previous_name(name): network.states(name) for name in network.variables}
    lines = [f"{key} = {_format_value(document[key])}" for key in ("format", "kind")]
    for group in ("variables", "utilities"):
        for name, section in document.get(group, {}).items():
            parents = section.get("parents", [])
            axes = {
                "initial": parents,
                "table": [*parents, *map(format_previous_name, section.get("previous", ()))],
            }
            if group == "utilities":  # The last parent is the column.
                axes = {key: names[:-1] for key, names in axes.items()}
            lines += ["", f"[{group}.{_format_key(name)}]", *_format_section(states, section, axes)]
    for section in document.get("potentials", ()):
        lines += ["", "[[potentials]]", *_format_section(states, section, {"table": section["scope"][:-1]})]
    return "\n".join(lines) + "\n"


def _format_section(
    states: ParentStates, section: dict[str, Any], row_variables: Mapping[str, Sequence[str]]
) -> Iterator[str]:
    """`row_variables` has, for the key of each table, the variables that index its rows."""
    for key, value in section.items():
        if key == "links":
            for parent, link in value.items():
                yield from _format_table(states, f"links.{_format_key(parent)}", link, [parent])
        elif isinstance(value, dict):
            for line in _format_section(states, value, {}):
                yield line if line.startswith((" ", "]")) else f"{key}.{line}"
        elif row_variables.get(key):
            yield from _format_table(states, key, value, row_variables[key])
        else:
            yield f"{key} = {_format_value(value)}"


def _format_table(
    states: ParentStates, key: str, rows: list[list[float]], row_variables: Sequence[str]
) -> Iterator[str]:
    axis_labels = [
        [f"{_format_key(name)}={_format_key(state)}" for state in states[name]] for name in row_variables
    ]
    row_texts = [f"{_format_value(row)}," for row in rows]
    width = max(map(len, row_texts))
    yield f"{key} = ["
    for text, labels in zip(row_texts, product(*axis_labels), strict=True):
        yield f"    {text:{width}}  # {', '.join(labels)}"
    yield "]"


def _format_key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _format_value(name)


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_format_value, value))}]"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        # A JSON string is a TOML string, except that TOML also requires DEL to be escaped.
        return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
    return repr(value).removesuffix(".0")
