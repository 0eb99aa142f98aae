"""`Program`: a compiled polynomial as plain data, and `ProgramKey`, which names an auxiliary one."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, NamedTuple

from netpoly_runtime.ir.contraction_table import ContractionTable
from netpoly_runtime.ir.lookup_table import LookupTable
from netpoly_runtime.ir.term_table import TermTable
from netpoly_runtime.schema import Schema
from netpoly_runtime.semiring import Semiring

Form = Literal["formulas", "table", "sliced"]
Table = TermTable | ContractionTable

DEFAULT_MAX_MEMORY = 8 * 2**30

MAX_ENUMERATED_STATES = 4096
"""Up to this many joint states, `map` and `joint` may enumerate them."""


class ProgramSignature(NamedTuple):
    """The inputs are the indicators, the parameters and the looked-up entries.

    The outputs are normalised in groups.
    """

    indicator_count: int
    parameter_count: int
    group_sizes: tuple[int, ...]
    lookup_input_count: int = 0

    @property
    def input_count(self) -> int:
        return self.indicator_count + self.parameter_count + self.lookup_input_count


@dataclass(frozen=True, eq=False)
class Program:
    """At least one of `terms` and `contractions` is present. Both compute the same outputs."""

    semiring: Semiring
    signature: ProgramSignature
    terms: TermTable | None = None
    contractions: ContractionTable | None = None
    is_unrolled: bool = False
    """Whether `terms` reuses no slot, and is to become straight-line code."""
    log_partition: float = 0.0
    """ln Z for a Markov network, and otherwise 0."""
    lookups: LookupTable | None = None
    """Present if the program is conditioned on observed variables."""
    cutset: tuple[int, ...] = ()
    """Variables that the program is conditioned on to save memory. Its caller sums over their states."""
    max_memory: int | None = None
    """The bytes that the workspaces of all threads may take together."""

    @property
    def form(self) -> str:
        term_forms = ["formulas" if self.is_unrolled else "table"] if self.terms else []
        return " + ".join(term_forms + ["sliced"] * bool(self.contractions))

    @property
    def tables(self) -> list[Table]:
        return [table for table in (self.terms, self.contractions) if table]


class ProgramKind(StrEnum):
    POSTERIORS = "posteriors"
    """Marginals, with the targets, the inputs and the key's variables all serving as both."""
    DERIVATIVES = "derivatives"
    """The derivatives by the indicators of the targets and inputs."""
    GRADIENT = "gradient"
    """The derivatives by the parameters."""
    CONDITIONED = "conditioned"
    """The marginals of the key's variables, for the evidence pattern of its `inputs` and `observed`."""
    TABLES = "tables"
    """The marginals of the model's targets, for a key with `parameters`."""
    JOINT = "joint"
    MAP = "map"
    MPE = "mpe"
    SAMPLE = "sample"

    @property
    def has_traceback(self) -> bool:
        return self in (ProgramKind.MAP, ProgramKind.MPE, ProgramKind.SAMPLE)


class ProgramKey(NamedTuple):
    kind: ProgramKind
    variables: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()
    observed: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    """The variables whose tables, links and leaks are inputs. In an embedded program, all or none."""

    def derive_schema(self, schema: Schema) -> Schema:
        """Return the targets and inputs of this program, for a model with `schema`."""
        in_use = {*schema.targets, *schema.inputs, *self.variables}
        extended = [name for name in schema.variables if name in in_use]
        match self.kind:
            case ProgramKind.POSTERIORS:
                return schema.derive(extended, extended)
            case ProgramKind.DERIVATIVES:
                return schema.derive(extended, schema.inputs)
            case ProgramKind.CONDITIONED:
                return schema.derive(self.variables, self.inputs, self.observed)
        return schema.derive(schema.targets, schema.inputs) if schema.observed else schema

    def describes(self, schema: Schema) -> bool:
        """Whether this CONDITIONED key has the targets and the evidence pattern of `schema`."""
        return (self.variables, {*self.inputs}, {*self.observed}) == (
            schema.targets,
            {*schema.inputs},
            {*schema.observed},
        )
