"""`read` and `write`: a `Network` from any supported source, and to any writable format."""

import os
import warnings
from pathlib import Path

from netpoly.formats.common.errors import ParseError
from netpoly.formats.common.network_assembler import ParsedNetwork
from netpoly.formats.common.text_file import add_error_location
from netpoly.formats.registry import convert_object, parse_file, write_file
from netpoly.network.definition import InvalidVariable, Network
from netpoly.network.document import AnyNetwork, require_plain_network
from netpoly.utils.gc_pause import pause_gc
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import warn_at_caller

__all__ = ["read", "write"]


def read(source: object) -> AnyNetwork:
    """Return the network in a model file or generated module (str or Path), or in a pgmpy or pyAgrum model.

    Raises FileError if the file is unreadable, ModelError if it is invalid, and TooLarge past a size limit.
    """
    if isinstance(source, AnyNetwork):
        return source
    if not isinstance(source, str | os.PathLike):
        return _validate_zero_rows(convert_object(source))
    path = Path(source)
    if path.suffix.lower() == ".py":
        from netpoly.driver.module_files import read_module_network

        return read_module_network(path)
    with add_error_location(path), pause_gc():
        return _validate_zero_rows(parse_file(path))


def read_plain_network(source: object, operation: str) -> Network:
    """Like `read`, but refuse dynamic networks and influence diagrams. `operation` starts the message."""
    return require_plain_network(read(source), operation)


def read_with_warnings(source: object) -> tuple[AnyNetwork, bool]:
    """Like `read`, and also return whether it warned. A cache must not skip a reading that warns."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        network = read(source)
    for warning in caught:
        warn_at_caller(str(warning.message), warning.category)
    return network, bool(caught)


def write(net: AnyNetwork, path: str | os.PathLike[str]) -> None:
    """Write `net` atomically in the format that the suffix of `path` names; a further `.gz` compresses it.

    Raises ModelError if the format cannot represent `net`, and FileError if `path` is not writable.
    """
    with add_error_location(Path(path)):
        if not isinstance(net, AnyNetwork):
            raise ModelError(f"Only a Network can be written, not a {type(net).__name__}.")
        write_file(net, Path(path))


def _validate_zero_rows(parsed: ParsedNetwork) -> AnyNetwork:
    if parsed.zero_rows or parsed.initial_zero_rows:
        from netpoly.reference.zero_rows import validate_zero_rows  # Imports the planner.

        try:
            return validate_zero_rows(parsed.network, parsed.zero_rows, parsed.initial_zero_rows)
        except InvalidVariable as error:
            raise ParseError(str(error), parsed.table_lines.get(error.variable)) from error
    return parsed.network
