"""Evidence that needs care, extreme numbers, local optima and limits."""

import copy
import pickle
from itertools import pairwise

import polars as pl
import pytest

import netpoly
from netpoly import Builder, EvidenceError, ImpossibleEvidence, ModelError, NetpolyError, TooLarge

pytestmark = pytest.mark.usefixtures("without_jit")


def create_guess(kind="bayesian", prior=(0.6, 0.4), reward=((1, 0), (0, 1))):
    builder = Builder(kind, states=["a", "b"]).add("X", table=prior).add("D", type="decision")
    return builder.add_utility("U", ["X", "D"], reward)


def create_process(step_count, is_observed=True):
    """A machine that wears out. A service costs 3, and a worn machine 10 a step."""
    builder = Builder(states=["good", "worn"]).add("S0", table=[0.9, 0.1])
    for step, following in pairwise(range(step_count + 1)):
        state, decision = f"S{step}", f"D{step}"
        builder.add(f"O{step}", parents=[state], table=[[0.8, 0.2], [0.3, 0.7]])
        builder.add(
            decision, ["wait", "service"], type="decision", parents=[state if is_observed else f"O{step}"]
        )
        builder.add(
            f"S{following}", parents=[state, decision], table=[[0.8, 0.2], [0.9, 0.1], [0, 1], [0.7, 0.3]]
        )
        builder.add_utility(f"U{step}", [f"S{following}", decision], [[0, -3], [-10, -13]])
    return builder.build()


def test_a_finding_that_no_decision_sees_is_known_to_all():
    model = netpoly.compile(create_guess().build())
    assert model.solve_decisions().policies["D"] == {(): ("a",)}
    solution = model.solve_decisions({"X": "b"})
    assert (solution.expected_utility, solution.policies["D"]) == (1, {(): ("b",)})
    assert model.compute_information_value("X", "D") == pytest.approx(0.4)


def test_a_finding_that_depends_on_an_open_decision_is_rejected(car_model):
    with pytest.raises(
        EvidenceError, match=r"'test_result' has a finding.*decision 'test', which is not made"
    ):
        car_model.solve_decisions({"test_result": "ok"})
    with pytest.raises(EvidenceError, match="options of 'test' cannot be compared"):
        car_model.evaluate_options("test", {"test": "yes", "test_result": "ok"})
    with pytest.raises(EvidenceError, match="'test_result' cannot be known when 'test' is made"):
        car_model.compute_information_value("test_result", "test")
    with pytest.raises(EvidenceError, match="must be one option"):
        car_model.solve_decisions({"test": ["yes", "no"]})
    with pytest.raises(EvidenceError, match="no decision 'battery'"):
        car_model.evaluate_options("battery")
    with pytest.raises(ImpossibleEvidence) as caught:
        car_model.evaluate_options("action", {"engine": "dead", "test": "no", "test_result": "ok"})
    assert caught.value.conflict == {"test": "no", "test_result": "ok"}


@pytest.mark.parametrize("penalty", [-1e23, -1e300])
def test_a_forbidden_option_does_not_absorb_a_later_utility(penalty):
    builder = (
        Builder(states=["a", "b"]).add("D", type="decision").add("X", parents=["D"], table=[[1, 0], [1, 0]])
    )
    builder.add("E", type="decision", parents=["X"]).add_utility("V", ["X", "E"], [[1, 1.5], [0, penalty]])
    solution = netpoly.compile(builder.add_utility("U", ["D"], [penalty, -1]).build()).solve_decisions()
    assert solution.expected_utility == pytest.approx(0.5)
    assert solution.policies == {"D": {(): ("b",)}, "E": {("a",): ("b",)}}


@pytest.mark.parametrize("evidence", [{}, {"E": "a"}])
def test_a_large_utility_that_a_decision_cannot_affect_causes_no_tie(evidence):
    builder = create_guess().add("E", type="decision").add_utility("V", ["X"], [-1e23, 0])
    model = netpoly.compile(builder.add_utility("W", ["E"], [-1e100, 0]).build())
    values = model.evaluate_options("D", evidence)
    assert values["a"] == pytest.approx(-1e100 if evidence else -6e22)
    assert values.best == ("a",)
    table = pl.DataFrame({"X": [None, "b"], "E": pl.Series([evidence.get("E")] * 2, dtype=pl.String)})
    assert model.score(table)["best(D)"].to_list() == ["a", "b"]
    assert model.compute_information_value("X", "D", evidence) == pytest.approx(0.4)


def test_a_large_constant_utility_does_not_affect_the_search_of_a_limid():
    builder = Builder(states=["a", "b"]).add_utility("constant", [], -1e23)
    for name in "DEF":
        builder.add(name, type="decision")
    model = netpoly.compile(builder.add_utility("U", list("DEF"), [[1, 0], [0, 0], [0, 0], [0, 2]]).build())
    assert [policy[()] for policy in model.solve_decisions().policies.values()] == [("b",)] * 3
    assert model.evaluate_options("D").best == ("b",)
    assert model.score(pl.DataFrame({"D": ["a"]}))["best(D)"].to_list() == ["b"]


def test_utilities_whose_sum_overflows_are_rejected():
    diagram = create_guess(reward=[[1e308, 0], [0, 0]]).add_utility("V", ["D"], [1.5e308, 0]).build()
    with pytest.raises(ModelError, match=r"overflow float64: 'V' has the entry 1.5e\+308"):
        netpoly.compile(diagram)


def test_score_says_that_the_column_of_a_named_target_is_not_read(car_model):
    with pytest.raises(NetpolyError, match="Remove 'test' from targets"):
        car_model.score(pl.DataFrame({"test": ["yes"], "test_result": ["ok"]}), ["test", "action"])


def test_a_policy_is_right_in_a_row_whose_probability_underflows():
    builder = Builder(states=["a", "b"]).add("X", table=[1, 1e-200]).add("Y", table=[1, 1e-200])
    builder.add("D", type="decision", parents=["X", "Y"])
    model = netpoly.compile(
        builder.add_utility("U", ["X", "Y", "D"], [[1, 0], [1, 0], [1, 0], [2, 7]]).build()
    )
    assert model.solve_decisions().policies["D"]["b", "b"] == ("b",)
    assert model.solve_decisions({"X": "b", "Y": "b"}).expected_utility == pytest.approx(7)


def test_options_that_differ_by_rounding_tie():
    builder = Builder(states=["a", "b"]).add("D", type="decision").add_utility("U", ["D"], [0.1, 0.3])
    model = netpoly.compile(builder.add_utility("V", ["D"], [0.2, 0]).build())
    assert model.evaluate_options("D").best == model.solve_decisions().policies["D"][()] == ("a", "b")


def test_an_observed_process_needs_only_its_current_state():
    diagram = create_process(30)
    solution = netpoly.compile(diagram).solve_decisions()
    assert solution.no_forgetting
    assert [policy.parents for policy in solution.policies.values()] == [(f"S{step}",) for step in range(30)]
    expected = netpoly.interpret(diagram).solve_decisions().expected_utility
    assert solution.expected_utility == pytest.approx(expected, rel=1e-12)


def test_a_hidden_process_is_refused_with_no_forgetting_and_searched_without():
    diagram = create_process(14, is_observed=False)
    with pytest.raises(TooLarge, match=r"'D13' depends on 27 variables.*no_forgetting=False"):
        netpoly.compile(diagram)
    model = netpoly.compile(diagram, no_forgetting=False)
    solution = model.solve_decisions()
    assert not solution.is_optimal
    assert "local" in str(solution)
    with pytest.warns(UserWarning, match="local optima"):
        model.compute_information_value("S0", "D0")
    assert model.score(pl.DataFrame({"O0": ["good"]}), "D0")["is_optimal"].to_list() == [False]


def test_local_search_finds_the_optimum_of_a_short_process(monkeypatch):
    model = netpoly.compile(create_process(4, is_observed=False), no_forgetting=False)
    exact = model.solve_decisions()
    monkeypatch.setattr("netpoly_runtime.decisions.search.MAX_ENUMERATION_TERMS", 1)
    local = model.solve_decisions()
    assert (exact.is_optimal, local.is_optimal) == (True, False)
    assert local.expected_utility == pytest.approx(exact.expected_utility)


def test_possibilistic_criteria_use_the_conditioned_degrees():
    diagram = create_guess("possibilistic-min", (1, 0.3), [[1, 0.6], [0.1, 0.8]]).build()
    optimistic, pessimistic = netpoly.compile(diagram, criterion="optimistic"), netpoly.compile(diagram)
    assert optimistic.evaluate_options("D") == pytest.approx({"a": 1, "b": 0.6})
    assert pessimistic.evaluate_options("D") == pytest.approx({"a": 0.7, "b": 0.6})
    for model in (optimistic, pessimistic):
        assert model.evaluate_options("D", {"X": "b"}) == pytest.approx({"a": 0.1, "b": 0.8})


def test_unordered_decisions_cannot_have_no_forgetting():
    diagram = create_guess().add("E", type="decision").build()
    assert not netpoly.compile(diagram).solve_decisions().no_forgetting
    with pytest.raises(ModelError, match="no directed path joins 'D' and 'E'"):
        netpoly.compile(diagram, no_forgetting=True)


@pytest.mark.parametrize(
    "options",
    [
        {"standalone": True},
        {"observed": "X"},
        {"queries": "mpe"},
        {"max_memory": 10**6},
        {"form": "formulas"},
        {"criterion": "optimistic"},
    ],
)
def test_an_option_that_does_not_apply_is_refused_by_name(options):
    with pytest.raises(NetpolyError, match=next(iter(options))):
        netpoly.compile(create_guess().build(), **options)


def test_networks_and_diagrams_refuse_each_others_calls(car_model):
    with pytest.raises(NetpolyError, match="need an influence diagram"):
        netpoly.compile(create_guess().build().network, no_forgetting=True)
    with pytest.raises(ModelError, match="`query` needs an ordinary network"):
        car_model.query()


def test_models_and_results_survive_pickling(car_model):
    evidence = {"engine": "dead"}
    for result in (car_model.solve_decisions(evidence), car_model.evaluate_options("test", evidence)):
        assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()
    assert str(copy.deepcopy(car_model).solve_decisions(evidence)) == str(car_model.solve_decisions(evidence))


def test_an_optimistic_policy_depends_on_an_earlier_utility():
    builder = create_guess("possibilistic-min", (1, 1)).add("E", type="decision", parents=["D"])
    diagram = builder.add_utility("V", ["X", "E"], [[0, 1], [1, 0]]).build()
    policies = netpoly.compile(diagram, criterion="optimistic").solve_decisions().policies
    assert policies == {"D": {(): ("a", "b")}, "E": {("a",): ("b",), ("b",): ("a",)}}
