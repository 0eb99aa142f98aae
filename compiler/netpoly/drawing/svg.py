"""SVG with no style sheet, script or id, so that any number of drawings can be embedded in any page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from unicodedata import east_asian_width

from netpoly.drawing.sugiyama.coordinates import Layout, Point, compute_layout
from netpoly.drawing.sugiyama.layering import Edge
from netpoly_runtime.errors import TooLarge
from netpoly_runtime.results.notebook_html import make_printable

MAX_BOXES, MAX_EDGES = 2_500, 10_000

TEXT_COLOUR, MUTED_COLOUR, EDGE_COLOUR, BACKGROUND_COLOUR = "#1c2430", "#566173", "#7d8899", "#f8fafc"
_GROUP_COLOUR = "#ebeff5"
_MARGIN, _MAX_LABEL_WIDTH, _EDGE_WIDTH = 20, 240, 1.3

# In ems, overestimated because the viewer's font is unknown.
_CHARACTER_WIDTHS = {
    **dict.fromkeys(map(chr, range(32, 127)), 0.62),
    **dict.fromkeys("ABCDEFGHKLNOPQRSTUVXYZ#&+<=>^~", 0.78),
    **dict.fromkeys("fijlrtI .,:;'!|()[]/\\-", 0.38),
    **dict.fromkeys("mwMW@%", 1.0),
}


@dataclass(frozen=True)
class BoxStyle:
    fill: str
    stroke: str


WHITE, BLUE = BoxStyle("#ffffff", "#aab4c3"), BoxStyle("#e4eefb", "#7fa6d9")
AMBER, VIOLET = BoxStyle("#fff3d6", "#c98a0b"), BoxStyle("#eee8fb", "#9a82d4")
GREEN, ROSE = BoxStyle("#e0f3e4", "#4f9d63"), BoxStyle("#fde7ea", "#d0788a")


@dataclass(frozen=True)
class Box:
    """`content` is markup whose origin is the box's top left. `title` is plain text, shown on hovering."""

    width: float
    height: float
    content: str
    title: str = ""
    is_diamond: bool = False


@dataclass(frozen=True)
class Label:
    """One line of text. `fit` escapes control characters and truncates it to the maximum width."""

    text: str
    size: int = 12
    bold: bool = False

    @classmethod
    def fit(cls, text: str, size: int = 12, bold: bool = False) -> "Label":
        max_length = 60
        while (label := cls(make_printable(text, max_length), size, bold)).width > _MAX_LABEL_WIDTH:
            max_length = min(max_length, len(text)) - 1
        return label

    @property
    def width(self) -> int:
        ems = sum(
            _CHARACTER_WIDTHS.get(char) or (1.25 if east_asian_width(char) in "WF" else 0.9)
            for char in self.text
        )
        return round(ems * self.size * (1.05 if self.bold else 1))

    def render(self, x: float, centre_y: float, anchor: str | None = None, fill: str | None = None) -> str:
        weight = "bold" if self.bold else None
        return format_element(
            "text", escape(self.text), x=x, y=centre_y + 0.35 * self.size,
            font_size=self.size, font_weight=weight, text_anchor=anchor, fill=fill,
        )  # fmt: skip


def format_element(tag: str, markup: str = "", **attributes: str | float | None) -> str:
    attribute_text = "".join(
        f' {name.replace("_", "-")}="{escape(value) if isinstance(value, str) else _format_number(value)}"'
        for name, value in attributes.items()
        if value is not None
    )
    return f"<{tag}{attribute_text}>{markup}</{tag}>" if markup else f"<{tag}{attribute_text}/>"


def draw_frame(width: float, height: float, style: BoxStyle, radius: float = 6) -> str:
    return format_element("rect", width=width, height=height, rx=radius, fill=style.fill, stroke=style.stroke)


def draw_text_box(
    labels: Sequence[Label], style: BoxStyle, title: str = "", *, radius: float = 6, padding: float = 5
) -> Box:
    """Return centred lines of text in a frame."""
    width, height = max(label.width for label in labels) + 2 * padding + 10, 16 * len(labels) + 2 * padding
    lines = (
        label.render(width / 2, padding + 8 + 16 * index, "middle") for index, label in enumerate(labels)
    )
    return Box(width, height, draw_frame(width, height, style, radius) + "".join(lines), title)


def draw_diamond(width: float, height: float, style: BoxStyle) -> str:
    corners = (width / 2, 0), (width, height / 2), (width / 2, height), (0, height / 2)
    points = " ".join(map(_format_point, corners))
    return format_element("polygon", points=points, fill=style.fill, stroke=style.stroke)


def translate_markup(markup: str, x: float, y: float) -> str:
    return format_element("g", markup, transform=f"translate({_format_number(x)} {_format_number(y)})")


def check_size_limit(box_count: int, edge_count: int) -> None:
    if box_count > MAX_BOXES or edge_count > MAX_EDGES:
        raise TooLarge(
            f"The drawing would have {box_count:,} boxes and {edge_count:,} edges; the limits are "
            f"{MAX_BOXES:,} and {MAX_EDGES:,}. Without --svg, `netpoly show --stage` prints it as text."
        )


def draw_diagram(
    title: str,
    boxes: Sequence[Box],
    edges: Sequence[Edge],
    legend_entries: Sequence[tuple[BoxStyle, str]] = (),
    *,
    arrows: bool = False,
    layer_gap: float = 44,
    edge_widths: Sequence[float] = (),
    groups: Mapping[str, Sequence[int]] | None = None,
) -> str:
    """Return an SVG document with an opaque background, so that it suits light and dark pages.

    groups: by caption, from top to bottom, the indices of the boxes that share a shaded band.
    """
    check_size_limit(len(boxes), len(edges))
    groups = groups or {}
    layout = compute_layout([(box.width, box.height) for box in boxes], edges, layer_gap, [*groups.values()])
    legend = _draw_legend(legend_entries)
    caption_width = max((Label(caption, 11, bold=True).width + 8 for caption in groups), default=0)
    width = max(layout.size[0] + caption_width, legend.width) + 2 * _MARGIN
    height = layout.size[1] + legend.height + 2 * _MARGIN
    parts = _draw_edges(boxes, edges, layout, edge_widths or [_EDGE_WIDTH] * len(edges), arrows)
    for box, corner in zip(boxes, layout.corners, strict=True):
        tooltip = format_element("title", escape(make_printable(box.title))) if box.title else ""
        parts.append(translate_markup(tooltip + box.content, *corner))
    content = [
        format_element("rect", width=width, height=height, rx=10, fill=BACKGROUND_COLOUR),
        *(_draw_band(caption, group, boxes, layout, width) for caption, group in groups.items()),
        translate_markup("\n".join(["", *parts, ""]), (width + caption_width - layout.size[0]) // 2, _MARGIN),
        translate_markup(legend.content, _MARGIN, _MARGIN + layout.size[1]),
    ]
    return format_element(
        "svg", "\n".join(["", *content, ""]), xmlns="http://www.w3.org/2000/svg",
        role="img", aria_label=title, width=width, height=height,
        viewBox=f"0 0 {_format_point((width, height))}", font_family="Helvetica, Arial, sans-serif",
        fill=TEXT_COLOUR,
    )  # fmt: skip


def _draw_edges(
    boxes: Sequence[Box], edges: Sequence[Edge], layout: Layout, widths: Sequence[float], has_arrows: bool
) -> list[str]:
    lines, arrowheads = [], []
    for (_, head), (*points, (x, y)), width in zip(edges, layout.edge_paths, widths, strict=True):
        if (box := boxes[head]).is_diamond:  # Extend the edge from the bounding box to the outline.
            y += abs(x - layout.corners[head][0] - box.width / 2) * box.height / box.width
        # A wide line ends at the base of its arrowhead, whose tip it would cover.
        curve = _format_curve([*points, (x, y - 7 * (width > _EDGE_WIDTH))])
        lines.append(format_element("path", d=curve, fill="none", stroke=EDGE_COLOUR, stroke_width=width))
        half_base = max(4, width / 2 + 3)
        outline = f"M{_format_point((x, y))}l-{_format_number(half_base)}-8h{_format_number(2 * half_base)}z"
        arrowheads.append(format_element("path", d=outline, fill=EDGE_COLOUR))
    return lines + arrowheads * has_arrows


def _draw_band(caption: str, group: Sequence[int], boxes: Sequence[Box], layout: Layout, width: float) -> str:
    top = _MARGIN + min(layout.corners[index][1] for index in group) - 10
    bottom = _MARGIN + max(layout.corners[index][1] + boxes[index].height for index in group) + 10
    band = format_element(
        "rect", x=10, y=top, width=width - 20, height=bottom - top, rx=8, fill=_GROUP_COLOUR
    )
    return band + Label(caption, 11, bold=True).render(_MARGIN, top + 14, fill=MUTED_COLOUR)


def _draw_legend(legend_entries: Sequence[tuple[BoxStyle, str]]) -> Box:
    x, parts = 0, []
    for style, caption in legend_entries:
        label = Label(caption, 11)
        parts.append(
            translate_markup(draw_frame(12, 12, style, 3) + label.render(17, 6, fill=MUTED_COLOUR), x, 20)
        )
        x += label.width + 28
    return Box(x, 30 if legend_entries else 0, "".join(parts))


def _format_curve(edge_path: Sequence[Point]) -> str:
    """Return the path data. Every curve lies between two layers, where there are no boxes."""
    path = f"M{_format_point(edge_path[0])}"
    for (x0, y0), (x1, y1) in zip(edge_path[1::2], edge_path[2::2], strict=False):
        control_offset = (y1 - y0) / 2
        points = (x0, y0 + control_offset), (x1, y1 - control_offset), (x1, y1)
        path += f"V{_format_number(y0)}C{' '.join(map(_format_point, points))}"
    return f"{path}V{_format_number(edge_path[-1][1])}"


def _format_point(point: Point) -> str:
    return " ".join(map(_format_number, point))


def _format_number(value: float) -> str:
    return f"{value:.1f}".removesuffix(".0")
