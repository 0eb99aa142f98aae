"""Access to the parts that all XDSL nodes have."""

from netpoly.formats.common.errors import ParseError
from netpoly.formats.common.xml_parser import Element

ORDER_PROPERTY = "netpoly_order"
"""A network property that stores the variable order, if it is not the topological order that XDSL needs."""


def get_id(element: Element) -> str:
    if not element.attributes.get("id"):
        raise ParseError(f"This <{element.tag}> has no id. Give it an identifier in GeNIe.", element.line)
    return element.attributes["id"]


def split_field(node: Element, tag: str) -> list[str]:
    return node.get_child(tag).text.split() if node.find_children(tag) else []


def get_temporal_type(node: Element) -> str:
    """Return "plate", "anchor", "terminal", or "" for a static node."""
    temporal_type = node.attributes.get("dynamic", "")
    if temporal_type not in ("", "plate", "anchor", "terminal"):
        message = f"{get_id(node)!r} has dynamic={temporal_type!r}, which is not plate, anchor or terminal."
        raise ParseError(message, node.line)
    return temporal_type
