"""The results as a Markdown page: summary, method, each suite's results, and last the targets."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean

from benchmarks.harness import Cell, Report, Table, Target
from benchmarks.harness.store import Measurement
from benchmarks.report.tables import RATIO

METHOD = """\
Both sides of a ratio are timed in one run, and each section says how results were verified. A dash is a value
that was not measured. The default limits keep a run short, and each comparison lists the peer variants that
they exclude; `--setup-cap 120` gives those more time. A run that is confined to some of the cores, as by
`taskset`, may have had another suite beside it, which shares the last-level cache with both sides.

The benchmark generates this page from `benchmarks/performance.json`; do not edit it. To measure again, on
Linux with Python 3.12 or later:

```sh
pip install -e ".[bench]"
python -m benchmarks --data DIRECTORY      # every suite; or name some, as in `python -m benchmarks startup`
```

`DIRECTORY` contains `networks/NAME.bif.gz`, the 24 standard networks of the bnlearn repository, model
files under `formats/open/*/`, and the instances of the UAI 2014 competition under `uai/`.\
"""

_SUMMARY_ROWS = (
    ("Batch, standard networks", "marginals", 0),
    ("One query, standard networks", "marginals", 2),
    ("Batch, other networks", "unseen", 0),
)
"""The label, suite and table index of each comparison in the summary."""


def render_page(measurements: Mapping[str, Measurement], plot_name: str | None) -> str:
    blocks = ["# Performance", *_render_table(_build_summary(measurements))]
    if plot_name:
        blocks.append(
            f"![Time per row and ratio to the fastest peer, for each standard network]({plot_name})"
        )
    blocks += ["## Method", METHOD]
    titles = defaultdict(list)
    for measurement in measurements.values():
        titles[measurement.conditions].append(measurement.report.title)
    blocks.append("### Hardware and versions")
    blocks += [f"{', '.join(names)}: {text}" if len(titles) > 1 else text for text, names in titles.items()]
    for measurement in measurements.values():
        blocks += _render_report(measurement.report)
    targets = [target for measurement in measurements.values() for target in measurement.report.targets]
    caption = f"{sum(target.is_met for target in targets)} of {len(targets)} targets are met"
    table = Table(["Measurement", "Value", "Target", "Met"], list(map(_build_target_row, targets)), caption)
    return "\n\n".join([*blocks, "## Appendix: performance targets", *_render_table(table)]) + "\n"


def format_cell(cell: Cell) -> str:
    if cell is None:
        return "–"
    if isinstance(cell, str):
        return " ".join(cell.replace("|", "\\|").replace("<", "&lt;").split())
    if isinstance(cell, int):
        return f"{cell:,}"
    return f"{float(f'{cell:.3g}'):,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"


def _build_summary(measurements: Mapping[str, Measurement]) -> Table:
    rows: list[list[Cell]] = []
    for label, suite, table_index in _SUMMARY_ROWS:
        if suite in measurements:
            table = measurements[suite].report.tables[table_index]
            cells = (row[table.columns.index(RATIO)] for row in table.rows)
            if ratios := [cell for cell in cells if isinstance(cell, float)]:
                rows.append([label, len(ratios), geometric_mean(ratios), min(ratios), max(ratios)])
    return Table(
        ["Workload", "Networks", "Geometric mean", "Minimum", "Maximum"],
        rows,
        "netpoly's speed-up over the fastest peer that was timed on each network: all marginals, one core, "
        "25% observed",
    )


def _render_report(report: Report) -> Iterator[str]:
    yield f"## {report.title}"
    yield report.method.strip()
    for table in report.tables:
        yield from _render_table(table)


def _render_table(table: Table) -> Iterator[str]:
    if not table.rows:
        return
    if table.caption:
        yield f"{table.caption.rstrip('.:')}:"
    columns = zip(*table.rows, strict=True)
    alignments = ["---" if any(isinstance(cell, str) for cell in column) else "---:" for column in columns]
    lines: list[Sequence[Cell]] = [table.columns, alignments, *table.rows]
    yield "\n".join(f"| {' | '.join(map(format_cell, line))} |" for line in lines)


def _build_target_row(target: Target) -> list[Cell]:
    unit = f" {target.unit.strip()}" if target.unit[-1:].isalpha() else target.unit
    bounds = (("≥", target.at_least), ("≤", target.at_most))
    return [
        target.description,
        format_cell(target.measured) + (unit if target.measured is not None else ""),
        ", ".join(f"{sign} {format_cell(bound)}{unit}" for sign, bound in bounds if bound is not None),
        "yes" if target.is_met else "**no**",
    ]
