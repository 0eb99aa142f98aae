"""`compare_structures`: the differences between two graphs' equivalence classes."""

from dataclasses import dataclass
from typing import Any

from netpoly.learning.given_structure import GivenStructure, read_structure
from netpoly.learning.options import Arc
from netpoly.learning.structure.equivalence import find_compelled_parents
from netpoly_runtime.errors import ModelError
from netpoly_runtime.messages import join_truncated


@dataclass(frozen=True)
class StructureComparison:
    """The pairs of variables on which two CPDAGs differ, as (parent, child)."""

    extra_arcs: tuple[Arc, ...]
    """Arcs of the network between variables that are not adjacent in the reference."""
    missing_arcs: tuple[Arc, ...]
    """Arcs of the reference between variables that are not adjacent in the network."""
    misdirected_arcs: tuple[Arc, ...]
    """Arcs of the network that have opposite directions in the CPDAGs, or a direction in only one."""

    @property
    def hamming_distance(self) -> int:
        return len(self.extra_arcs) + len(self.missing_arcs) + len(self.misdirected_arcs)

    def __str__(self) -> str:
        lines = [f"Structural Hamming distance: {self.hamming_distance}"]
        arcs_by_label = {
            "extra": self.extra_arcs,
            "missing": self.missing_arcs,
            "misdirected": self.misdirected_arcs,
        }
        for label, arcs in arcs_by_label.items():
            lines += [f"{label:11}  {parent} -> {child}" for parent, child in arcs]
        return "\n".join(lines)


def compare_structures(net: Any, reference: Any) -> StructureComparison:
    """Compare the CPDAGs of two networks or graphs, so that Markov-equivalent ones have the distance 0."""
    structures = read_structure(net), read_structure(reference)
    for structure, other in (structures, structures[::-1]):
        # A list of arcs omits the variables without any, so only a network can lack a variable.
        absent_names = [repr(name) for name in other.parents if name not in structure.parents]
        if absent_names and structure.network is not None:
            raise ModelError(f"Only one of the two structures has {join_truncated(absent_names)}.")
    actual, expected = map(_label_arcs, structures)
    extra_arcs, missing_arcs = (
        tuple(arc for arc in arcs if arc not in other_arcs and arc[::-1] not in other_arcs)
        for arcs, other_arcs in ((actual, expected), (expected, actual))
    )
    misdirected_arcs = tuple(
        arc
        for arc, is_compelled in actual.items()
        if expected.get(arc, is_compelled) != is_compelled
        or (arc[::-1] in expected and (is_compelled or expected[arc[::-1]]))
    )
    return StructureComparison(extra_arcs, missing_arcs, misdirected_arcs)


def _label_arcs(structure: GivenStructure) -> dict[Arc, bool]:
    """Return whether each arc is directed in the CPDAG."""
    compelled = find_compelled_parents(structure.parents)
    return {
        (parent, child): parent in compelled[child]
        for child, parents in structure.parents.items()
        for parent in parents
    }
