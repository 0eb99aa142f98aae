import math
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from itertools import combinations, pairwise, product
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import strategies
from netpoly import EvidenceError, Network, Potential, TooLarge, Variable
from netpoly.cli.application import app
from netpoly.drawing import network_svg
from netpoly.drawing.networks import draw_for_notebook
from netpoly.drawing.sugiyama.coordinates import compute_layout
from netpoly.inspection import StageInspector
from netpoly_runtime.results.notebook_html import format_bar_value, format_result_html

ROOT = Path(__file__).parents[1]
SPECIAL_NAMES = [
    "<script>alert(1)</script>",
    'a"b\\c & d',
    "a\n\0\x1b\ufffe\u202eb",
    "W" * 9999,
    "漢" * 99,
    "âge",
]


@dataclass
class ParsedBox:
    """A box parsed from the SVG, with the boxes that its outgoing edges lead to."""

    group: Element
    below: list = field(default_factory=list)

    @property
    def texts(self):
        return [text.text for text in self.group.findall(".//{*}text")]

    @property
    def title(self):
        return self.group.findtext("{*}title")

    def contains_point(self, x, y):
        left, top = parse_numbers(self.group.get("transform"))
        width, height = (float(self.group.find("{*}rect").get(side)) for side in ("width", "height"))
        return left <= x <= left + width and top - 0.1 <= y <= top + height + 0.1


def parse_numbers(text):
    return [float(permutation) for permutation in re.findall(r"-?[\d.]+", text)]


def parse_boxes(svg):
    graph = fromstring(svg).find("{*}g")
    boxes = [ParsedBox(group) for group in graph.findall("{*}g")]
    for line in graph.findall("{*}path[@fill='none']"):
        path = parse_numbers(line.get("d"))
        [upper] = (box for box in boxes if box.contains_point(*path[:2]))
        [lower] = (box for box in boxes if box.contains_point(path[-3], path[-1]))
        upper.below.append(lower)
    return boxes


def draw_posteriors(network, evidence):
    return network_svg(network, netpoly.interpret(network).query(evidence), evidence)


def build_chain(length):
    step = [[0.9, 0.1], [0.2, 0.8]]
    later = (Variable(f"X{i}", ["0", "1"], [f"X{i - 1}"], step) for i in range(1, length))
    return Network([Variable("X0", ["0", "1"], table=[0.5, 0.5]), *later])


@pytest.fixture(scope="module")
def special_name_network():
    variables = [
        Variable(name, SPECIAL_NAMES, table=[1, 1, 1e-120, 0.9999, 0.3, 0]) for name in SPECIAL_NAMES
    ]
    return Network(variables, "possibilistic-min")


@given(st.data())
def test_boxes_overlap_no_box_and_no_edge(data):
    sizes = data.draw(st.lists(st.tuples(st.integers(12, 200), st.integers(12, 99)), min_size=2, max_size=25))
    edges = data.draw(st.lists(st.sampled_from(list(combinations(range(len(sizes)), 2))), max_size=60))
    layout = compute_layout(sizes, edges, 26)
    boxes = [(x, y, x + w, y + h) for (x, y), (w, h) in zip(layout.corners, sizes, strict=True)]
    spans = [
        (min(x0, x1), y0, max(x0, x1), y1)
        for edge_path in layout.edge_paths
        for (x0, y0), (x1, y1) in pairwise(edge_path)
    ]
    for a, b in (*combinations(boxes, 2), *product(boxes, spans)):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
    for left, top, right, bottom in boxes + spans:
        assert -1 <= left <= right <= layout.size[0]
        assert 0 <= top <= bottom <= layout.size[1]


def test_a_shuffled_tree_has_no_crossings():
    permutation = np.random.default_rng(0).permutation(15).tolist()
    edge_paths = compute_layout(
        [(40, 20)] * 15, [(permutation[(i - 1) // 2], permutation[i]) for i in range(1, 15)], 30
    ).edge_paths
    for a, b in combinations(edge_paths, 2):
        assert a[0][1] != b[0][1] or (a[0][0] < b[0][0]) == (a[-1][0] < b[-1][0])


def test_a_star_wraps_into_several_rows():
    assert (
        compute_layout([(100, 30)] * 201, [(0, leaf) for leaf in range(1, 201)], 44).size[0] < 200 * 100 / 3
    )


@settings(max_examples=40)
@given(strategies.networks().filter(lambda network: network.kind != "markov"))
def test_the_arrows_are_the_arcs(network):
    boxes = dict(zip(network.variables, parse_boxes(draw_posteriors(network, {})), strict=True))
    for name, box in boxes.items():
        assert box.below == [boxes[child] for child in network.variables if name in network.parents(child)]


def test_boxes_show_bars_values_and_observations():
    network = netpoly.read(ROOT / "examples/car.toml")
    boxes = parse_boxes(draw_posteriors(network, {"engine": "dead", "tank": None, "lights": math.nan}))
    assert [box.texts for box in boxes if "(observed)" in box.title] == [
        ["engine", "or", "starts", "0", "dead", "1"]
    ]
    age = parse_boxes(draw_posteriors(network, {}))[0]
    assert age.texts == ["battery_age", "new", "0.700", "old", "0.300"]
    assert [float(bar.get("width")) for bar in age.group.findall("{*}rect[@height='10']")] == [60, 42, 60, 18]


def test_possibilistic_boxes_show_necessity_and_ties():
    a, b = (
        Variable("A", ["a0", "a1"], table=[1, 0.8]),
        Variable("B", ["b0", "b1"], ["A"], [[1, 0.3], [1, 0.5]]),
    )
    network = Network([a, b, Variable("C", ["c0", "c1"])], "possibilistic-min")
    first, _, last = parse_boxes(draw_posteriors(network, {"B": "b1"}))
    assert first.texts == ["A", "Π", "N", "a0", "0.300", "0", "a1", "1", "0.700"]
    assert last.texts == ["C", "Π", "N", "c0", "1", "0", "tie", "c1", "1", "0", "tie"]
    rows = fromstring(format_result_html(netpoly.interpret(network).query({"B": "b1"}))).findall(
        ".//tbody/tr"
    )
    assert list(rows[1].itertext()) == ["a1", "1", "0.700"]
    assert list(rows[4].itertext()) == ["C", "c0", "1", "0", "tie"]
    assert re.findall(r"width:([\d.]+)%", "".join(d.get("style") for d in rows[1].iter("div"))) == [
        "100.0",
        "70.0",
    ]


def test_a_markov_network_has_lines_and_squares():
    potentials = [Potential(list(scope), np.ones(2 ** len(scope))) for scope in ("A", "AB", "BA", "BCD")]
    svg = draw_posteriors(Network([Variable(name, ["0", "1"]) for name in "ABCDE"], "markov", potentials), {})
    a, b, c, d, e, square = parse_boxes(svg)
    assert (a.below, b.below, square.below, e.below) == ([b], [square], [c, d], [])
    assert len(fromstring(svg).find("{*}g").findall("{*}path")) == 4


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (1e-12, "1e-12"), (4e-4, "4e-4"), (0.25, "0.250"), (1 - 1e-12, ">0.999")]
)
def test_values_near_0_and_1_are_not_rounded_to_them(value, text):
    assert format_bar_value(value) == text


def test_the_least_probable_of_many_states_are_omitted():
    network = Network([Variable("A", [f"s{i}" for i in range(40)], table=np.arange(40) / 780)])
    texts = parse_boxes(draw_posteriors(network, {}))[0].texts
    assert texts[1::2] == [*(f"s{i}" for i in range(28, 40)), "28 more, at most 0.035"]


def test_a_result_from_another_network_is_rejected():
    other = Network([Variable("X0", ["a", "b"], table=[0.5, 0.5])])
    with pytest.raises(EvidenceError, match="another network"):
        network_svg(build_chain(2), netpoly.interpret(other).query({}))


@settings(max_examples=30)
@given(strategies.networks(max_variables=4), st.randoms())
def test_the_drawn_circuit_computes_the_polynomial(network, random):
    weights = {
        name: {state: random.uniform(0.1, 1) for state in network.states(name)} for name in network.variables
    }
    lam = {f"{name}={state}": weight for name in weights for state, weight in weights[name].items()}
    operations = {"+": sum, "×": math.prod, "max": max, "min": min}

    def evaluate_box(box):
        sign = box.texts[0].split()[0]
        if sign == "λ" or not box.below:
            return lam[box.title] if sign == "λ" else float(box.title)
        operands = [evaluate_box(operand) for operand in box.below]
        if sign not in operations:
            return operands[0]
        return operations[sign]([*operands, float(box.title)] if box.title else operands)

    stages, expected = StageInspector(network, None, None, False), netpoly.interpret(network).query(weights)
    polynomial = netpoly.polynomial(network)
    f = float(polynomial.subs({symbol: lam[symbol.name[7:-1]] for symbol in polynomial.free_symbols}))
    assert evaluate_box(parse_boxes(stages.draw_stage("polynomial", {}))[-1]) == pytest.approx(f)
    outputs = {box.title: box for box in parse_boxes(stages.draw_stage("terms", {}))}
    for name, state in [(key, label) for key in weights for label in weights[key]]:
        joint = evaluate_box(outputs[f"f({name}={state})"])
        if network.kind == "possibilistic-min":
            assert (1 if joint == f else joint) == expected[name][state]
        else:
            assert joint / f == pytest.approx(expected[name][state])


def test_each_separator_is_what_its_cliques_share(shared):
    boxes = parse_boxes(
        StageInspector(netpoly.read(shared / "networks/asia.bif.gz"), None, None, False).draw_stage(
            "tree", {}
        )
    )
    cliques = [box for box in boxes if box.texts[-1].endswith("entries")]
    links = [(upper, middle, *middle.below) for upper in cliques for middle in upper.below]
    assert (len(cliques), len(links)) == (6, 5)
    for link in links:
        upper, middle, lower = (set(box.title.split(", ")) for box in link)
        assert middle == upper & lower


def test_names_are_escaped(special_name_network):
    for markup in (
        draw_posteriors(special_name_network, {}),
        format_result_html(netpoly.interpret(special_name_network).query({})),
    ):
        root = fromstring(markup.encode())
        assert not root.findall(".//{*}script")
        assert {*SPECIAL_NAMES[:2], r"a\n\x00\x1b\ufffe\u202eb", "âge"} <= set(root.itertext())


def test_text_fits_its_box_in_a_browser(special_name_network):
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    stages = StageInspector(special_name_network, SPECIAL_NAMES[:1], SPECIAL_NAMES[3:4], False)
    drawings = [
        draw_posteriors(special_name_network, {}),
        stages.draw_stage("tree", {}),
        stages.draw_stage("terms", {}),
    ]
    drawings.append(draw_posteriors(netpoly.read(ROOT / "examples/course.toml"), {}))
    find_overflowing_text = """texts => texts.filter(text => {
        const own = text.getBBox(), box = text.parentNode.querySelector('rect').getBBox();
        const bar = text.parentNode.querySelector('rect[height="10"]')?.getBBox();
        const isState = bar && text.getAttribute('font-size') == 12;
        return own.x < 0 || own.x + own.width > (isState ? bar.x : box.width);
    }).map(text => text.textContent)"""
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_content("".join(drawings))
        texts = page.locator("svg > g:first-of-type text")
        assert texts.count() > 300
        assert texts.evaluate_all(find_overflowing_text) == []


def test_a_notebook_falls_back_to_text():
    small, large = build_chain(150), build_chain(151)
    assert len(parse_boxes(draw_for_notebook(small))) == 150
    assert draw_for_notebook(large) is None
    assert "<table" in format_result_html(netpoly.interpret(small).query({}))
    result = netpoly.interpret(large).query({})
    assert fromstring(format_result_html(result)).findtext("pre") == repr(result)


def test_oversized_drawings_raise_too_large():
    with pytest.raises(TooLarge, match=r"2,501 boxes .* limits are 2,500"):
        network_svg(build_chain(2501))
    with pytest.raises(TooLarge, match="cross layers more than 100,000"):
        compute_layout([(20, 20)] * 500, [*pairwise(range(500)), *((0, node) for node in range(2, 500))], 30)


def test_same_bytes_under_any_hash_seed():
    code = "import netpoly, netpoly.drawing as d; print(d.network_svg(netpoly.read('examples/course.toml')))"
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


def test_the_manuals_pictures_are_what_its_commands_draw(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    manual = "\n".join(page.read_text(encoding="utf-8") for page in sorted(ROOT.glob("docs/*.md")))
    commands = re.findall(r"^netpoly (show .*) --svg (docs/images/\S+)$", manual, re.MULTILINE)
    assert {ROOT / picture for _, picture in commands} == set(ROOT.glob("docs/images/drawing-*.svg"))
    for command, picture in commands:
        CliRunner().invoke(
            app, [*command.split(), "--svg", str(tmp_path / "new.svg")], catch_exceptions=False
        )
        same = (tmp_path / "new.svg").read_bytes() == (ROOT / picture).read_bytes()
        assert same, f"Run: netpoly {command} --svg {picture}"
