"""Random diagrams against the enumeration of their policies."""

import math

import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import decision_oracle
import netpoly
import oracle
from decision_oracle import Oracle, list_ancestors, list_information
from netpoly.reference.decision_interpreter import DecisionInterpreter

pytestmark = pytest.mark.usefixtures("without_jit")

CRITERIA = "expected", "optimistic", "pessimistic"
MAX_CANDIDATES = 300


def approx(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def draw_case(data, criterion):
    diagram = data.draw(
        decision_oracle.diagrams("bayesian" if criterion == "expected" else "possibilistic-min")
    )
    options = {
        "no_forgetting": data.draw(st.sampled_from([None, False])),
        "criterion": None if criterion == "expected" else criterion,
    }
    model, evidence = netpoly.compile(diagram, **options), data.draw(decision_oracle.evidence(diagram))
    information = list_information(diagram, model.no_forgetting)
    expected = Oracle(diagram, evidence, criterion)
    assume(expected.count_candidates(information) <= MAX_CANDIDATES)
    return diagram, model, DecisionInterpreter(diagram, **options), evidence, information, expected


def build_table(diagram, evidence):
    """One row; all but hard findings are columns of weights."""
    columns = {
        name: pl.Series([None], dtype=pl.String) for name in diagram.variables if evidence.get(name) is None
    }
    for name, finding in evidence.items():
        if isinstance(finding, str):
            columns[name] = [finding]
        elif finding is not None:
            columns |= {
                f"{name}={state}": [oracle.get_weight(finding, state)] for state in diagram.states(name)
            }
    return pl.DataFrame(columns)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=25)
@given(data=st.data())
def test_solutions_and_options_agree_with_enumeration(criterion, data):
    diagram, model, interpreter, evidence, information, expected = draw_case(data, criterion)
    if not expected.is_possible:
        for solver in (model, interpreter):
            with pytest.raises(netpoly.ImpossibleEvidence):
                solver.solve_decisions(evidence)
        return
    solution, optimum = model.solve_decisions(evidence), expected.find_optimum(information)
    assert solution.is_optimal
    assert solution.expected_utility == approx(optimum)
    assert interpreter.solve_decisions(evidence).expected_utility == approx(optimum)
    assert expected.evaluate_policies(solution.policies) == approx(optimum)
    if model.no_forgetting:
        assert expected.evaluate_policies(solution.policies, rank=-1) == approx(optimum)
    scored = model.score(build_table(diagram, evidence)).row(0, named=True)
    for decision in expected.open_decisions:
        assert information[decision].issuperset(solution.policies[decision].parents)
        values = model.evaluate_options(decision, evidence)
        for option in diagram.states(decision):
            option_value = Oracle(diagram, evidence | {decision: option}, criterion).find_optimum(information)
            assert values[option] == approx(option_value)
            assert scored[f"EU({decision}={option})"] == approx(option_value)
        assert scored[f"best({decision})"] == " | ".join(values.best)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=12)
@given(data=st.data())
def test_information_values_agree_with_enumeration(criterion, data):
    diagram, model, _, evidence, information, expected = draw_case(data, criterion)
    assume(expected.is_possible)
    optimum = expected.find_optimum(information)
    for decision in expected.open_decisions:
        informed = [
            name
            for name in diagram.decisions
            if name == decision or (model.no_forgetting and decision in information[name])
        ]
        for variable in diagram.variables:
            if decision in list_ancestors(diagram, variable):
                continue
            extended = information | {name: information[name] | {variable} for name in informed}
            if expected.count_candidates(extended) <= MAX_CANDIDATES:
                informed_optimum = expected.find_optimum(extended)
                gain = model.compute_information_value(variable, decision, evidence)
                assert gain >= 0
                assert math.isclose(gain, informed_optimum - optimum, abs_tol=1e-9 * (1 + abs(optimum)))
