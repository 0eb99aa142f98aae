"""`replace_tables`, `sweep_tables` and `do` on a compiled model."""

import math
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import oracle
import strategies
from example_networks import (
    create_abc_network,
    create_grid,
    create_star,
    create_star_evidence,
    encode_rows,
    run_python,
)
from netpoly import Builder, Gate, Network, Variable
from netpoly.driver.program_compiler import ProgramCompiler
from netpoly.reference.differential_check import check_model
from netpoly_runtime.backends.cpu.runner import KernelRunner
from netpoly_runtime.engines import replacement
from netpoly_runtime.errors import (
    EvidenceError,
    ImpossibleEvidence,
    ImpossibleRowsWarning,
    MissingObservation,
    ModelError,
    TooLarge,
)
from netpoly_runtime.model import get_context

NEW_C = [[0.5, 0.5], [0.0, 1.0]]


@st.composite
def replacements(draw, network, names):
    tables = {}
    for variable in map(network.variable, names):
        if (gate := variable.gate) is None:
            tables[variable.name] = draw(strategies.rows(network.kind, *variable.table.shape))
            continue
        links = {name: draw(strategies.rows(network.kind, *link.shape)) for name, link in gate.links.items()}
        tables[variable.name] = {"links": links}
        if gate.leak is not None:
            tables[variable.name]["leak"] = draw(strategies.rows(network.kind, 1, len(gate.leak)))[0]
    return tables


def stack_variants(variants):
    if not isinstance(variants[0], dict):
        return np.array(variants)
    return {key: stack_variants([variant[key] for variant in variants]) for key in variants[0]}


def assert_posteriors(model, network, evidence):
    if (expected := oracle.compute_posterior(network, evidence)) is None:
        with pytest.raises(ImpossibleEvidence):
            model.query(evidence)
        return
    result = model.query(evidence)
    assert result.log_evidence == pytest.approx(expected[1], abs=1e-11)
    for name in model.targets:
        assert result[name] == pytest.approx(expected[0][name], rel=1e-10)


def assert_sweep(model, network, variants, evidence):
    with warnings.catch_warnings(action="ignore", category=ImpossibleRowsWarning):
        values, log_evidence = model.sweep_tables(stack_variants(variants), evidence)
    assert values.shape == (len(variants), sum(len(network.states(name)) for name in model.targets))
    for row, log_value, tables in zip(values, log_evidence, variants, strict=True):
        if (expected := oracle.compute_posterior(network.replace_tables(tables), evidence)) is None:
            assert log_value == -math.inf
            assert np.isnan(row).all()
        else:
            assert row == pytest.approx([v for name in model.targets for v in expected[0][name].values()])
            assert log_value == pytest.approx(expected[1], abs=1e-11)


@pytest.fixture(params=["all tables are inputs", "only the replaced tables are inputs"])
def input_policy(request, monkeypatch):
    if request.param.startswith("only"):
        monkeypatch.setattr(replacement, "_MIN_SPECIALIZED_SECONDS", 0)
        monkeypatch.setattr(replacement, "_COMPILE_SECONDS", 0)


@pytest.mark.usefixtures("without_jit", "input_policy")
@pytest.mark.parametrize("kind", strategies.DIRECTED)
@settings(max_examples=12)
@given(data=st.data())
def test_chained_replacements_and_sweeps_match_enumeration(kind, data):
    network = data.draw(strategies.networks(kind, max_variables=5))
    subsets = st.lists(st.sampled_from(network.variables), unique=True, min_size=1)
    observed = {name: network.states(name)[-1] for name in data.draw(subsets)[1:]}
    model = netpoly.compile(network, targets=data.draw(subsets), observed=list(observed))
    for _ in range(2):
        tables = data.draw(replacements(network, data.draw(subsets)))
        model, network = model.replace_tables(tables), network.replace_tables(tables)
        assert model.fingerprint == network.fingerprint
        assert_posteriors(model, network, data.draw(strategies.evidence(network)) | observed)
    names = data.draw(subsets)
    variants = [data.draw(replacements(network, names)) for _ in range(3)]
    if any(table != {"links": {}} for table in variants[0].values()):
        assert_sweep(model, network, variants, data.draw(strategies.evidence(network)) | observed)


@pytest.mark.usefixtures("without_jit")
@pytest.mark.parametrize("kind", strategies.DIRECTED)
@settings(max_examples=8)
@given(data=st.data())
def test_other_queries_answer_for_the_new_tables(kind, data):
    network = data.draw(strategies.networks(kind, max_variables=4))
    tables, names = data.draw(replacements(network, network.variables)), network.variables[:2]
    model, network = netpoly.compile(network).replace_tables(tables), network.replace_tables(tables)
    fresh, evidence = netpoly.compile(network), {names[0]: dict.fromkeys(network.states(names[0]), 0.5)}
    joint, best = oracle.compute_joint(network, evidence), model.mpe(evidence)
    assert joint[tuple(best.states.values())] == pytest.approx(max(joint.values()))
    assert best.log_value == pytest.approx(math.log(max(joint.values())))
    assert model.joint(names, evidence) == pytest.approx(fresh.joint(names, evidence))
    assert model.retract(evidence)[names[0]] == pytest.approx(fresh.retract(evidence)[names[0]])
    assert model.explain(names[-1], evidence) == pytest.approx(fresh.explain(names[-1], evidence), abs=1e-12)
    if kind == "bayesian":
        assert model.information(names[0]) == pytest.approx(fresh.information(names[0]), abs=1e-12)
        assert model.estimate_posteriors()[names[0]] == pytest.approx(fresh.query()[names[0]])
        assert all(joint[row] > 0 for row in model.sample(20, seed=0).rows())
        arguments = names[-1], network.states(names[-1])[0], evidence
        assert model.sensitivity(*arguments).to_dict() == fresh.sensitivity(*arguments).to_dict()


def test_a_link_that_was_deterministic_is_summed_out_of_the_mpe(without_jit):
    gate = Gate("max", links={"A": [[1, 0], [0, 1]], "B": [[1, 0], [0, 1]]})
    roots = [Variable(name, ["no", "yes"], table=[0.1, 0.9]) for name in "AB"]
    model = netpoly.compile(Network([*roots, Variable("G", ["no", "yes"], ["A", "B"], gate=gate)]))
    noisy = model.replace_tables({"G": {"links": {key: [[1, 0], [0.5, 0.5]] for key in "AB"}}})
    assert noisy.mpe().log_value == pytest.approx(math.log(0.81 * 0.75))


def test_only_the_first_use_compiles(monkeypatch):
    model = netpoly.compile(create_abc_network())
    model.replace_tables({"A": [0.5, 0.5]}).mpe()
    monkeypatch.setattr(ProgramCompiler, "compile", lambda *_: pytest.fail("a program was compiled"))
    with monkeypatch.context() as patch:
        patch.setattr(KernelRunner, "__init__", lambda *_: pytest.fail("a kernel was loaded"))
        for _ in range(20):
            (variant := model.replace_tables({"C": NEW_C})).query()
    assert "document" not in vars(get_context(variant).programs)
    assert variant.query({"C": "c0"})["B"] == {"b0": 1, "b1": 0}
    assert variant.mpe().states == {"A": "a1", "B": "b1", "C": "c1"}
    assert model.query({"C": "c1"})["A"]["a0"] == pytest.approx(3 / 59)

    priors = np.linspace(0, 1, 1000)
    values, log_evidence = variant.sweep_tables({"A": np.c_[priors, 1 - priors]}, {"C": "c0"})
    total = 0.5 * (0.9 * priors + 0.2 * (1 - priors))
    assert values[:, 0] == pytest.approx(0.45 * priors / total)
    assert log_evidence == pytest.approx(np.log(total))


def test_a_long_sweep_is_split_into_batches(monkeypatch, without_jit):
    model, priors = netpoly.compile(create_abc_network()), np.random.default_rng(0).dirichlet([1, 1], 70)
    monkeypatch.setattr("netpoly_runtime.queries.what_if._VALUES_PER_BATCH", 64)
    assert model.sweep_tables({"A": priors})[0][:, :2] == pytest.approx(priors)
    assert model.sweep_tables({"A": priors[:0]})[0].shape == (0, 6)


def test_batches_pickles_and_the_callers_array(without_jit):
    network, table = create_abc_network(), np.array(NEW_C)
    variant = netpoly.compile(network).replace_tables({"C": table})
    fresh = netpoly.compile(network.replace_tables({"C": table}))
    table[:] = 0.5
    rows = pl.DataFrame({"C": ["c0", "c1", None]})
    for model in (variant, pickle.loads(pickle.dumps(variant)).replace_tables({"A": [0.3, 0.7]})):
        assert model.fingerprint == fresh.fingerprint
        codes = encode_rows(model, {"C": "c0"}, {})
        assert model.marginals(codes)[0] == pytest.approx(fresh.marginals(codes)[0])
        actual, expected = (each.score(rows, "A", mpe=True) for each in (model, fresh))
        assert actual["A=a0"].to_list() == pytest.approx(expected["A=a0"].to_list())
        assert actual["log_mpe"].to_list() == pytest.approx(expected["log_mpe"].to_list())


def test_underflow(without_jit):
    model, evidence = netpoly.compile(create_star(701), targets=["H"]), create_star_evidence(351, 350)
    expected = [0.2 * 0.1 / (0.2 * 0.1 + 0.8 * 0.9), 0.1]
    assert model.replace_tables({"H": [0.2, 0.8]}).query(evidence)["H"]["h0"] == pytest.approx(expected[0])
    assert model.sweep_tables({"H": [[0.2, 0.8], [0.5, 0.5]]}, evidence)[0][:, 0] == pytest.approx(expected)


@pytest.mark.parametrize("variant", ["cutset", "deferred", "interpreter", "standalone"])
def test_models_without_a_general_program(variant, monkeypatch, without_jit):
    network = create_grid(3)
    if variant == "deferred":
        monkeypatch.setattr("netpoly.driver.cached_compile._DEFERRAL_TERM_THRESHOLD", 0)
    options = {"cutset": {"max_memory": 3000, "form": "sliced"}, "standalone": {"standalone": True}}
    create_model = netpoly.interpret if variant == "interpreter" else netpoly.compile
    model = create_model(network, **options.get(variant, {}))
    first, last = network.variables[0], network.variables[-1]
    evidence, variants = {last: network.states(last)[0]}, [{first: [0.0, 1.0]}, {first: [0.9, 0.1]}]
    assert_posteriors(model.replace_tables(variants[0]), network.replace_tables(variants[0]), evidence)
    assert_sweep(model, network, variants, evidence)
    if variant == "cutset":
        with pytest.raises(TooLarge, match="cannot embed `tables`"):
            netpoly.compile(network, queries=["tables"], **options[variant])


@pytest.mark.usefixtures("without_jit", "input_policy")
def test_observed_variables_stay_required():
    model = netpoly.compile(create_abc_network(), observed=["A", "C"])
    variant = model.replace_tables({"C": NEW_C})
    assert variant.observed == ("A", "C")
    for call in (
        lambda: variant.query({"A": "a0"}),
        lambda: variant.marginals(encode_rows(model, {"A": "a0"})),
        lambda: model.sweep_tables({"C": [NEW_C]}, {"A": "a0"}),
    ):
        with pytest.raises(MissingObservation, match="'C'"):
            call()


def test_an_intervention_equals_that_on_the_network(without_jit):
    network = create_abc_network()
    model = netpoly.compile(network)
    assert_posteriors(model.do({"B": "b1"}), network.do({"B": "b1"}), {"C": "c1"})
    assert model.do({"B": {"b0": 0.25, "b1": 0.75}}).query({"A": "a0"})["B"]["b0"] == pytest.approx(0.25)


def create_gate_network():
    builder = Builder(states=["no", "yes"]).add("A", table=[0.5, 0.5]).add("B", table=[0.5, 0.5])
    return builder.add("G", parents=["A", "B"], gate="or", links={"A": [[1, 0], [0.2, 0.8]]}).build()


@pytest.mark.parametrize(
    ("method", "tables", "message"),
    [
        ("replace_tables", [1], "must be a dict"),
        ("replace_tables", {"Z": [1]}, "no variable 'Z'"),
        ("replace_tables", {"A": [0.5, 0.4]}, "row of the table of 'A' sums to 0.9"),
        ("replace_tables", {"A": [1.5, -0.5]}, "negative"),
        ("replace_tables", {"A": [np.nan, 1]}, "not a finite number"),
        ("replace_tables", {"A": [1, 0, 0]}, "has 3 entries"),
        ("replace_tables", {"A": {"leak": [1, 0]}}, "has a table, not a gate"),
        ("replace_tables", {"G": np.eye(2)}, "has a gate"),
        ("replace_tables", {"G": {"weights": [1, 2]}}, "only 'links' and 'leak'"),
        ("replace_tables", {"G": {"leak": [1, 0]}}, "has no leak"),
        ("replace_tables", {"G": {"links": {"B": np.eye(2)}}}, "no link for 'B'"),
        ("replace_tables", {"G": {"links": {"A": [[1, 0], [1, 1]]}}}, "link of 'G' from 'A' for A=yes sums"),
        ("sweep_tables", {}, "at least one"),
        ("sweep_tables", {"A": [0.5, 0.5]}, r"needs \(variant_count, 2\)"),
        ("sweep_tables", {"A": [[0.5, 0.5], [0.5, 0.4]]}, "In variant 1 .* sums to 0.9"),
        ("sweep_tables", {"A": np.eye(2), "B": [[1, 0]]}, "2 variants of the table of 'A', but 1"),
        ("do", {"G": "yes"}, "Call `do` on the network"),
    ],
)
def test_invalid_tables_are_rejected(method, tables, message, without_jit):
    with pytest.raises((ModelError, EvidenceError), match=message):
        getattr(netpoly.compile(create_gate_network()), method)(tables)


@pytest.mark.parametrize("states", [["no", "yes"], ["yes", "no"]])
def test_a_link_or_leak_may_be_one_probability(states, without_jit):
    builder = Builder(states=states).add("A", table=[0.3, 0.7])
    network = builder.add("G", parents=["A"], gate="or", links={"A": 0.5}, leak=0.5).build()
    model = netpoly.compile(network)
    variants = [{"G": {"links": {"A": link}, "leak": leak}} for link, leak in ((0.8, 0.1), (1, 0))]
    assert model.replace_tables(variants[0]).fingerprint == network.replace_tables(variants[0]).fingerprint
    assert_sweep(model, network, variants, {"G": "yes"})


@pytest.mark.parametrize("observed", [None, ["C"]])
def test_check_answers_for_the_new_tables(observed):
    variant = netpoly.compile(create_abc_network(), observed=observed).replace_tables({"C": NEW_C})
    assert check_model(variant, round_count=1).passed


def test_rounded_rows_are_normalised_as_in_a_network(without_jit):
    network = Network([Variable("X", list("abc"), table=[1, 0, 0], cuts=[1, 2], minimum=0)])
    tables = {"X": [0.333, 0.333, 0.333]}
    variant = netpoly.compile(network).replace_tables(tables)
    assert variant.fingerprint == network.replace_tables(tables).fingerprint
    assert variant.query().log_evidence == pytest.approx(0, abs=1e-15)


@pytest.mark.parametrize(
    ("name", "table", "expected"),
    [
        ("A", pd.Series({"a1": 0.8, "a0": 0.2}), [0.2, 0.8]),
        ("A", pd.Series([0.8, 0.2]), [0.8, 0.2]),
        ("C", pd.DataFrame([[1, 0], [0.25, 0.75]], ["b1", "b0"], ["c1", "c0"]), [[0.75, 0.25], [0, 1]]),
        ("C", pl.DataFrame({"c1": [0.25, 1], "c0": [0.75, 0]}), [[0.75, 0.25], [0, 1]]),
    ],
)
def test_state_labels_decide_the_order_of_a_dataframes_entries(name, table, expected, without_jit):
    network = create_abc_network()
    replaced = network.replace_tables({name: expected})
    assert network.replace_tables({name: table}) == replaced
    assert netpoly.compile(network).replace_tables({name: table}).fingerprint == replaced.fingerprint


def test_a_sweep_aligns_columns_that_are_named_after_states(without_jit):
    model = netpoly.compile(create_abc_network(), targets="A")
    values, _ = model.sweep_tables({"A": pd.DataFrame({"a1": [0.25], "a0": [0.75]})})
    assert values[0] == pytest.approx([0.75, 0.25])


def test_a_model_and_its_network_reject_a_soft_intervention_alike(without_jit):
    for each in (network := create_abc_network(), netpoly.compile(network)):
        with pytest.raises(EvidenceError, match="The intervention on 'A' sums to"):
            each.do({"A": {"a0": 0.3, "a1": 0.3}})


@pytest.fixture
def markov_network():
    builder = Builder("markov", states=["no", "yes"]).add("A").add("B").add("C", ["x", "y", "z"]).add("D")
    builder.potential(["A"], [1, 2]).potential(["A", "C"], [[1, 0, 3], [4, 5, 6]])
    return builder.potential(["B", "C"], range(1, 7)).potential(["B", "C"], range(6)).build()


@pytest.mark.parametrize("observed", [None, "B"])
def test_potentials_are_replaced_by_scope_or_index(markov_network, observed, without_jit):
    tables = {"A": [7, 1], ("A", "C"): [[0, 2, 1], [9, 0, 4]], 3: [6, 5, 4, 3, 2, 1]}
    network, evidence = markov_network.replace_tables(tables), {"B": "yes", "C": {"x": 0.5, "z": 1}}
    assert [potential.table[0] for potential in network.potentials] == [7, 0, 1, 6]
    original = netpoly.compile(markov_network, targets=["A", "C"], observed=observed)
    model = pickle.loads(pickle.dumps(original.replace_tables(tables)))
    assert model.fingerprint == network.fingerprint
    assert_posteriors(model, network, evidence)
    best = max(oracle.compute_joint(network, evidence).values()) / sum(oracle.compute_joint(network).values())
    assert model.find_top_assignments(2, evidence)[0].log_value == pytest.approx(math.log(best))
    for each in (model, netpoly.interpret(network)):
        assert_sweep(each, network, [{"A": [1, 0]}, {"A": [30, 50]}], evidence)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({("C", "A"): [1] * 6}, r"no potential \('C', 'A'\).* declared order: \('A',\), \('A', 'C'\)"),
        ({4: [1, 1]}, "no potential 4. Give an index below 4"),
        ({("B", "C"): [1] * 6}, r"potentials \[2, 3\] all have the scope"),
        ({"A": [1, 1], 0: [1, 1]}, "Two keys select"),
        ({"A": [1, -1]}, "negative"),
        ({"A": [1, 1, 1]}, r"shape \(3,\), but needs \(2,\)"),
    ],
)
def test_invalid_potentials_are_rejected(markov_network, tables, message, without_jit):
    for each in (markov_network, netpoly.compile(markov_network)):
        with pytest.raises(ModelError, match=message):
            each.replace_tables(tables)


def test_a_markov_network_refuses_interventions_and_embedded_tables(markov_network, without_jit):
    with pytest.raises(ModelError, match="An intervention needs arcs"):
        netpoly.compile(markov_network).do({"A": "no"})
    with pytest.raises(ModelError, match=r"`tables` needs a table for each variable, .* markov"):
        netpoly.compile(markov_network, queries=["tables"])


def test_a_shipped_module_needs_no_compiler(tmp_path):
    network = create_abc_network()
    netpoly.compile(network, tmp_path / "embedded.py", queries=["tables", "top", "impute"])
    netpoly.compile(network, tmp_path / "plain.py")
    script = f"""
import sys; sys.modules["netpoly"] = None
import polars as pl, embedded, plain, netpoly_runtime
variant = embedded.model.replace_tables({{"C": {NEW_C}}})
print(variant.fingerprint, round(variant.query()["C"]["c0"], 9))
print(variant.sweep_tables({{"A": [[1, 0], [0, 1]]}})[0][:, 4].round(9).tolist())
print(len(variant.find_top_assignments(9)))
print(variant.impute_missing(pl.DataFrame({{"B": [None], "C": ["c0"]}})).rows())
for call in (variant.retract, lambda: plain.model.replace_tables({{"A": [1, 0]}})):
    try:
        call()
    except netpoly_runtime.NetpolyError as error:
        print(str(error).split("`")[3])
"""
    assert run_python(script, cwd=tmp_path).splitlines() == [
        f"{network.replace_tables({'C': NEW_C}).fingerprint} 0.205",
        "[0.45, 0.1]",
        "6",
        "[('b0', 'c0')]",
        "--with retract,tables",
        "--with tables",
    ]


def test_a_frozen_module_keeps_its_embedded_tables(monkeypatch, without_jit):
    directory = Path(__file__).parents[1] / "frozen" / "format-2"
    network, model = (
        netpoly.read(directory / "models/lake.toml"),
        netpoly.load(directory / "variants/lake.py"),
    )
    monkeypatch.setattr(ProgramCompiler, "compile", lambda *_: pytest.fail("a program was compiled"))
    tables = {"depth": network.rows("depth")[:, ::-1]}
    model, network = model.replace_tables(tables), network.replace_tables(tables)
    assert model.fingerprint == network.fingerprint
    assert_posteriors(model, network, {"algae": "present"})
    assert model.mpe().log_value == pytest.approx(math.log(max(oracle.compute_joint(network).values())))
