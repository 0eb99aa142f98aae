"""The equations in the network's own names, as text or LaTeX."""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from sympy import Indexed, Symbol

from netpoly.pipeline.problem.definition import Leaf, Lookup, Problem
from netpoly.pipeline.symbolic.equations import Equation, EquationSystem, TensorRole

_TEXT_OPERATORS = {"add": "sum", "maximum": "max"}
_LATEX_OPERATORS = {"add": r"\sum", "maximum": r"\max"}
_LATEX_ESCAPES = {
    **{ord(character): "\\" + character for character in "#$%&_{}"},
    ord("\\"): r"\textbackslash{}",
    ord("^"): r"\textasciicircum{}",
    ord("~"): r"\textasciitilde{}",
}


def quote_name(name: str) -> str:
    """Return one line that cannot be mistaken for other names or for syntax."""
    return name if re.fullmatch(r"\w+", name) and name.isprintable() else repr(name)


def format_latex_text(text: str) -> str:
    return rf"\text{{{text.translate(_LATEX_ESCAPES)}}}"


def format_lookup(problem: Problem, lookup: Lookup, leaf: Leaf | None = None) -> str:
    """Return a factor with its free variables, and e(X) for each variable X whose state indexes it."""
    free = [quote_name(problem.names[variable]) for variable in (leaf.scope if leaf else ())]
    indexed = [f"e({quote_name(problem.names[variable])})" for variable in lookup.variables]
    return f"{leaf.symbol if leaf else 'factor'}[{', '.join(free + indexed)}]"


def _format_leaf(problem: Problem, leaf: Leaf) -> str:
    return format_lookup(problem, leaf.lookup or Lookup((), np.empty(0)), leaf)


def describe_conditioning(problem: Problem) -> Iterator[str]:
    """Yield the lines that explain e(X) and `phi_observed`; none for a problem that is not conditioned."""
    if problem.conditioning is None:
        return
    yield "e(X) is the row's state of an observed variable X. It indexes the tables; nothing sums over it."
    for leaf in (leaf for leaf in problem.leaves if leaf.sources):
        yield f"{_format_leaf(problem, leaf)} is computed in advance, by eliminating the other variables of:"
        yield from (f"    {_format_leaf(problem, source)}" for source in leaf.sources)
    if cutset := problem.conditioning.cutset:
        yield "For a variable of the cutset, e(X) runs over all states, and the results are combined:"
        yield from (f"    {quote_name(problem.names[variable])}" for variable in cutset)
    if lookups := problem.conditioning.scalar_lookups:
        operation = "product" if problem.semiring.divides else "minimum"
        yield f"phi_observed is the {operation} of the factors whose variables are all observed:"
        yield from (f"    {format_lookup(problem, lookup)}" for lookup in lookups)
    else:
        yield "phi_observed is 1, because no factor has only observed variables."


def list_equations(system: EquationSystem) -> Iterator[str]:
    """Yield all equations in evaluation order, under a heading for each pass."""
    yield "The network polynomial f, factorised into messages m:"
    for equation in system.equations:
        yield f"    {format_equation(system, equation)}"
        if equation.target is system.polynomial:
            yield ""
            yield "Its derivatives d by the messages and indicators, and joint[X] = f(x, e) for each target:"


def format_equation(system: EquationSystem, equation: Equation) -> str:
    semiring = system.problem.semiring

    def format_tensor(tensor: Indexed) -> str:
        role, symbol, subscript = system.labels[tensor]
        if role is TensorRole.VALUE and system.problem.conditioning:
            if (leaf := _index_leaves(system).get(tensor)) and leaf.lookup:
                return format_lookup(system.problem, leaf.lookup, leaf)
            if (symbol, subscript) == ("phi", "observed"):
                return "phi_observed"
        name = symbol + subscript if symbol == "m" else symbol
        name = {TensorRole.VALUE: name, TensorRole.ADJOINT: f"d{name}", TensorRole.MARGINAL: "joint"}[role]
        names = _list_names(system, tensor.indices)
        return f"{name}[{', '.join(names)}]" if names else name

    operands = list(map(format_tensor, equation.operands))
    product = (
        " * ".join(operands) if semiring.divides or len(operands) == 1 else f"min({', '.join(operands)})"
    )
    summed = ", ".join(_list_names(system, equation.summed))
    reduction = f"{_TEXT_OPERATORS[semiring.plus]} over {summed} of " if summed else ""
    return f"{format_tensor(equation.target)} = {reduction}{product}"


def format_latex_equation(system: EquationSystem, equation: Equation) -> str:
    """Return one line of an `align` environment."""
    semiring = system.problem.semiring

    def join_names(indices: tuple[Symbol, ...]) -> str:
        return ", ".join(map(format_latex_text, _list_names(system, indices)))

    def format_tensor(tensor: Indexed) -> str:
        role, symbol, subscript = system.labels[tensor]
        name = {"m": f"m_{{{subscript}}}", "f": "f", "one": r"\mathbf{1}"}.get(symbol, "\\" + symbol)
        arguments = f"({join_names(tensor.indices)})" if system.get_scope(tensor) else ""
        if role is TensorRole.ADJOINT:
            return rf"\frac{{\partial f}}{{\partial {name}{arguments}}}"
        return (name if role is TensorRole.VALUE else "f") + arguments

    operands = list(map(format_tensor, equation.operands))
    product = r" \, ".join(operands) if semiring.divides else rf"\min\left({', '.join(operands)}\right)"
    reduction = (
        f"{_LATEX_OPERATORS[semiring.plus]}_{{{join_names(equation.summed)}}} " if equation.summed else ""
    )
    return f"{format_tensor(equation.target)} &= {reduction}{product}"


@lru_cache(maxsize=1)
def _index_leaves(system: EquationSystem) -> dict[Indexed, Leaf]:
    return dict(zip(system.leaves, system.problem.leaves, strict=True))


def _list_names(system: EquationSystem, indices: tuple[Symbol, ...]) -> list[str]:
    variables = (system.variable_by_index[index] for index in indices if index.is_Symbol)
    return [quote_name(system.problem.names[variable]) for variable in variables]
