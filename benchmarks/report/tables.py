"""Engine comparisons as result tables and targets."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from benchmarks.harness import Cell, Table, Target
from benchmarks.harness.comparison import PEERS, Comparison
from benchmarks.harness.floors import Floors

NETWORK, FASTEST_PEER, RATIO = "Network", "Fastest peer", "Ratio"


def build_batch_table(comparisons: Mapping[str, Comparison]) -> Table:
    def build_row(name: str, comparison: Comparison) -> list[Cell]:
        netpoly_timing, peer_timing = (
            comparison.find_fastest(["netpoly"], is_query=False),
            comparison.find_fastest(PEERS),
        )
        return [
            name + " †" * comparison.has_untimed_peer,
            netpoly_timing.variant if netpoly_timing else None,
            comparison.get_time("netpoly", is_query=False),
            *map(comparison.get_time, PEERS),
            f"{peer_timing.engine} ({peer_timing.variant})" if peer_timing else None,
            comparison.get_speedup(),
        ]

    return Table(
        [NETWORK, "Form", "netpoly", *PEERS, FASTEST_PEER, RATIO],
        [build_row(name, comparison) for name, comparison in comparisons.items()],
        "Microseconds per row in a batch, 25% observed († marks an untimed peer variant, listed below)",
    )


def build_floor_table(comparisons: Mapping[str, Comparison], floors: Mapping[str, Floors]) -> Table:
    rows: list[list[Cell]] = []
    for name, comparison in comparisons.items():
        time = comparison.get_time("netpoly", is_query=False)
        rows.append([name, *floors[name], time, time and time / max(floors[name])])
    return Table(
        [NETWORK, "Memory floor", "Arithmetic floor", "netpoly", "Distance"],
        rows,
        "Microseconds per row at the floors, 25% observed, and netpoly's time over the larger floor",
    )


def build_notes_table(comparisons: Mapping[str, Comparison]) -> Table:
    return Table(
        [NETWORK, "Skipped, stopped or incorrect variants"],
        [
            [name, " ".join(f"{engine}: {'; '.join(notes)}." for engine, notes in comparison.notes.items())]
            for name, comparison in comparisons.items()
            if comparison.notes
        ],
        "Variants that were not timed, which may be faster than those that were",
    )


def build_ratio_targets(
    description: str, ratios: Sequence[float | None], min_mean: float, min_ratio: float
) -> list[Target]:
    """Return targets for the geometric mean and the lowest ratio. A missing ratio misses both."""
    measured_ratios = [ratio for ratio in ratios if ratio is not None]
    is_complete = 0 < len(measured_ratios) == len(ratios)
    return [
        Target(
            f"{description}: geometric mean of {len(ratios)}",
            geometric_mean(measured_ratios) if is_complete else None,
            min_mean,
        ),
        Target(
            f"{description}: lowest of {len(ratios)}",
            min(measured_ratios) if is_complete else None,
            min_ratio,
        ),
    ]
