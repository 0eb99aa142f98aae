"""The structure searches by name, and the options that each takes."""

from collections.abc import Callable
from dataclasses import fields
from typing import NamedTuple

from netpoly.learning.data.counting import Graph
from netpoly.learning.options import SearchOptions
from netpoly.learning.structure.hill_climbing import run_hill_climbing
from netpoly.learning.structure.k2 import run_k2
from netpoly.learning.structure.pc import run_pc
from netpoly.learning.structure.scores import validate_score_name
from netpoly.learning.structure.search_problem import SearchProblem
from netpoly.learning.structure.trees import run_chow_liu, run_naive_bayes, run_tan
from netpoly_runtime.errors import NetpolyError
from netpoly_runtime.messages import choices


class StructureSearch(NamedTuple):
    run: Callable[[SearchProblem], Graph]
    option_names: tuple[str, ...] = ()
    """The fields of `SearchOptions` that it takes, besides `algorithm` and `seed`."""
    needs_target: bool = False
    takes_missing_values: bool = False
    """Otherwise structural EM imputes them."""


_CONSTRAINT_OPTIONS = "order", "required", "forbidden", "tiers"
_GREEDY_OPTIONS = (*_CONSTRAINT_OPTIONS, "max_parents", "score", "sample_size", "tabu", "restarts")

STRUCTURE_SEARCHES = {
    "hill-climbing": StructureSearch(run_hill_climbing, (*_GREEDY_OPTIONS, "initial")),
    "k2": StructureSearch(run_k2, _GREEDY_OPTIONS),
    "naive-bayes": StructureSearch(run_naive_bayes, needs_target=True, takes_missing_values=True),
    "tan": StructureSearch(run_tan, needs_target=True),
    "chow-liu": StructureSearch(run_chow_liu),
    "pc": StructureSearch(
        run_pc, (*_CONSTRAINT_OPTIONS, "significance_level", "max_separator_size"), takes_missing_values=True
    ),
}


def get_algorithm_name(options: SearchOptions) -> str:
    if options.algorithm is not None:
        return options.algorithm
    return "hill-climbing" if options.order is None else "k2"


def get_search(options: SearchOptions) -> StructureSearch:
    return STRUCTURE_SEARCHES[get_algorithm_name(options)]


def validate_search_options(options: SearchOptions, target: str | None) -> None:
    """Reject an unknown algorithm or score, and an option that the algorithm needs or would ignore."""
    name = get_algorithm_name(options)
    if name not in tuple(STRUCTURE_SEARCHES):
        raise NetpolyError(f"There is no algorithm {name!r}. {choices(name, [*STRUCTURE_SEARCHES])}")
    search = STRUCTURE_SEARCHES[name]
    for field in fields(options):
        is_set = getattr(options, field.name) != field.default
        if is_set and field.name not in ("algorithm", "seed", *search.option_names):
            algorithms = [key for key, each in STRUCTURE_SEARCHES.items() if field.name in each.option_names]
            raise NetpolyError(
                f"The algorithm {name!r} does not take the option {field.name}, "
                f"which is for: {', '.join(algorithms)}."
            )
    if search.needs_target and target is None:
        raise NetpolyError(f"The algorithm {name!r} needs a target (--target): the class to predict.")
    if name == "k2" and options.order is None:
        raise NetpolyError("The algorithm 'k2' needs an order (--order) of all the columns.")
    if options.score is not None:
        validate_score_name(options.score)
