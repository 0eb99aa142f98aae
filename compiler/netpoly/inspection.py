"""Each stage of the pipeline as lines of text or as a drawing, in the network's own names."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any

from netpoly.drawing import draw_circuit, draw_junction_tree, network_svg
from netpoly.drawing.networks import require_drawable
from netpoly.drawing.svg import MAX_BOXES, MAX_EDGES
from netpoly.driver.cached_compile import compile
from netpoly.network.definition import Network, build_factor_graph, build_schema, count_gate_parameters
from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.document import AnyNetwork
from netpoly.network.dynamic import DynamicNetwork, format_previous_name
from netpoly.pipeline.codegen.formula_printer import print_formulas
from netpoly.pipeline.compiler import compile_problem
from netpoly.pipeline.form_selection import MAX_FORMULA_TERMS
from netpoly.pipeline.lowering.sparse_tensor import BudgetExceeded
from netpoly.pipeline.lowering.to_circuit import lower_to_circuit
from netpoly.pipeline.planning.plan import Plan
from netpoly.pipeline.planning.search import find_plan
from netpoly.pipeline.printing.equation_printer import format_equation, format_latex_equation, quote_name
from netpoly.pipeline.problem.builders import build_posterior_problem
from netpoly.pipeline.symbolic.equations import Equation, EquationSystem, differentiate, factorise
from netpoly_runtime.backends.cpu.executable import estimate_memory
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.ir.circuit import Circuit
from netpoly_runtime.schema import Names


class StageInspector:
    def __init__(
        self,
        network: Network,
        targets: Names | None,
        inputs: Names | None,
        latex: bool,
        symbolic: bool = False,
    ) -> None:
        self._network, self._latex, self._symbolic = network, latex, symbolic
        self.schema = build_schema(network, targets, inputs)
        self._problem = build_posterior_problem(build_factor_graph(network), self.schema)

    @cached_property
    def _plan(self) -> Plan:
        return find_plan(self._problem)

    def format_summary(self) -> Iterator[str]:
        """No machine code is made, and nothing is written."""
        schema = self.schema
        yield f"kind       {schema.kind} ({schema.semiring.name})"
        yield (
            f"variables  {len(schema.variables):,}, with {schema.indicator_count:,} states; "
            f"{len(schema.targets):,} targets, {len(schema.inputs):,} inputs"
        )
        compilation = compile_problem(self._problem)
        largest = max(self._problem.count_states(clique.scope) for clique in compilation.plan.cliques)
        yield (
            f"treewidth  {compilation.plan.treewidth}; {len(compilation.plan.cliques):,} cliques, "
            f"the largest of {largest:,} entries"
        )
        pruned = (
            f"; {len(compilation.circuit.left):,} in both passes after pruning and sharing"
            if compilation.circuit
            else ""
        )
        yield f"terms      {compilation.plan.cost.term_count:,} in the forward pass{pruned}"
        program = compilation.program
        byte_count = estimate_memory(program, len(schema.variables))
        yield f"memory     at most {_format_bytes(byte_count)} with one thread"
        yield f"form       {program.form}"
        yield from _format_gates(self._network)

    def format_network(self) -> Iterator[str]:
        yield from (_format_node(self._network, name) for name in self._network.variables)
        for potential in self._network.potentials:
            yield f"potential over {_join_names(potential.scope)}"

    def format_tree(self) -> Iterator[str]:
        for number, clique in enumerate(self._plan.cliques):
            names = _join_names(self._problem.names[variable] for variable in clique.scope)
            parent = "the root" if clique.parent is None else f"under clique {clique.parent}"
            size = self._problem.count_states(clique.scope)
            yield f"clique {number} {{{names}}}: {size:,} entries, {parent}"

    def format_polynomial(self) -> Iterator[str]:
        from netpoly.pipeline.printing.polynomial_expression import build_polynomial, format_latex_polynomial

        expression = build_polynomial(self._network, symbolic_parameters=self._symbolic)
        yield format_latex_polynomial(expression) if self._latex else str(expression)

    def format_factorisation(self) -> Iterator[str]:
        system = factorise(self._plan)
        return self._format_equations(system, system.equations)

    def format_derivatives(self) -> Iterator[str]:
        system = differentiate(factorise(self._plan))
        return self._format_equations(system, system.equations[len(self._plan.steps) :])

    def format_terms(self) -> Iterator[str]:
        compilation = compile_problem(self._problem)
        if compilation.circuit is None or not compilation.program.is_unrolled:
            raise TooLarge(f"Only up to {MAX_FORMULA_TERMS:,} terms are printed. Try --stage derivatives.")
        for equation, lines in print_formulas(compilation.circuit, compilation.system, self.schema).blocks:
            yield from (f"# {equation}", *lines)

    def draw_stage(self, stage: str, evidence: Mapping[str, Any]) -> str:
        """The summary is drawn as the network with its posteriors, and so is the network given evidence."""
        if stage == "tree":
            return draw_junction_tree(self._plan)
        if stage in ("polynomial", "terms"):
            return draw_circuit(self._lower_for_drawing(derivatives=stage == "terms"), self.schema)
        if stage == "network" and not evidence:
            return network_svg(self._network)
        require_drawable(self._network)
        model = compile(self._network, targets=self.schema.targets, inputs=self.schema.inputs)
        return network_svg(self._network, model.query(evidence), evidence)

    def _lower_for_drawing(self, derivatives: bool) -> Circuit:
        system = factorise(self._plan if derivatives else find_plan(replace(self._problem, outputs=())))
        try:
            return lower_to_circuit(differentiate(system) if derivatives else system, 10 * MAX_EDGES)
        except BudgetExceeded:
            raise TooLarge(
                f"The circuit is too large to draw in {MAX_BOXES:,} boxes. Name a few targets and inputs "
                "with -t and -i, or draw --stage tree."
            ) from None

    def _format_equations(self, system: EquationSystem, equations: Iterable[Equation]) -> Iterator[str]:
        if self._latex:
            lines = " \\\\\n".join(format_latex_equation(system, equation) for equation in equations)
            yield from (r"\begin{align*}", lines, r"\end{align*}")
        else:
            yield from (format_equation(system, equation) for equation in equations)


def format_structure_summary(network: DynamicNetwork | InfluenceDiagram) -> Iterator[str]:
    """Yield the sizes of a network that has no single posterior program."""
    yield f"kind       {network.kind} ({network.description})"
    state_count = sum(len(network.states(name)) for name in network.variables)
    yield f"variables  {len(network):,}, with {state_count:,} states"
    lists = {"decisions": network.decisions, "utilities": network.utilities}
    if isinstance(network, DynamicNetwork):
        lists["static"] = tuple(filter(network.is_static, network.variables))
        lists["terminal"] = tuple(filter(network.is_terminal, network.variables))
    yield from (f"{label:10} {_join_names(names)}" for label, names in lists.items() if names)
    if isinstance(network, DynamicNetwork) and network.interface:
        joint_count = prod(len(network.states(name)) for name in network.interface)
        yield f"interface  {_join_names(network.interface)}; {joint_count:,} joint states"
    yield from _format_gates(
        network.transition_network if isinstance(network, DynamicNetwork) else network.network
    )


def format_structure(network: DynamicNetwork | InfluenceDiagram) -> Iterator[str]:
    """Yield a line for each variable and utility."""
    return (_format_node(network, name) for name in (*network.variables, *network.utilities))


def _format_node(network: AnyNetwork, name: str) -> str:
    text = (
        f"{quote_name(name)} {{{_join_names(network.states(name))}}}" if name in network else quote_name(name)
    )
    parents = list(
        map(quote_name, network.variable(name).parents if name in network else network.parents(name))
    )
    if name not in network:
        text = f"utility {text}"
    elif not isinstance(network, Network) and name in network.decisions:
        text = f"decision {text}"
    if isinstance(network, DynamicNetwork):
        parents += (format_previous_name(quote_name(parent)) for parent in network.previous(name))
        text = "static " * network.is_static(name) + "terminal " * network.is_terminal(name) + text
    return f"{text} given {', '.join(parents)}" if parents else text


def _format_gates(network: Network) -> Iterator[str]:
    gates = {name: gate for name in network.variables if (gate := network.variable(name).gate)}
    if gates:
        width = max(4, *(len(quote_name(name)) for name in gates))
        yield f"\n{'gate':{width}}  function  numbers to supply  in a full table"
        for name, gate in gates.items():
            needed, full = count_gate_parameters(network, name)
            yield f"{quote_name(name):{width}}  {gate.function:8}  {needed:17,}  {full:15,}"


def _join_names(names: Iterable[str]) -> str:
    return ", ".join(map(quote_name, names))


def _format_bytes(count: int) -> str:
    from rich.filesize import decimal

    return decimal(count)
