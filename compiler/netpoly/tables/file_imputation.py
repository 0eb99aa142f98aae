"""Streamed imputation of a table file."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from netpoly.tables.file_scoring import FileScorer
from netpoly_runtime.dataframes.imputation import Imputer
from netpoly_runtime.dataframes.scorer import TableScorer
from netpoly_runtime.model import get_context


class FileImputer(FileScorer):
    def _create_scorer(self, header: Sequence[Any]) -> TableScorer:
        return Imputer(get_context(self.model), header, **self.options)

    def _count_chunk_rows(self, scorer: TableScorer) -> int:
        return max(1, self.batch_cell_count // len(self.model.variables))

    def _restore_cell_types(
        self, scorer: TableScorer, stored: pl.DataFrame, read: pl.DataFrame, scored: pl.DataFrame
    ) -> pl.DataFrame:
        """Only a workbook can mix types in a column. For other outputs, an imputed column is text."""
        columns = {column.name: column for column in stored.get_columns()}
        for name in scorer.columns.hard.values():
            if columns[name].dtype == pl.Object:
                cells = zip(columns[name], read.get_column(name), scored.get_column(name), strict=True)
                columns[name] = pl.Series(
                    [old if text == new else new for old, text, new in cells], dtype=pl.Object
                )
            else:
                columns[name] = scored.get_column(name)
        return pl.DataFrame(columns)
