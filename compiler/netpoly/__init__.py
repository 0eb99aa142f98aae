"""netpoly compiles a discrete Bayesian or possibilistic network into a fast, exact Python module."""

from netpoly.utils.lazy_exports import import_export

# Nothing is imported before its first use, not even `typing`: a command handles Ctrl-C only from `main` on.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from netpoly.driver.cached_compile import compile
    from netpoly.driver.model_files import read, write
    from netpoly.driver.module_files import load
    from netpoly.driver.uncompiled import interpret, polynomial
    from netpoly.learning import (
        LearningWarning,
        bootstrap_arcs,
        compare_structures,
        compute_holdout_metrics,
        compute_score,
        cross_validate,
        fit,
        learn,
    )
    from netpoly.network.builder import Builder
    from netpoly.network.definition import Network, Potential, Variable
    from netpoly.network.diagram import InfluenceDiagram, Utility
    from netpoly.network.dynamic import DynamicNetwork, DynamicUtility, DynamicVariable
    from netpoly.network.gates import Gate
    from netpoly_runtime import (
        EvidenceError,
        FileError,
        ImpossibleEvidence,
        ImpossibleRowsWarning,
        ModelError,
        NetpolyError,
        NotCompiled,
        OutOfMemory,
        TableError,
        TooLarge,
    )
    from netpoly_runtime.model import Model
    from netpoly_runtime.results.posterior import Result
    from netpoly_runtime.sequences.model import DynamicModel
else:

    def __getattr__(name: str) -> object:
        return import_export(__name__, _EXPORTS, name)


_EXPORTS: dict[str, tuple[str, ...]] = {
    "netpoly.driver.cached_compile": ("compile",),
    "netpoly.learning": (
        "LearningWarning",
        "bootstrap_arcs",
        "compare_structures",
        "compute_holdout_metrics",
        "compute_score",
        "cross_validate",
        "fit",
        "learn",
    ),
    "netpoly.driver.model_files": ("read", "write"),
    "netpoly.driver.uncompiled": ("interpret", "polynomial"),
    "netpoly.driver.module_files": ("load",),
    "netpoly.network.definition": ("Network", "Potential", "Variable"),
    "netpoly.network.builder": ("Builder",),
    "netpoly.network.diagram": ("InfluenceDiagram", "Utility"),
    "netpoly.network.dynamic": ("DynamicNetwork", "DynamicUtility", "DynamicVariable"),
    "netpoly.network.gates": ("Gate",),
    "netpoly_runtime.model": ("Model",),
    "netpoly_runtime.results.posterior": ("Result",),
    "netpoly_runtime.sequences.model": ("DynamicModel",),
    "netpoly_runtime": (
        "EvidenceError",
        "FileError",
        "ImpossibleEvidence",
        "ImpossibleRowsWarning",
        "ModelError",
        "NetpolyError",
        "NotCompiled",
        "OutOfMemory",
        "TableError",
        "TooLarge",
    ),
}
__all__ = [
    "Builder",
    "DynamicModel",
    "DynamicNetwork",
    "DynamicUtility",
    "DynamicVariable",
    "EvidenceError",
    "FileError",
    "Gate",
    "ImpossibleEvidence",
    "ImpossibleRowsWarning",
    "InfluenceDiagram",
    "LearningWarning",
    "Model",
    "ModelError",
    "NetpolyError",
    "Network",
    "NotCompiled",
    "OutOfMemory",
    "Potential",
    "Result",
    "TableError",
    "TooLarge",
    "Utility",
    "Variable",
    "bootstrap_arcs",
    "compare_structures",
    "compile",
    "compute_holdout_metrics",
    "compute_score",
    "cross_validate",
    "fit",
    "interpret",
    "learn",
    "load",
    "polynomial",
    "read",
    "write",
]


def __dir__() -> list[str]:
    return __all__
