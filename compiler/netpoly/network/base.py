"""`BaseNetwork`: what networks, dynamic networks and influence diagrams have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from netpoly.network.variables import Variable
from netpoly_runtime.errors import EvidenceError, ModelError
from netpoly_runtime.messages import choices

if TYPE_CHECKING:
    import networkx as nx

V = TypeVar("V", bound=Variable)


class BaseNetwork(ABC, Generic[V]):
    """An immutable collection of named variables, compared by content."""

    description: ClassVar[str]
    """The class in words, with its article, for error messages."""

    _advice: ClassVar[str] = ""
    """How to obtain an ordinary network."""

    _kind: str
    _variables: Mapping[str, V]

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self._variables)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash of the content: equal networks have the same one, whatever file they came from."""

    @property
    @abstractmethod
    def arcs(self) -> tuple[tuple[str, str], ...]:
        """The (parent, child) pairs, in the order of the children and then of their parents."""

    def variable(self, name: str) -> V:
        """Return the validated definition; its table is rows × states, or None if it has a gate."""
        if name not in self:
            raise EvidenceError(f"There is no variable {name!r}. {choices(name, self.variables)}")
        return self._variables[name]

    def states(self, name: str) -> tuple[str, ...]:
        return tuple(self.variable(name).states)

    def to_networkx(self) -> "nx.Graph":
        """Return a new DiGraph of `arcs`. The node of each variable has the attribute `states`."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from((name, {"states": self.states(name)}) for name in self)
        graph.add_edges_from(self.arcs)
        return graph

    def do(self, settings: Mapping[str, Any]) -> Any:
        raise build_refusal(self, "An intervention")

    def to_pgmpy(self) -> Any:
        raise build_refusal(self, "to_pgmpy")

    def to_pyagrum(self) -> Any:
        raise build_refusal(self, "to_pyagrum")

    def _repr_svg_(self) -> str | None:
        from netpoly.drawing.networks import draw_for_notebook

        return draw_for_notebook(self)  # type: ignore[arg-type]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BaseNetwork) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.fingerprint)


def build_refusal(network: BaseNetwork[Any], operation: str) -> ModelError:
    """Return the error for an `operation` that only an ordinary network supports."""
    return ModelError(f"{operation} needs an ordinary network, not {network.description}. {network._advice}")
