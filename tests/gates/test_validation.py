import pytest

from netpoly import Builder, ModelError, Network, Variable

IDENTITY = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gate": "avg"}, "no gate 'avg'.*'wavg'"),
        ({"gate": ["max"]}, "no gate"),
        ({"gate": "or"}, "needs two states, not 3"),
        ({"gate": "inv"}, "takes one argument"),
        ({"gate": "inv", "parents": ["a"], "leak": [1, 0, 0]}, "no 'leak'"),
        ({"gate": "max", "parents": []}, "needs 'parents'"),
        ({"gate": "max", "parents": ["a", "flag"]}, "'flag' has 2 states.*'links.flag'"),
        ({"gate": "max", "table": [[1, 1, 1]] * 9}, "both a 'table' and a 'gate'"),
        ({"weights": [1, 1]}, "'weights', but no 'gate'"),
        ({"gate": "wavg"}, "needs 'weights'"),
        ({"gate": "mean", "weights": [1, 1]}, "takes no 'weights'"),
        ({"gate": "wavg", "weights": [1]}, "'weights' has 1 number.*needs 2"),
        ({"gate": "wavg", "weights": 1}, "'weights' must be a list"),
        ({"gate": "wavg", "weights": {"a": 1, "b": 1}}, "'weights' must be a list"),
        *(
            ({"gate": "wavg", "weights": [1, weight]}, "each of 'weights' must be a number")
            for weight in (float("nan"), float("inf"), True, "1/0", "half", "1e999999999", [1], "1 1/2")
        ),
        ({"gate": "max", "thresholds": [0.5, 1.5]}, "takes no 'thresholds'"),
        ({"gate": "sum", "thresholds": [0.5]}, "'thresholds' has 1 number.*needs 2"),
        ({"gate": "sum", "thresholds": [0.5, 0.5]}, "'thresholds' must increase"),
        ({"gate": "sum", "leak": [1, 0, 0]}, "both 'leak' and 'leak_weight'"),
        ({"gate": "sum", "leak_weight": 1}, "both 'leak' and 'leak_weight'"),
        ({"gate": "max", "leak": [1, 0, 0], "leak_weight": 1}, "takes no 'leak_weight'"),
        ({"gate": "max", "leak": [1, 0]}, "'leak' has 2 entries"),
        ({"gate": "max", "leak": [0.9, 0, 0]}, "'leak' has the maximum 0.9"),
        ({"gate": "max", "links": [IDENTITY]}, "'links' must name the parent"),
        ({"gate": "max", "links": {"flag": IDENTITY}}, "'flag', which is no parent.*'a', 'b'"),
        ({"gate": "max", "links": {"a": IDENTITY[:2]}}, "'links.a' has 2 × 3 entries"),
        ({"gate": "sum", "links": {"a": [[1, 0]] * 3}}, "'links.a' has 3 × 2 entries"),
        ({"gate": "max", "links": {"b": [[1, 0, 0], [0, 2, 0], [0, 0, 1]]}}, "'links.b' for 'medium'"),
    ],
)
def test_an_invalid_gate_names_its_variable_and_key(keys, message):
    builder = Builder("possibilistic-min", states=["low", "medium", "high"])
    builder.add("a").add("b").add("flag", ["no", "yes"])
    with pytest.raises(ModelError, match=f"'y'.*{message}"):
        builder.add("y", **{"parents": ["a", "b"], **keys}).build()


def test_bayesian_links_sum_to_one():
    builder = Builder(states=["no", "yes"]).add("a", table=[0.5, 0.5])
    with pytest.raises(ModelError, match=r"'y'.*'links.a' for 'yes' sums to 1.2"):
        builder.add("y", parents=["a"], gate="or", links={"a": [[1, 0], [0.2, 1]]}).build()


def test_a_gate_must_be_a_gate():
    with pytest.raises(ModelError, match=r"'y'.*must be a Gate"):
        Network([Variable("a", ["s"]), Variable("y", ["s"], ["a"], gate="max")], "possibilistic-min")
