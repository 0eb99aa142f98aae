"""Files written by other tools."""

import json

import pytest

import netpoly
from netpoly.formats.uai import read_evidence

CAUSES = {
    "bif/refuse_short_table.bif": "'n6' has 10 numbers, but needs 12",
    "bif/refuse_partial_rows_carpo.bif": "Rows are missing from the table of 'N5'",
    "net/refuse_continuous_waste.net": "'E' is a continuous node",
    "xdsl/refuse_equations.xdsl": "'tra' is a continuous equation node",
    "uai/refuse_child_first.uai": "child written first",
    "dsc/refuse_repeated_rows.dsc": r"'vars' repeats the row \(0, 0\)",
}
CLASSES = {
    "xmlbif/refuse_decision_oil.xml": netpoly.InfluenceDiagram,
    "xdsl/refuse_decision.xdsl": netpoly.InfluenceDiagram,
    "dne/refuse_decision.dne": netpoly.InfluenceDiagram,
    "xdsl/refuse_temporal.xdsl": netpoly.DynamicNetwork,
}


@pytest.mark.parametrize("format_name", ["bif", "xmlbif", "net", "xdsl", "uai", "dsc", "dne"])
def test_every_file_gives_its_expected_answers(shared, format_name):
    root = shared / "formats" / "open"
    entries = json.loads((root / "expected.json").read_bytes())
    names = [name for name in entries if name.startswith(f"{format_name}/")]
    assert names
    for name in names:
        expected = entries[name]
        if name in CLASSES:
            assert isinstance(netpoly.read(root / name), CLASSES[name])
            continue
        if "refuse" in expected:
            with pytest.raises(netpoly.ModelError, match=rf"{name}:\d+: .*{CAUSES.get(name, '')}"):
                netpoly.read(root / name)
            continue
        model, tolerance = netpoly.interpret(netpoly.read(root / name)), expected["tolerance"]
        for evidence, key in (({}, "prior"), (expected["evidence"], "posterior")):
            result = model.query(evidence)
            for variable, values in expected[key].items():
                assert dict(result[variable]) == pytest.approx(values, abs=tolerance), (name, variable)
        assert result.log_evidence == pytest.approx(expected["log_evidence"], abs=tolerance), name
        if (root / f"{name}.evid").exists():
            assert read_evidence(root / f"{name}.evid") == expected["evidence"]


@pytest.mark.parametrize("suffix", [".bif", ".xml", ".net", ".xdsl"])
@pytest.mark.parametrize("name", ["child", "hailfinder", "munin1"])
def test_standard_networks_round_trip(shared, tmp_path, name, suffix):
    network = netpoly.read(shared / "networks" / f"{name}.bif.gz")
    netpoly.write(network, tmp_path / f"copy{suffix}")
    assert netpoly.read(tmp_path / f"copy{suffix}") == network
