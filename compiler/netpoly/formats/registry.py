"""Selection of a format from a file's content or suffix, or from an object's class.

A format's module has `parse_network(text) -> ParsedNetwork` and, if the format is writable,
`render_network(network) -> str`. Modules are imported on first use, because building a grammar is slow.
"""

import re
from pathlib import Path
from types import ModuleType

from netpoly.formats.common.network_assembler import ParsedNetwork
from netpoly.formats.common.text_file import decode_model_text, read_bytes, write_text
from netpoly.formats.pgmpy_adapter import from_pgmpy
from netpoly.formats.pyagrum_adapter import from_pyagrum
from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.document import AnyNetwork
from netpoly.network.dynamic import DynamicNetwork
from netpoly.utils.text_encoding import detect_encoding
from netpoly_runtime.errors import ModelError

_WRITABLE_FORMATS = {
    ".toml": "toml",
    ".bif": "bif",
    ".xml": "xmlbif",
    ".xmlbif": "xmlbif",
    ".bifxml": "xmlbif",
    ".net": "hugin",
    ".xdsl": "xdsl",
    ".uai": "uai",
}
_SUFFIXES_BY_CLASS = {DynamicNetwork: (".toml", ".xdsl"), InfluenceDiagram: (".toml", ".xdsl", ".bifxml")}
"""The writable formats of the classes that not every format has."""
_READABLE_FORMATS = _WRITABLE_FORMATS | {".dsc": "dsc", ".dne": "netica", ".dnet": "netica"}

_UNSUPPORTED_FORMATS = {
    ".neta": "Netica's binary .neta format. Open it in Netica, and save it as .dne",
    ".hkb": "Hugin's binary .hkb format. Open it in Hugin, and save it as .net",
    ".dsl": "the DSL format. Save it as .xdsl from GeNIe, or as .bifxml from pyAgrum",
    ".pkl": "a pickle, which can run code. Load it with its library, and pass the object to netpoly.read",
    **dict.fromkeys((".o3prm", ".jgum", ".bgum"), "one of pyAgrum's own formats. Save it as .bifxml"),
    **dict.fromkeys((".xbn", ".pomdpx"), "the XBN or PomdpX format. Save it as XMLBIF"),
}
_BINARY_FORMAT = "binary files. Save a Netica .neta file as .dne, or a Hugin .hkb file as .net"

# The first tokens of each format, supported or not, after any comments and XML prologue.
_SIGNATURE = re.compile(
    r"""(?: \s++ | (?://|[%\#]).*+ | /\*(?s:.*?)\*/ | <!--(?s:.*?)--> | <(?!!--)[?!][^<>]*+>? | \]\s*+> )*+
    (?: (?P<xdsl>   <smile\b )
      | (?P<xmlbif> <(?:\w+:)?(?i:BIF)\b )
      | (?P<xbn>    <(?:ANALYSISNOTEBOOK|pomdpx)\b )
      | (?P<dsc>    belief\s+network\b )
      | (?P<bif>    (?:network|variable)\b )
      | (?P<netica> bnet\b )
      | (?P<dsl>    net[ \t]++\w++\s*+\{ )
      | (?P<o3prm>  class\s++\w++\s*+\{\s*+(?:int|real|labels)\s*+\( )
      | (?P<hugin>  (?:net|class)\b )
      | (?P<uai>    (?i:BAYES|MARKOV)\b )
      | (?P<toml>   (?:format|kind)\s*= | \[variables\b ) )""",
    re.VERBOSE,
)
_BINARY_PREFIX = re.compile(rb"(?!\xff\xfe|\xfe\xff|\0\0\xfe\xff)[^\0]{0,31}\0")


def parse_file(path: Path) -> ParsedNetwork:
    """Parse `path` in the format that its content shows. The suffix is only a fallback."""
    data, suffix = read_bytes(path), _get_suffix(path)
    may_be_unsupported = suffix in _UNSUPPORTED_FORMATS or _BINARY_PREFIX.match(data)
    if may_be_unsupported and not _SIGNATURE.match(data.decode("ascii", "ignore")):
        raise _build_unsupported_error(suffix)
    text = decode_model_text(data)
    format_name = _detect_format(text, suffix)
    if format_name == "toml" and not text.isascii() and not detect_encoding(data).startswith("utf"):
        raise ModelError("A TOML file must be Unicode text. Save it as UTF-8.")
    return _import_format(format_name).parse_network(text)


def write_file(network: AnyNetwork, path: Path) -> None:
    """Write `network` in the format that the suffix of `path` names."""
    format_name = get_writable_format(path)
    for network_class, suffixes in _SUFFIXES_BY_CLASS.items():
        if isinstance(network, network_class) and format_name not in map(_WRITABLE_FORMATS.get, suffixes):
            raise ModelError(
                f"netpoly does not write {network.description} as {_get_suffix(path)}. "
                f"Save it as {' or '.join(suffixes)}."
            )
    write_text(path, _import_format(format_name).render_network(network))


def get_writable_format(path: Path) -> str:
    if (format_name := _WRITABLE_FORMATS.get(_get_suffix(path))) is None:
        raise ModelError(
            f"The suffix must name a format that netpoly writes: {', '.join(_WRITABLE_FORMATS)}."
        )
    return format_name


def convert_object(source: object) -> ParsedNetwork:
    """Convert a model of pgmpy or pyAgrum. Classes are matched by name, so neither library is imported."""
    for library, convert_model in (("pgmpy", from_pgmpy), ("pyagrum", from_pyagrum)):
        bases = [
            base for base in type(source).__mro__ if base.__module__.partition(".")[0].lower() == library
        ]
        if result := convert_model(source, {base.__name__ for base in bases}):
            return result
    raise ModelError(
        f"A {type(source).__name__} is not a model that netpoly reads. Give the path of a model file, "
        "a Network, a static, discrete Bayesian or Markov network of pgmpy or pyAgrum, "
        "or pyAgrum's InfluenceDiagram or KTBN."
    )


def _get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _detect_format(text: str, suffix: str) -> str:
    if not text or text.isspace():
        raise ModelError("The file is empty.")
    signature = _SIGNATURE.match(text)
    format_name = signature.lastgroup if signature else _READABLE_FORMATS.get(suffix)
    if format_name is None:
        raise ModelError(
            "This is not a model file that netpoly reads: "
            "TOML, BIF, XMLBIF, Hugin NET, GeNIe XDSL, UAI, DSC or Netica DNE."
        )
    if f".{format_name}" in _UNSUPPORTED_FORMATS:
        raise _build_unsupported_error(f".{format_name}")
    return format_name


def _build_unsupported_error(suffix: str) -> ModelError:
    return ModelError(f"netpoly does not read {_UNSUPPORTED_FORMATS.get(suffix, _BINARY_FORMAT)}.")


def _import_format(format_name: str) -> ModuleType:
    module: ModuleType
    match format_name:
        case "bif":
            import netpoly.formats.bif as module
        case "dsc":
            import netpoly.formats.dsc as module
        case "hugin":
            import netpoly.formats.hugin as module
        case "netica":
            import netpoly.formats.netica as module
        case "toml":
            import netpoly.formats.toml as module
        case "uai":
            import netpoly.formats.uai as module
        case "xdsl":
            import netpoly.formats.xdsl as module
        case "xmlbif":
            import netpoly.formats.xmlbif as module
    return module
