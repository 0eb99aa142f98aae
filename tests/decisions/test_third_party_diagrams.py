"""Diagrams from other programs, against values that were computed independently."""

import json

import pytest

import netpoly
from decision_oracle import Oracle

FILE_NAMES = (
    *("oil_wildcatter.net", "milk_test.net", "threat_of_entry.net", "spoof.net"),
    *("car_buyer.dnet", "car_buyer_neapolitan.dnet", "puterman_mdp.dnet", "space_mission.dnet"),
    *("cost_of_testing.dne", "texaco_pennzoil.xdsl", "summer_job.xdsl", "library_site.xdsl"),
    *("investor_forecast.xdsl", "product_launch.xdsl", "oil_wildcatter.xml", "decision_asia.xml"),
    *("unordered_decisions.xml", "pig_breeding.bifxml"),
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("name", FILE_NAMES)
def test_values_agree_with_the_expected_ones(shared, name):
    expected = json.loads((shared / "decision/expected.json").read_text())[name]
    diagram = netpoly.read(shared / "decision" / name)
    model = netpoly.compile(diagram)
    assert model.no_forgetting == expected["totally_ordered"]
    # Where no value is recorded, the arcs as drawn reach their upper bound, the value with no-forgetting.
    as_drawn = expected["meu_arcs_as_drawn"] or expected["meu_no_forgetting"]
    solutions = model.solve_decisions(), netpoly.compile(diagram, no_forgetting=False).solve_decisions()
    assert all(solution.is_optimal for solution in solutions)
    assert [solution.expected_utility for solution in solutions] == pytest.approx(
        [expected["meu_no_forgetting"] or as_drawn, as_drawn], rel=1e-6
    )
    if not expected["meu_arcs_as_drawn"]:
        attained = Oracle(diagram, {}, "expected").evaluate_policies(solutions[1].policies)
        assert attained == pytest.approx(as_drawn, rel=1e-6)
    for case in expected["first_decision"]["cases"]:
        values = model.evaluate_options(expected["first_decision"]["name"], case["given"])
        assert values == pytest.approx(case["expected_utility"], rel=1e-6)
        assert list(values.best) == case["optimal"]


def test_unrolled_vehicle_diagram_agrees_with_the_interpreter(shared):
    diagram = netpoly.read(shared / "temporal/vehicle_lane.xdsl").unroll(4)
    expected = netpoly.interpret(diagram).solve_decisions().expected_utility
    assert netpoly.compile(diagram).solve_decisions().expected_utility == pytest.approx(expected, rel=1e-12)
