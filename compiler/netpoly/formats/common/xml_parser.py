"""XML for XMLBIF and XDSL, parsed without entities or namespaces and with each element's line number."""

import re
from dataclasses import dataclass, field
from html import escape
from pyexpat import ErrorString

from defusedxml import DefusedXmlException, ElementTree

from netpoly.formats.common.errors import LimitExceededError, ParseError
from netpoly.formats.common.limits import MAX_DEPTH
from netpoly.formats.common.writer_checks import list_names, require_valid_names
from netpoly.network.document import AnyNetwork

DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>'

# Removed before parsing: the text is already decoded, and old files have an ill-formed declaration.
_ANY_DECLARATION = re.compile(r"\A\s*+<\?xml\s[^>]*+>", re.IGNORECASE)
_WRITABLE_NAME = re.compile("[^\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]+")
_WHITESPACE_ESCAPES = {ord(character): f"&#{ord(character)};" for character in "\t\n\r"}


@dataclass(slots=True)
class Element:
    tag: str
    """In lower case and without its namespace, like the attribute names."""
    attributes: dict[str, str]
    line: int
    children: list["Element"] = field(default_factory=list)
    text_chunks: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.text_chunks).strip()

    def find_children(self, *tags: str) -> list["Element"]:
        return [child for child in self.children if child.tag in tags]

    def get_child(self, tag: str) -> "Element":
        """Return the only child with `tag`."""
        matches = self.find_children(tag)
        if len(matches) != 1:
            raise ParseError(f"<{self.tag}> needs one <{tag}>, but has {len(matches)}.", self.line)
        return matches[0]


def parse_xml(text: str) -> Element:
    """Return the root element."""
    parser = ElementTree.DefusedXMLParser(target=object())  # The handlers below are faster than a target.
    expat = parser.parser
    stack = [Element("", {}, 0)]

    def start_element(tag: str, attributes: dict[str, str]) -> None:
        line = expat.CurrentLineNumber
        if len(stack) > MAX_DEPTH:
            raise LimitExceededError(f"Elements are nested more than {MAX_DEPTH} deep.", line)
        if attributes:
            attributes = {key.lower(): value for key, value in attributes.items()}
        element = Element(tag.rpartition("}")[2].lower(), attributes, line)
        stack[-1].children.append(element)
        stack.append(element)

    def reject_entity(entity: str, _is_parameter: bool) -> None:
        raise ParseError(f"The XML entity &{entity}; is not defined in the file.", expat.CurrentLineNumber)

    expat.SkippedEntityHandler = reject_entity
    expat.ordered_attributes = False
    expat.specified_attributes = True  # A DTD's defaults would be copied into every element.
    expat.StartElementHandler = start_element
    expat.EndElementHandler = lambda _: stack.pop()
    expat.CharacterDataHandler = lambda chunk: stack[-1].text_chunks.append(chunk)
    try:
        parser.feed(_ANY_DECLARATION.sub(lambda match: "\n" * match[0].count("\n"), text))
        parser.close()
    except DefusedXmlException as error:
        message = "XML entities are not read: they can expand without bound."
        raise ParseError(message, expat.CurrentLineNumber) from error
    except ElementTree.ParseError as error:
        cause = ErrorString(error.code)
        if len(stack) > 1 and cause.startswith(("no element", "unclosed")):
            cause = f"the file ends inside <{stack[-1].tag}> from line {stack[-1].line}. It may be truncated."
        raise ParseError(f"This is not valid XML: {cause}", error.position[0]) from error
    return stack[0].children[0]


def require_xml_names(network: AnyNetwork) -> None:
    require_valid_names(list_names(network), _WRITABLE_NAME, "XML cannot represent control characters")


def escape_xml(name: str) -> str:
    """Escape `name` for an element's text or a quoted attribute."""
    return escape(name, quote=False).replace('"', "&quot;").translate(_WHITESPACE_ESCAPES)
