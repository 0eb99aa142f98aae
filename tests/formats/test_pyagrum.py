"""pyAgrum's node types, model classes and file formats, compared with pyAgrum's own posteriors."""

import importlib

import pytest
from hypothesis import given, settings

import netpoly
import oracle
from formats.samples import NETWORK
from netpoly import ModelError, Network, TooLarge, Variable
from strategies import networks

gum = pytest.importorskip("pyagrum")
pytestmark = pytest.mark.filterwarnings("ignore")


def assert_same_posteriors(model, network, inference_type=None, tolerance=1e-9):
    """Compare by node index, without evidence and then with each variable in its last state."""
    for observed in [None, *range(model.size())]:
        inference, evidence = (inference_type or gum.LazyPropagation)(model), {}
        if observed is not None:
            name = network.variables[observed]
            inference.addEvidence(observed, len(network.states(name)) - 1)
            evidence = {name: network.states(name)[-1]}
        result = netpoly.interpret(network).query(evidence)
        for node, name in enumerate(network.variables):
            expected = inference.posterior(node).tolist()
            assert list(result[name].values()) == pytest.approx(expected, abs=tolerance), (name, evidence)


def build_bayes_net(structure="A[2]->D[2];C[2]->D;B[3]->D;A->E[3]<-D"):
    gum.initRandom(1)
    return gum.fastBN(structure)


def build_roots(cardinality):
    return build_bayes_net(";".join(f"{name}[{cardinality}]" for name in "ABC"))


def test_noisy_or_has_the_right_probability():
    model = gum.fastBN("A;B")
    model.cpt("A").fillWith([0.3, 0.7])
    model.cpt("B").fillWith([0.6, 0.4])
    model.addNoisyOR(gum.LabelizedVariable("C", "", 2), 0)
    model.addWeightedArc("A", "C", 0.8)
    model.addWeightedArc("B", "C", 0.5)
    assert netpoly.interpret(model).query({})["C"]["1"] == pytest.approx(0.648)


@pytest.mark.parametrize("node_type", ["NoisyOR", "NoisyORCompound", "NoisyORNet", "NoisyAND", "Logit"])
def test_causal_independence_nodes(node_type):
    model = build_roots(2)
    getattr(model, f"add{node_type}")(gum.LabelizedVariable("Y", "", 2), 0.1)
    for parent, weight in (("C", 0.8), ("A", 0.5), ("B", 0.3)):
        model.addWeightedArc(parent, "Y", weight)
    assert_same_posteriors(model, netpoly.read(model))


@pytest.mark.parametrize(
    "node_type", ["OR", "AND", "EXISTS", "FORALL", "AMPLITUDE", "COUNT", "MAX", "MEDIAN", "MIN", "SUM"]
)
def test_aggregator_nodes(node_type):
    model, is_boolean = build_roots(3), node_type in ("OR", "AND", "EXISTS", "FORALL")
    getattr(model, f"add{node_type}")(gum.RangeVariable("Y", "", 0, 1 if is_boolean else 2))
    for parent in "CAB":
        model.addArc(parent, "Y")
    assert_same_posteriors(model, netpoly.read(model))


def test_an_implicit_table_above_the_limit_is_rejected():
    model = gum.fastBN(";".join(f"P{index}" for index in range(40)))
    model.addOR(gum.RangeVariable("Y", "", 0, 1))
    for parent in range(40):
        model.addArc(parent, 40)
    with pytest.raises(TooLarge, match="'Y'"):
        netpoly.read(model)


@pytest.mark.parametrize("suffix", [None, ".bifxml", ".net"])
def test_variable_types(tmp_path, suffix):
    model = build_bayes_net("D[0,1.5,10.123456789,20]->L{a|b}<-R[-1,1];E+[0,1,2]->N{0.5|2.5}<-I{3|7};L->N")
    if suffix:
        gum.saveBN(model, str(tmp_path / f"a{suffix}"))
    network = netpoly.read(tmp_path / f"a{suffix}" if suffix else model)
    assert_same_posteriors(model, network, tolerance=1e-5)
    assert {name: network.states(name) for name in network.variables} == {
        name: model.variable(name).labels() for name in model.names()
    }
    assert (network.variable("D").cuts, network.variable("E").cuts) == ((1.5, 10.123456789), (1,))
    assert netpoly.read(network.to_pyagrum()) == network


def test_cuts_are_exported(tmp_path):
    network = Network([Variable("x", ["low", "middle", "high"], table=[0.2, 0.5, 0.3], cuts=[-1, 14.5])])
    model = network.to_pyagrum()
    assert [model.variable("x").index(value) for value in ("-1e6", "-1", "14", "14.5", "1e6")] == [
        0,
        1,
        1,
        2,
        2,
    ]
    assert netpoly.read(model).variable("x").cuts == (-1, 14.5)
    assert_same_posteriors(model, network)
    netpoly.write(network, tmp_path / "a.net")
    assert_same_posteriors(gum.loadBN(str(tmp_path / "a.net")), network, tolerance=1e-6)


def test_a_fragment_is_read_unless_it_lacks_a_parent():
    model = build_bayes_net("A->B->C->D")
    fragment = gum.BayesNetFragment(model)
    fragment.installAscendants("C")
    assert_same_posteriors(fragment.toBN(), netpoly.read(fragment))
    fragment.uninstallNode("A")
    with pytest.raises(ModelError, match=r"lacks \['A'\]"):
        netpoly.read(fragment)


@pytest.mark.parametrize("from_file", [False, True])
def test_markov_random_fields(tmp_path, from_file):
    module = importlib.import_module("pyagrum.markov_random_field")
    gum.initRandom(1)
    model = module.fastMRF("A[2]--B[3];C[2]--D[2]")
    model.addFactor(["D", "A", "B"]).fillWith([float(value) for value in range(1, 13)])
    model.saveUAI(str(tmp_path / "a.uai"))
    network = netpoly.read(tmp_path / "a.uai" if from_file else model)
    assert_same_posteriors(model, network, module.ShaferShenoyMRFInference, 1e-5)


@pytest.mark.parametrize(
    ("module_name", "class_name", "argument_count"),
    [
        ("credal_net", "CredalNet", 0),
        ("clg", "CLG", 0),
        ("ctbn", "CTBN", 0),
        ("bnmixture", "BNMixture", 0),
        ("causal_model", "CausalModel", 1),
        ("prm", "PRMexplorer", 0),
    ],
)
def test_other_model_classes_are_rejected(module_name, class_name, argument_count):
    model_type = getattr(pytest.importorskip(f"pyagrum.{module_name}"), class_name)  # CLG needs IPython.
    with pytest.raises(ModelError, match=f"{class_name} is not a model.*Bayesian or Markov"):
        netpoly.read(model_type(*[build_bayes_net()] * argument_count))


@pytest.mark.parametrize("extension", gum.availableBNExts().split("|"))
def test_every_file_format_is_read_or_rejected_with_a_remedy(tmp_path, extension):
    importlib.import_module("pyagrum.prm")  # Registers the .o3prm writer.
    model, path = build_bayes_net(), tmp_path / f"a.{extension}"
    gum.saveBN(model, str(path))
    if extension in ("bif", "net", "bifxml", "uai"):
        assert_same_posteriors(model, netpoly.read(path), tolerance=1e-5)
    else:
        with pytest.raises(ModelError, match=r"\.bifxml|pass the object"):
            netpoly.read(path)


@pytest.mark.parametrize("suffix", [".bif", ".bifxml", ".net"])
def test_pyagrum_reads_written_files(tmp_path, suffix):
    netpoly.write(NETWORK, tmp_path / f"a{suffix}")
    assert_same_posteriors(gum.loadBN(str(tmp_path / f"a{suffix}")), NETWORK, tolerance=1e-6)


@pytest.mark.parametrize("suffix", [".uai", ".xdsl"])
def test_single_parent_tables_pass_in_both_directions(tmp_path, suffix):
    """With several parents, pyAgrum's row order differs from these formats'."""
    root = Variable("0", ["0", "1"], table=[0.3, 0.7])
    network, path = (
        Network([root, Variable("1", ["0", "1"], ["0"], [0.9, 0.1, 0.2, 0.8])]),
        tmp_path / f"a{suffix}",
    )
    netpoly.write(network, path)
    model = gum.loadBN(str(path))
    assert_same_posteriors(model, network, tolerance=1e-6)
    gum.saveBN(model, str(path))
    assert netpoly.read(path) == network


def test_an_exported_model_has_the_same_posteriors():
    assert_same_posteriors(NETWORK.to_pyagrum(), NETWORK)
    with pytest.raises(ModelError, match="possibilistic-min"):
        Network([Variable("A", ["a", "b"])], "possibilistic-min").to_pyagrum()


@settings(max_examples=30)
@given(bayesian=networks("bayesian", gates=False), markov=networks("markov", max_variables=4))
def test_objects_round_trip(bayesian, markov):
    assert netpoly.read(bayesian.to_pyagrum()) == bayesian
    assert oracle.compute_joint(netpoly.read(markov.to_pyagrum())) == pytest.approx(
        oracle.compute_joint(markov)
    )
