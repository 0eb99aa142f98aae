"""Scoring of a file of sequences. Any row can affect any other, so the file is one batch."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from netpoly.tables.batch import Batch
from netpoly.tables.file_scoring import FileScorer, ScoringStatistics
from netpoly_runtime.dataframes.scorer import TableScorer
from netpoly_runtime.schema import Schema
from netpoly_runtime.sequences.scorer import SequenceRequest, SequenceScorer


@dataclass(frozen=True, kw_only=True)
class SequenceFileScorer(FileScorer):
    request: SequenceRequest

    @property
    def _schema(self) -> Schema:
        return self.request.engine.dynamic.schema

    def _create_scorer(self, header: Sequence[Any]) -> TableScorer:
        return SequenceScorer(self.request, header, **self.options)

    def _count_chunk_rows(self, scorer: TableScorer) -> int:
        return sys.maxsize // 2

    def _read_batches(self, source: Path, statistics: ScoringStatistics) -> Iterator[Batch]:
        batches = list(super()._read_batches(source, statistics))
        frames = [batch.frame for batch in batches]
        concatenate = (
            pl.concat if isinstance(frames[0], pl.DataFrame) else sys.modules["pyarrow"].concat_tables
        )
        rows = list(chain.from_iterable(batch.rows for batch in batches))
        whole = replace(batches[0], frame=concatenate(frames), rows=rows, done=1, reread=None)
        yield replace(whole, stored_columns=None) if self.request.future_step_count else whole
