"""A network, with its posteriors as bars."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from math import isnan
from numbers import Real
from typing import Any

import networkx as nx

from netpoly.drawing.sugiyama.layering import Edge
from netpoly.drawing.svg import (
    AMBER,
    BLUE,
    GREEN,
    MUTED_COLOUR,
    ROSE,
    VIOLET,
    WHITE,
    Box,
    BoxStyle,
    Label,
    check_size_limit,
    draw_diagram,
    draw_diamond,
    draw_frame,
    draw_text_box,
    format_element,
    translate_markup,
)
from netpoly.network.definition import Network, Variable, require_arcs
from netpoly.network.diagram import InfluenceDiagram
from netpoly.network.document import AnyNetwork, require_plain_network
from netpoly.network.dynamic import DynamicNetwork
from netpoly_runtime.errors import EvidenceError, TableError, TooLarge
from netpoly_runtime.results.notebook_html import MAX_NOTEBOOK_VARIABLES, PALE, SOLID, TRACK, Bar, list_bars
from netpoly_runtime.results.posterior import Result
from netpoly_runtime.semiring import is_possibilistic

_PADDING, _HEADER_HEIGHT, _ROW_HEIGHT, _BAR_WIDTH = 9, 26, 17, 60
_MIN_ARC_WIDTH, _MAX_ARC_WIDTH = 0.5, 5.0
_POTENTIAL_STYLE = BoxStyle(MUTED_COLOUR, MUTED_COLOUR)


def network_svg(
    net: AnyNetwork,
    result: Result | None = None,
    evidence: Mapping[str, Any] | None = None,
    *,
    arc_strengths: Any = None,
) -> str:
    """Return SVG text. The variables in `result` get bars, and those in `evidence` are highlighted.

    A dynamic network is drawn as its first two steps, and `result` and `evidence` belong to the second.
    arc_strengths: a table with the columns `parent`, `child` and `strength` (0 to 1), drawn as line widths.
    """
    for name in result or ():
        if result and tuple(result[name]) != net.states(name):
            raise EvidenceError(f"The result is from another network: {name!r} has other states there.")
    observed = {net.variable(name).name for name, value in (evidence or {}).items() if _is_observed(value)}
    bars = {name: list_bars(result, name) for name in result} if result else {}
    if arc_strengths is not None:
        require_arcs(require_plain_network(net, "arc_strengths"), "arc_strengths")
    drawn, groups = net, {}
    if isinstance(net, DynamicNetwork):
        drawn, groups = net.unroll(2), _group_steps(net)
        bars = {net.format_copy_name(name, 1): value for name, value in bars.items()}
        observed = {net.format_copy_name(name, 1) for name in observed}
    assert not isinstance(drawn, DynamicNetwork)
    require_drawable(drawn)
    decisions, utilities = (
        (drawn.decisions, drawn.utilities) if isinstance(drawn, InfluenceDiagram) else ((), ())
    )
    variables = [drawn.variable(name) for name in drawn.variables]
    boxes = [
        _draw_decision(variable, variable.name in observed)
        if variable.name in decisions
        else _draw_variable(
            variable, *bars.get(variable.name, ([], "")), variable.name in observed, bool(decisions)
        )
        for variable in variables
    ]
    boxes += map(_draw_utility, utilities)
    indices = {name: index for index, name in enumerate((*drawn.variables, *utilities))}
    squares: list[Box] = []
    if isinstance(drawn, Network) and drawn.kind == "markov":
        squares, edges = _draw_potentials(drawn)
    else:
        edges = [(indices[parent], indices[child]) for parent, child in drawn.arcs]
    bands = {
        caption: [indices[name] for name in names if name in indices] for caption, names in groups.items()
    }
    has_necessity = is_possibilistic(net.kind)
    legend_entries = [
        (result and has_necessity, BoxStyle(PALE, PALE), "possibility Π"),
        (result, BoxStyle(SOLID, SOLID), "necessity N" if has_necessity else "probability"),
        (observed, AMBER, "observed"),
        (any(variable.gate for variable in variables), VIOLET, "gate"),
        (squares, _POTENTIAL_STYLE, "potential"),
        (decisions, GREEN, "decision"),
        (utilities, ROSE, "utility"),
    ]
    return draw_diagram(
        f"A {net.kind} {net.description.partition(' ')[2]} of {len(net):,} variables",
        boxes + squares,
        edges,
        [(style, caption) for is_used, style, caption in legend_entries if is_used],
        arrows=net.kind != "markov",
        edge_widths=() if arc_strengths is None else _compute_arc_widths(drawn.arcs, arc_strengths),
        groups={caption: group for caption, group in bands.items() if group},
    )


def draw_for_notebook(network: AnyNetwork) -> str | None:
    """Return None above the notebook's variable limit, which makes the notebook show text."""
    if len(network) <= MAX_NOTEBOOK_VARIABLES:
        with suppress(TooLarge):
            return network_svg(network)
    return None


def require_drawable(network: Network | InfluenceDiagram) -> None:
    check_size_limit(len(network), sum(len(network.variable(name).parents) for name in network))


def _group_steps(network: DynamicNetwork) -> dict[str, list[str]]:
    """Return the unrolled names of two steps, by the caption of their band."""
    groups: dict[str, list[str]] = {"static": [], "step 0": [], "step 1": [], "terminal": []}
    for name in (*network.variables, *network.utilities):
        if network.is_static(name) or network.is_terminal(name):
            groups["static" if network.is_static(name) else "terminal"].append(name)
        else:
            for step in (0, 1):
                groups[f"step {step}"].append(network.format_copy_name(name, step))
    return groups


def _compute_arc_widths(arcs: Sequence[tuple[str, str]], table: Any) -> list[float]:
    """An arc that the table lists only in reverse has that row's strength, and an unlisted one has 0."""
    try:
        rows = zip(*(list(table[column]) for column in ("parent", "child", "strength")), strict=True)
        strengths = {(str(parent), str(child)): float(strength) for parent, child, strength in rows}
    except Exception as error:  # Each data frame library has its own error for a missing column.
        raise TableError(
            "arc_strengths needs the columns 'parent', 'child' and a numeric 'strength'."
        ) from error
    for (parent, child), strength in strengths.items():
        if not 0 <= strength <= 1:
            raise TableError(f"The strength of {parent} -> {child} must be from 0 to 1, not {strength}.")
    return [
        _MIN_ARC_WIDTH + (_MAX_ARC_WIDTH - _MIN_ARC_WIDTH) * strengths.get(arc, strengths.get(arc[::-1], 0))
        for arc in arcs
    ]


def _is_observed(finding: object) -> bool:
    return finding is not None and not (isinstance(finding, Real) and isnan(finding))


def _draw_potentials(network: Network) -> tuple[list[Box], list[Edge]]:
    """A potential over two variables is an edge, and a wider one is a square joined to its variables."""
    indices = {name: index for index, name in enumerate(network.variables)}
    graph = nx.empty_graph(len(indices))
    squares: list[Box] = []
    for potential in network.potentials:
        scope = [indices[name] for name in potential.scope]
        if len(scope) == 2:
            graph.add_edge(*scope)
        elif len(scope) > 2:
            graph.add_edges_from((len(indices) + len(squares), node) for node in scope)
            squares.append(Box(12, 12, draw_frame(12, 12, _POTENTIAL_STYLE, 2), ", ".join(potential.scope)))
    # Edges point away from one variable of each component, which keeps them short and the graph acyclic.
    starts = sorted(map(min, nx.connected_components(graph)))
    rank = {node: (depth, node) for depth, nodes in enumerate(nx.bfs_layers(graph, starts)) for node in nodes}
    return squares, [(a, b) if rank[a] < rank[b] else (b, a) for a, b in graph.edges]


def _draw_decision(variable: Variable, observed: bool) -> Box:
    label, title = Label.fit(variable.name, 13, bold=True), f"{variable.name}: {', '.join(variable.states)}"
    return draw_text_box([label], AMBER if observed else GREEN, title, radius=0, padding=7)


def _draw_utility(name: str) -> Box:
    label = Label.fit(name, 13, bold=True)
    width, height = round(1.5 * label.width) + 20, 46
    content = draw_diamond(width, height, ROSE) + label.render(width / 2, height / 2, "middle")
    return Box(width, height, content, name, is_diamond=True)


def _draw_variable(
    variable: Variable, state_bars: Sequence[Bar], note: str, observed: bool, is_round: bool
) -> Box:
    """is_round: whether to round the ends, which sets a chance variable apart from a decision."""
    name, style = Label.fit(variable.name, 13, bold=True), AMBER if observed else BLUE
    gate = (
        draw_text_box([Label(variable.gate.function, 11)], VIOLET, padding=0)
        if variable.gate
        else Box(0, 0, "")
    )
    min_width = name.width + gate.width + 2 * _PADDING + (4 if variable.gate else 0)
    body = _draw_bar_chart(state_bars, note, min_width) if state_bars else Box(min_width, 0, "")
    width, height = body.width, _HEADER_HEIGHT + body.height
    radius = height / 2 if is_round and not state_bars else 6
    parts = [
        draw_frame(width, height, BoxStyle(WHITE.fill if state_bars else style.fill, style.stroke), radius),
        format_element(
            "path",
            d=f"M.5 {_HEADER_HEIGHT}V6q0-5.5 5.5-5.5H{width - 6}q5.5 0 5.5 5.5V{_HEADER_HEIGHT}z",
            fill=style.fill,
        )
        * bool(state_bars),
        name.render(_PADDING, _HEADER_HEIGHT / 2)
        if state_bars or variable.gate
        else name.render(width / 2, _HEADER_HEIGHT / 2, "middle"),
        translate_markup(gate.content, width - gate.width - 5, 5) if variable.gate else "",
        body.content,
    ]
    title = f"{variable.name}{' (observed)' * observed}: {', '.join(variable.states)}"
    return Box(width, height, "".join(parts), title)


def _draw_bar_chart(state_bars: Sequence[Bar], note: str, min_width: float) -> Box:
    """Return the area below the name: for each state its label, its bar and its values."""
    states = [Label.fit(bar.state, bold=bar.best) for bar in state_bars]
    column_count = len(state_bars[0].values)
    label_width = _PADDING + max(state.width for state in states) + 6
    tie_width = 22 * any(bar.tied for bar in state_bars)
    right = _PADDING + 44 * column_count + tie_width
    width = max(min_width, label_width + _BAR_WIDTH + right, Label(note, 11).width + 2 * _PADDING)
    left, y, parts = width - right - _BAR_WIDTH, _HEADER_HEIGHT + 4 + _ROW_HEIGHT / 2, []

    def render_values(texts: Sequence[str], y: float, fill: str | None = None) -> list[str]:
        start = width - right + 44
        return [
            Label(text, 11).render(start + 44 * index, y, "end", fill) for index, text in enumerate(texts)
        ]

    if column_count > 1:
        parts += render_values("ΠN", y - 1, MUTED_COLOUR)
        y += _ROW_HEIGHT - 3
    for bar, state in zip(state_bars, states, strict=True):
        parts += [state.render(_PADDING, y), *render_values(bar.formatted_values, y)]
        for fraction, colour in ((1, TRACK), *bar.fills):
            if fraction:
                parts.append(
                    format_element(
                        "rect", x=left, y=y - 5, width=fraction * _BAR_WIDTH, height=10, rx=2, fill=colour
                    )
                )
        if bar.tied:
            parts.append(Label("tie", 11).render(width - _PADDING, y, "end", MUTED_COLOUR))
        y += _ROW_HEIGHT
    if note:
        parts.append(Label(note, 11).render(_PADDING, y, fill=MUTED_COLOUR))
        y += _ROW_HEIGHT
    return Box(width, y - _ROW_HEIGHT / 2 + 4 - _HEADER_HEIGHT, "".join(parts))
