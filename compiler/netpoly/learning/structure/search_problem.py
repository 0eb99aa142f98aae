"""`SearchProblem`: the input of every structure search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from netpoly.learning.data.weights import Weights
from netpoly.learning.options import SearchOptions
from netpoly.learning.structure.constraints import Constraints
from netpoly.learning.structure.scores import FamilyScorer


@dataclass(frozen=True)
class SearchProblem:
    codes: np.ndarray
    """Variables × rows."""
    cardinalities: Sequence[int]
    weights: Weights
    constraints: Constraints
    options: SearchOptions
    on_progress: Callable[[int, int | None], None] = lambda completed_count, total_count: None
    replica_count: int = 1
    """How many imputed copies of each row `codes` contains."""

    def create_scorer(self, default_score: str) -> FamilyScorer:
        score, sample_size = self.options.score or default_score, self.options.sample_size
        return FamilyScorer(
            self.codes, self.cardinalities, score, sample_size, self.replica_count, self.weights
        )
