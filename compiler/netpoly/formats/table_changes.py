"""A file of changed tables: sections of a model file, with only the keys `table`, `links` and `leak`."""

from pathlib import Path
from typing import Any

from netpoly.formats.common.text_file import add_error_location, decode_model_text, read_bytes
from netpoly.formats.toml import parse_document
from netpoly_runtime.errors import ModelError


def read_table_changes(path: Path) -> dict[str, Any]:
    """Return the argument of `replace_tables`."""
    with add_error_location(path):
        document = parse_document(decode_model_text(read_bytes(path)))
        sections = document.pop("variables", None)
        if document or not isinstance(sections, dict):
            raise ModelError("A file of tables contains only sections headed [variables.NAME].")
        for name, section in sections.items():
            keys = section.keys() if isinstance(section, dict) else {""}
            if keys != {"table"} and not keys <= {"links", "leak"}:
                raise ModelError(f"[variables.{name}] takes either 'table', or 'links' and 'leak'.")
    return {name: section.get("table", section) for name, section in sections.items()}
