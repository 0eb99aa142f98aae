"""`interpret` and `polynomial`: views of a network that involve no generated code."""

from typing import TYPE_CHECKING, Any, cast

from netpoly.driver.model_files import read, read_plain_network
from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.dynamic import DynamicNetwork
from netpoly_runtime.errors import convert_errors
from netpoly_runtime.model import Model
from netpoly_runtime.schema import Names

if TYPE_CHECKING:
    import sympy


@convert_errors
def interpret(source: Any, targets: Names | None = None, inputs: Names | None = None) -> Model:
    """Return a model that computes posteriors by message passing in NumPy: the reference implementation."""
    from netpoly.reference.interpreter import create_interpreted_model

    if isinstance(network := read(source), DynamicNetwork):
        from netpoly.reference.sequence_check import create_interpreted_dynamic_model

        return cast(Model, create_interpreted_dynamic_model(network, targets, inputs))
    if isinstance(network, InfluenceDiagram):
        from netpoly.reference.decision_interpreter import DecisionInterpreter

        return cast(Model, DecisionInterpreter(network))
    return create_interpreted_model(network, targets, inputs)


def polynomial(source: Any, *, symbolic_parameters: bool = False) -> "sympy.Expr":
    """Return the factorised polynomial, with a symbol `lambda[A=a]` for each state.

    symbolic_parameters: use the symbols `theta[A=a]` and `theta[B=b|A=a]` instead of the tables' numbers.
    """
    from netpoly.pipeline.printing.polynomial_expression import build_polynomial

    return build_polynomial(
        read_plain_network(source, "A polynomial"), symbolic_parameters=symbolic_parameters
    )
