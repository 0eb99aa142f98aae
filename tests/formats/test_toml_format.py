import json
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import strategies
from netpoly import Builder, ModelError
from netpoly.formats.toml import parse_network, render_network
from netpoly.network.definition import build_factor_graph
from netpoly.network.document import from_document, to_document

FORMAT_1 = """\
format = 1
kind = "possibilistic-min"

[variables."heart rate"]
states = ["low", "high"]
table = [1, 0.30000000000000004]

[variables.pulse]
states = ["low", "high"]
parents = ["heart rate"]
table = [
    [1, 1e-12],  # "heart rate"=low
    [0.5, 1],    # "heart rate"=high
]

[variables.alert]
states = ["off", "on"]
parents = ["heart rate", "pulse"]
gate = "wavg"
weights = [0.1, "1/3"]
thresholds = [0.3]
links.pulse = [
    [1, 0],    # pulse=low
    [0.2, 1],  # pulse=high
]
leak = [1, 0.1]
leak_weight = 2
"""


def parse_toml(text):
    return parse_network(text).network


def test_format_1_reads_and_writes_back_as_it_is():
    network = parse_toml(FORMAT_1)
    assert network.variable("alert").gate.weights == (Fraction(1, 10), Fraction(1, 3))
    assert network.table("heart rate")[1] == 0.30000000000000004
    assert render_network(network) == FORMAT_1


@given(strategies.networks())
def test_round_trip_preserves_the_network(network):
    for restored in (
        parse_toml(render_network(network)),
        from_document(json.loads(json.dumps(to_document(network)))),
    ):
        assert restored == network
        assert restored.variables == network.variables
        for actual, expected in zip(
            build_factor_graph(restored).factors, build_factor_graph(network).factors, strict=True
        ):
            assert (actual.scope, actual.to_flat_array().tobytes()) == (
                expected.scope,
                expected.to_flat_array().tobytes(),
            )


@given(st.text(st.characters(codec="utf-8"), min_size=1))
@example('a"b\\c\n[variables.x]\x7f\u2028 # µμ😀')
@example("a.b")
def test_names_stay_text(name):
    builder = Builder("possibilistic-min", states=[name, name + "2"]).add(name)
    network = builder.add(name + "2", parents=[name], gate="not", links={name: [[1, 0], [0.5, 1]]}).build()
    assert parse_toml(render_network(network)) == network


@pytest.mark.parametrize(
    "literal", ["0.29999999999999999999", "1_000.5", "1e-30", "9007199254740993", "-3e40"]
)
def test_weights_keep_the_literal_digits(literal):
    network = parse_toml(FORMAT_1.replace("[0.1, ", f"[{literal}, "))
    assert parse_toml(render_network(network)).variable("alert").gate.weights[0] == Fraction(literal)


def test_markov_potentials_of_any_scope():
    builder = Builder("markov", states=["x", "y"]).add("A").add("B").add("C")
    network = builder.potential([], 3).potential(["C", "A", "B"], range(8)).build()
    assert "[2, 3],  # C=x, A=y" in render_network(network)
    assert parse_toml(render_network(network)) == network


def test_format_and_kind_may_be_left_out():
    assert parse_toml('variables.A = {states = ["a"], table = [1]}').kind == "bayesian"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 3\nnovelty = 1", "format 3.*Upgrade"),
        ("format = 1", 'format = "1"', "'format' must be an integer"),
        ("kind =", "knid =", "unknown key 'knid'.*'kind'"),
        ("possibilistic-min", "possibilistic", "no kind 'possibilistic'.*'possibilistic-min'"),
        ("[variables.alert]", "[variable.alert]", "unknown key 'variable'.*'variables'"),
        ("[variables.alert]", "[variables.pulse]", "pulse.*twice.*line 16"),
        ("[variables.alert]", "[variables.alert.level]", "'alert' has the unknown key 'level'"),
        ("thresholds", "treshold", "'alert' has the unknown key 'treshold'.*'thresholds'"),
        ('states = ["off", "on"]', "", "'alert' has no 'states'"),
        ('states = ["off", "on"]', 'states = "off, on"', "'alert', the states must be a list"),
        ("links.pulse", "links.puls", "'alert'.*'puls', which is no parent"),
        ("[0.5, 1], ", "[0.5, 0.9], ", "'pulse' for heart rate=high has the maximum 0.9"),
        ("[0.5, 1], ", "[0,5, 1], ", "'pulse' is not a rectangular array"),
        ("leak = [1, 0.1]", "leak = [1, nan]", "'alert', 'leak' has an entry that is not a finite"),
        ("leak_weight = 2", "leak_weight = 2024-01-01", "'alert', 'leak_weight' must be a number"),
        ("leak = [1, 0.1]\nleak_weight = 2\n", "leak = [1,", "not valid TOML.*end of document"),
        ("leak = [1, 0.1]", "leak = [1, .1]", r"line \d+.*\n    leak = \[1, \.1\]\n.*numbers as 0.5"),
        ("leak = [1, 0.1]", "leak = 0.1", "'leak' is a single number, which only the gates"),
        (FORMAT_1, "variables.A.states = ['a']", "'A' has no table.*'bayesian'.*'kind'"),
        (FORMAT_1, "", "no variables"),
        (FORMAT_1, "variables = [1]", r"\[variables.NAME\]"),
        (FORMAT_1, "variables.A = 1", "'A' must be a section"),
        (FORMAT_1, "[potentials]", r"\[\[potentials\]\]"),
        (FORMAT_1, "[[potentials]]\nscope = []", "Potential 1 has no 'table'"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_name_the_variable_and_key(old, new, message):
    with pytest.raises(ModelError, match=message):
        parse_toml(FORMAT_1.replace(old, new))


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("examples/*.toml")), ids=lambda p: p.name
)
def test_the_examples_load_and_survive_saving(path):
    network = parse_toml(path.read_text("utf-8"))
    assert parse_toml(render_network(network)) == network
