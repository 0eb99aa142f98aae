"""Model files with votes, steps and decisions keep their meaning. If a test fails, change the code."""

from pathlib import Path

import pytest

import netpoly
import oracle

DIRECTORY = Path(__file__).parents[1] / "frozen/format-2/definitions"
FINGERPRINTS = {
    "vote": "182ed7ee1c2cc03b0da90bbb796c9a711b4b0f44901494f594c28e944a9b4e82",
    "dynamic": "6478daff064dad2c4497bcfad86d283b487ed4a15595fc01c8b2a41f1296cb32",
    "diagram": "5e6f5a9338f2fcbd42c7194d97699cfac18220f148221b6c6af4a30effe7f23b",
    "dynamic_diagram": "ad9991ffa7a55c6f212a6d20b78218b7e1a181dc2caecdda78a89d117204b5d2",
}


def read_definition(name):
    return netpoly.read(DIRECTORY / f"{name}.toml")


@pytest.mark.parametrize("name", FINGERPRINTS)
def test_the_fingerprint_is_unchanged(name):
    assert read_definition(name).fingerprint == FINGERPRINTS[name]


def test_the_vote_counts_its_links_and_its_leak():
    posterior, _ = oracle.compute_posterior(read_definition("vote"))
    with_storm = 1 - (1 - 0.9 * (1 - 0.4 * 0.9)) * 0.7 * 0.95
    assert posterior["outage"]["yes"] == pytest.approx(0.2 * with_storm + 0.8 * 0.1 * 0.9 * 0.05)


def test_the_dynamic_network_keeps_its_axes():
    network = read_definition("dynamic").unroll(2)
    assert network.table("load[1]")[1, 0].tolist() == [0.95, 0.05]
    assert network.table("worn[0]")[:, 0] == pytest.approx([0.05, 1 - 0.8 * 0.95])
    assert network.parents("worn[1]") == ("load[1]", "worn[0]", "load[0]")
    assert network.table("worn[1]")[0, 0, 1, 0] == pytest.approx(1 - 0.1 * 0.9)
    assert network.parents("scrapped") == ("worn[1]",)


def test_the_diagrams_keep_their_utilities():
    diagram, unrolled = read_definition("diagram"), read_definition("dynamic_diagram").unroll(2)
    assert (diagram.table("profit")[2].tolist(), diagram.table("fee")) == ([200, -1e23], -10)
    assert unrolled.utilities == ("licence", "switching[0]", "switching[1]", "reserve")
    assert unrolled.table("switching[0]").tolist() == [0.7, 1]
    assert unrolled.table("switching[1]")[1, 0] == 0.9
