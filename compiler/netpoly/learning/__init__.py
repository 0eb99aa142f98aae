"""Structure and parameter learning. The scikit-learn classifier is in `netpoly.learning.classifier`."""

from netpoly.learning.diagnostics import LearningWarning
from netpoly.learning.evaluation.bootstrap import bootstrap_arcs
from netpoly.learning.evaluation.comparison import StructureComparison, compare_structures
from netpoly.learning.evaluation.cross_validation import cross_validate
from netpoly.learning.evaluation.holdout import compute_holdout_metrics
from netpoly.learning.evaluation.network_score import compute_score
from netpoly.learning.evaluation.validation import Validation
from netpoly.learning.fit_network import fit
from netpoly.learning.learn_network import learn

__all__ = [
    "LearningWarning",
    "StructureComparison",
    "Validation",
    "bootstrap_arcs",
    "compare_structures",
    "compute_holdout_metrics",
    "compute_score",
    "cross_validate",
    "fit",
    "learn",
]
