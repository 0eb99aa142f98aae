"""Streamed scoring of a file: memory use depends on the batch size, not on the file's length."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from netpoly.tables.batch import Batch, is_empty_row
from netpoly.tables.cell_formatting import build_text_column, build_typed_column
from netpoly.tables.readers.dispatch import BATCH_CELL_COUNT, PARQUET_SUFFIXES, locate_errors, read_batches
from netpoly.tables.readers.parquet import read_arrow_batches
from netpoly.tables.readers.summary_rows import drop_summary_rows
from netpoly.tables.writers import check_size_limit, get_output_format, write_in_format
from netpoly.utils.progress import Progress, ignore_progress
from netpoly_runtime.dataframes.scorer import Scorer, TableScorer
from netpoly_runtime.decisions.model import DecisionModel
from netpoly_runtime.decisions.scorer import DecisionScorer
from netpoly_runtime.errors import TableError, warn_impossible_rows
from netpoly_runtime.model import get_context
from netpoly_runtime.schema import Schema
from netpoly_runtime.utils.arguments import as_tuple
from netpoly_runtime.utils.files import require_distinct_output

Item = TypeVar("Item")

Partition = Mapping[str, str | None]
"""Cells that all rows of a file share and that the file omits. They are read, and not written."""


@dataclass
class ScoringStatistics:
    row_count: int = 0
    impossible_count: int = 0
    empty_count: int = 0
    dropped_row_messages: list[str] = field(default_factory=list)
    column_summaries: set[str] = field(default_factory=set)

    def merge(self, other: "ScoringStatistics") -> None:
        self.row_count += other.row_count
        self.impossible_count += other.impossible_count
        self.empty_count += other.empty_count
        self.dropped_row_messages += other.dropped_row_messages
        self.column_summaries |= other.column_summaries

    def issue_warnings(self) -> None:
        for message in self.dropped_row_messages:
            warnings.warn(message, stacklevel=2)
        if self.impossible_count:
            warn_impossible_rows(self.impossible_count, self.row_count)
        if self.empty_count:
            warnings.warn(
                f"{self.empty_count} of {self.row_count} rows are empty, and were scored with no evidence.",
                stacklevel=2,
            )


@dataclass(frozen=True)
class FileScorer:
    """A model and the options of `Scorer`, to apply to any number of files."""

    model: Any
    options: dict[str, Any] = field(default_factory=dict)
    sheet: str | None = None
    batch_cell_count: int = BATCH_CELL_COUNT

    def score_file(
        self,
        source: Path,
        output: Path | None,
        *,
        on_progress: Progress = ignore_progress,
        on_columns: Callable[[str], object] = lambda summary: None,
    ) -> ScoringStatistics:
        """Score `source` into `output`, or onto standard output.

        on_columns: called before the first row with a summary of the columns read.
        """
        require_distinct_output(output or Path("/dev/stdout"), source)
        statistics, output_format = ScoringStatistics(), get_output_format(output)
        batches = self._read_batches(source, statistics)
        tables = self._score_batches(source, batches, {}, output_format, statistics, on_progress, on_columns)
        write_in_format(_prefetch_items(tables), output, output_format)
        return statistics

    def score_part(self, source: Path, output: Path, partition: Partition) -> ScoringStatistics:
        """Score one file of a directory, from Parquet to Parquet whatever the suffixes."""
        statistics = ScoringStatistics()
        tables = self._score_batches(source, self._read_parquet(source), partition, "parquet", statistics)
        write_in_format(_prefetch_items(tables), output, "parquet")
        return statistics

    @property
    def _schema(self) -> Schema:
        return get_context(self.model).schema

    def _create_scorer(self, header: Sequence[Any]) -> TableScorer:
        scorer_type = DecisionScorer if isinstance(self.model, DecisionModel) else Scorer
        return scorer_type(get_context(self.model), header, **self.options)

    def _restore_cell_types(
        self, scorer: TableScorer, stored: pl.DataFrame, read: pl.DataFrame, scored: pl.DataFrame
    ) -> pl.DataFrame:
        """Return `scored` with a workbook's `stored` cells in place of the text that was `read`."""
        return stored.hstack(scored.get_columns()[read.width :])

    def _count_chunk_rows(self, scorer: TableScorer) -> int:
        return max(
            1, 2 * self.batch_cell_count // (len(scorer.result_columns) + len(self.model.variables) // 8)
        )

    def _read_batches(self, source: Path, statistics: ScoringStatistics) -> Iterator[Batch]:
        if source.suffix.lower() in PARQUET_SUFFIXES and self.sheet is None:
            return self._read_parquet(source)
        return self._read_text(source, statistics)

    def _read_parquet(self, source: Path) -> Iterator[Batch]:
        with locate_errors(source):
            yield from read_arrow_batches(source, self.batch_cell_count)

    def _read_text(self, source: Path, statistics: ScoringStatistics) -> Iterator[Batch]:
        """Yield the batches of a text file or workbook, without the rows that are not data."""
        expected = [*self.model.variables, *(self.options.get("columns") or ())]
        labels = chain(*self._schema.states.values(), as_tuple(self.options.get("missing")))
        batches = read_batches(source, expected=expected, sheet=self.sheet, cells=self.batch_cell_count)
        drops_empty_rows = None
        for batch in drop_summary_rows(batches, {*map(str, labels)}, statistics.dropped_row_messages.append):
            # Spreadsheets save a spacer row just as they save a row with nothing observed.
            is_empty = batch.frame.select(is_empty_row()).to_series().to_numpy()
            empty_count = int(is_empty.sum())
            if drops_empty_rows is None:
                drops_empty_rows = _has_identifier(batch.frame, set(expected), empty_count)
            if drops_empty_rows and empty_count:
                yield batch.filter_rows(~is_empty)
            else:
                statistics.empty_count += empty_count
                yield batch

    def _score_batches(
        self,
        source: Path,
        batches: Iterator[Batch],
        partition: Partition,
        output_format: str,
        statistics: ScoringStatistics,
        on_progress: Progress = ignore_progress,
        on_columns: Callable[[str], object] = lambda summary: None,
    ) -> Iterator[Any]:
        batches = _prefetch_items(batches)
        first = next(batches)
        header = first.frame.columns if isinstance(first.frame, pl.DataFrame) else first.frame.column_names
        constants = {name: cell for name, cell in partition.items() if name not in header}
        try:
            scorer = self._create_scorer([*header, *constants])
        except TableError as error:
            raise TableError(f"{source}: {error}") from error
        statistics.column_summaries.add(summary := _summarise_columns(scorer, self.options.get("targets")))
        on_columns(summary)

        def find_separators(batch: Batch) -> set[Any]:
            """Return the decimal separators of the whole file, or only of `batch` if it is from a pipe."""
            with locate_errors(source):
                others = batch.reread() if batch.reread else [batch]
                tables = (_append_constants(other.frame, constants) for other in others)
                return set().union(*map(scorer.find_decimal_separators, tables))

        get_separators = cache(partial(find_separators, first))
        chunk_size = self._count_chunk_rows(scorer)
        for batch in chain([first], batches):
            # The fraction read only approximates the row count, so half of the estimate must be too many.
            min_row_count = (statistics.row_count + len(batch.frame)) / min(1, 2 * batch.done or 1)
            check_size_limit(output_format, min_row_count, len(header) + len(scorer.result_columns))
            if not batch.reread:
                get_separators = cache(partial(find_separators, batch))
            stored_cells = _build_stored_frame(batch, output_format)
            for start in range(0, max(1, len(batch.frame)), chunk_size):
                chunk = _append_constants(batch.frame.slice(start, chunk_size), constants)
                format_row = partial(_format_row_location, source, batch, start)
                scored, impossible_count = scorer(chunk, format_row, get_separators)
                statistics.row_count += len(scored)
                statistics.impossible_count += impossible_count
                if stored_cells is not None:
                    scored = self._restore_cell_types(
                        scorer, stored_cells.slice(start, chunk_size), chunk, scored
                    )
                yield scored.drop_columns(list(constants)) if constants else scored
            on_progress("Scoring", int(100 * batch.done), 100)


def _append_constants(table: Any, constants: Partition) -> Any:
    """Append columns of equal cells. Only Parquet files have any, so `table` is then a PyArrow table."""
    for name, cell in constants.items():
        import pyarrow as pa

        table = table.append_column(name, pa.repeat(pa.scalar(cell, pa.string()), len(table)))
    return table


def _format_row_location(source: Path, batch: Batch, start: int, index: int) -> str:
    return f"{source}: Row {batch.rows[start + index]}"


def _summarise_columns(scorer: TableScorer, named_targets: Any) -> str:
    """Return two lines: the columns read as evidence, and the inputs that have no column."""
    pairs, schema = scorer.columns.list_columns(), scorer.schema
    columns = [
        column if f"{column}=".startswith(f"{name}=") else f"{column} (as {name})" for name, column in pairs
    ]
    covered = {name for name, _ in pairs}.union(
        scorer.targets if named_targets or schema.targets_named else ()
    )
    absent = [name for name in schema.inputs if name not in covered]
    lists = {"Columns read": columns, "Inputs without a column": absent}
    return "\n".join(f"{title}: {', '.join(names) or '(none)'}" for title, names in lists.items())


def _build_stored_frame(batch: Batch, output_format: str) -> pl.DataFrame | None:
    """Return a workbook's cells with the types that `output_format` can keep; None for other sources."""
    if batch.stored_columns is None:
        return None
    columns = {}
    for name, stored_cells in batch.stored_columns.items():
        cells = [stored_cells[row_number - 1] for row_number in batch.rows]
        if output_format == "xlsx":
            columns[name] = pl.Series(name, cells, pl.Object)
        else:
            columns[name] = (build_typed_column if output_format == "parquet" else build_text_column)(
                name, cells
            )
    return pl.DataFrame(columns)


def _has_identifier(frame: pl.DataFrame, variables: set[str], empty_count: int) -> bool:
    """Return whether every non-empty row fills a column that is no variable, so an empty row is a spacer."""
    other_columns = (column for column in frame if column.name not in variables)
    return empty_count < len(frame) and any(column.null_count() == empty_count for column in other_columns)


def _prefetch_items(items: Iterator[Item]) -> Iterator[Item]:
    """Yield `items` while a thread produces the next one, so that reading, scoring and writing overlap."""
    with ThreadPoolExecutor(1, thread_name_prefix="netpoly") as pool:
        future = pool.submit(list, islice(items, 1))
        while prefetched := future.result():
            future = pool.submit(list, islice(items, 1))
            yield prefetched.pop()
