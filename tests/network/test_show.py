"""Text and drawings of dynamic networks, influence diagrams and arc strengths."""

from xml.etree.ElementTree import fromstring

import polars as pl
import pytest
from click.testing import CliRunner

import netpoly
from example_networks import create_abc_network
from netpoly import TableError
from netpoly.cli.application import app
from netpoly.drawing import network_svg
from network.example_builders import create_oil_builder, create_pump_builder
from test_drawing import parse_boxes, parse_numbers


def run_show(builder, tmp_path, *options):
    netpoly.write(builder.build(), tmp_path / "model.toml")
    return CliRunner().invoke(app, ["show", str(tmp_path / "model.toml"), *map(str, options)])


def test_two_steps_are_drawn_in_separate_bands():
    svg = create_pump_builder().build()._repr_svg_()
    boxes = {box.texts[0]: box for box in parse_boxes(svg)}
    top = {name: parse_numbers(box.group.get("transform"))[1] for name, box in boxes.items()}
    assert sorted(top, key=top.get) == ["old", "wear[0]", "noise[0]", "wear[1]", "noise[1]"]
    assert {box.texts[0] for box in boxes["wear[0]"].below} == {"noise[0]", "wear[1]"}
    assert [text.text for text in fromstring(svg).findall("{*}text")] == ["static", "step 0", "step 1"]


def test_a_result_is_drawn_on_the_second_step():
    dynamic = create_pump_builder().build()
    result = netpoly.interpret(dynamic.initial_network, "wear").query({"noise": "yes"})
    boxes = {box.texts[0]: box for box in parse_boxes(network_svg(dynamic, result, {"noise": "yes"}))}
    assert [name for name, box in boxes.items() if len(box.texts) > 1] == ["wear[1]"]
    assert [name for name, box in boxes.items() if "observed" in box.title] == ["noise[1]"]


def test_decisions_are_rectangles_and_utilities_are_diamonds(tmp_path):
    builder = create_oil_builder().add_utility("<b>&", [], 1)
    assert run_show(builder, tmp_path, "--svg", tmp_path / "oil.svg").exit_code == 0
    graph = fromstring((tmp_path / "oil.svg").read_text("utf-8")).find("{*}g")
    shapes = {group.findtext("{*}text"): group[1] for group in graph.findall("{*}g")}
    assert (shapes["drill"].get("rx"), shapes["oil"].get("rx")) == ("0", "13")
    assert [len(shapes[name].get("points").split()) for name in ("profit", "<b>&")] == [8, 8]
    assert len(graph.findall("{*}path[@fill='none']")) == 4


def test_line_widths_follow_arc_strengths():
    def list_widths(**columns):
        svg = network_svg(create_abc_network(), arc_strengths=pl.DataFrame(columns))
        return [
            float(line.get("stroke-width")) for line in fromstring(svg).findall(".//{*}path[@fill='none']")
        ]

    assert list_widths(parent=["A", "C"], child=["B", "B"], strength=[1.0, 0.2]) == [5, 1.4]
    assert list_widths(parent=["A"], child=["C"], strength=[1.0]) == [0.5, 0.5]
    with pytest.raises(TableError, match="needs the columns"):
        list_widths(parent=["A"], child=["B"])
    with pytest.raises(TableError, match="A -> B must be from 0 to 1"):
        list_widths(parent=["A"], child=["B"], strength=[80])


def test_the_command_prints_the_structure(tmp_path):
    assert "interface  wear; 2 joint states" in run_show(create_pump_builder(), tmp_path).output
    assert run_show(create_pump_builder(), tmp_path, "-s", "network").output.splitlines() == [
        "static old {no, yes}",
        "wear {no, yes} given wear[t-1]",
        "noise {no, yes} given wear",
    ]
    lines = run_show(create_oil_builder(), tmp_path, "-s", "network").output.splitlines()
    assert (lines[0], lines[-1]) == ("decision drill {yes, no} given test", "utility profit given oil, drill")


@pytest.mark.parametrize("options", [["-s", "tree"], ["-t", "oil"]])
def test_the_command_refuses_options_of_ordinary_networks(tmp_path, options):
    result = run_show(create_oil_builder(), tmp_path, *options)
    assert result.exit_code == 1
    assert "not an influence diagram" in f"{result.output}{result.exception}"
