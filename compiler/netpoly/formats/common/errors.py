"""Errors that carry the line number of a model file."""

from netpoly_runtime.errors import ModelError, TooLarge

LineNumber = int | None


class ParseError(ModelError):
    """Invalid content at `line` of a model file."""

    def __init__(self, message: str, line: LineNumber = None) -> None:
        super().__init__(message)
        self.line = line


class UnsupportedNodeError(ParseError):
    """A node of a type that netpoly lacks. `node_type` includes its article: "a continuous"."""

    def __init__(self, name: str, node_type: str, line: LineNumber) -> None:
        supported_types = "discrete chance nodes, decisions and utility tables"
        super().__init__(f"{name!r} is {node_type} node. netpoly supports only {supported_types}.", line)


class LimitExceededError(TooLarge):
    """The content at `line` of a model file exceeds a constant in `limits`."""

    def __init__(self, message: str, line: LineNumber = None) -> None:
        super().__init__(message)
        self.line = line
