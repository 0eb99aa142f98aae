"""`Model`: the public methods. Each delegates to a query, which is mostly imported on first use."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NoReturn, cast

import numpy as np

from netpoly_runtime.engines.deferred import DeferredEngine
from netpoly_runtime.engines.program_store import ProgramStore
from netpoly_runtime.engines.protocol import Engine
from netpoly_runtime.errors import OutOfMemory, convert_errors, warn_impossible_rows
from netpoly_runtime.evidence.indicators import Evidence
from netpoly_runtime.queries.context import QueryContext
from netpoly_runtime.results.posterior import LazyEvidenceResult, Result
from netpoly_runtime.schema import Names

if TYPE_CHECKING:
    import polars as pl

    from netpoly_runtime.queries.explanation import Explanation
    from netpoly_runtime.queries.joint import Joint
    from netpoly_runtime.queries.most_probable import Assignment
    from netpoly_runtime.queries.mutual_information import Information
    from netpoly_runtime.queries.retraction import Retraction
    from netpoly_runtime.queries.sensitivity import Sensitivity
    from netpoly_runtime.results.estimate import Estimate


class Model:
    """A network that is ready for queries. It stores no evidence, and threads may share it."""

    def __init__(self, engine: Engine, fingerprint: str, programs: ProgramStore | None = None) -> None:
        self._set_context(QueryContext(engine, programs))
        self.fingerprint = fingerprint

    @cached_property
    def fingerprint(self) -> str:
        """The hash of the network. After `replace_tables`, it is computed on first access."""
        return self._context.require_programs("fingerprint").fingerprint

    def states(self, name: str) -> tuple[str, ...]:
        self._context.schema.require_variable(name)
        return self._context.schema.states[name]

    def indicators(self, evidence: Evidence | None) -> np.ndarray:
        """Return the validated evidence as the `lam` argument of a module's `evaluate`."""
        return self._context.encode_evidence(evidence)

    def query(self, evidence: Evidence | None = None, targets: Names | None = None) -> Result:
        """Return the posterior of every target, or of the `targets` named.

        Evidence on a variable is a state, a list of states, a dict of weights, or None.
        """
        context = self._context
        names = None if targets is None else context.validate_targets(targets)
        try:  # The extra call of `convert_errors` would show in a small network's time.
            if self._is_deferred:
                return self._query_deferred(context.encode_evidence(evidence), names)
            values, log_evidence = self._engine.evaluate_row(context.encode_evidence(evidence))
        except MemoryError as error:
            raise OutOfMemory.from_error(error) from None
        if log_evidence == -np.inf:
            raise context.create_impossible_error(context.encode_evidence(evidence))
        return Result(context.schema, values, log_evidence, names)

    @convert_errors
    def marginals(self, codes: Any, threads: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return the posteriors (row_count, target_state_count), and each row's log evidence.

        codes: integers, (row_count, variable_count); state indices, or -1 where unobserved.
        """
        return _transpose_batch(*self._context.evaluate_columns(codes, self.targets, threads))

    @convert_errors
    def replace_tables(self, tables: Mapping[Any, Any]) -> "Model":
        """Return a model with other numbers, without compiling again. This one is unchanged.

        tables: {variable: its table}, or for a gate {variable: {"links": {parent: link}, "leak": leak}}.
        In a Markov network, a key is a potential's scope or index.
        """
        from netpoly_runtime.queries import what_if

        return _create_model(what_if.replace_tables(self._context, tables))

    @convert_errors
    def sweep_tables(
        self, tables: Mapping[Any, Any], evidence: Evidence | None = None, threads: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the posteriors (variant_count, target_state_count), and each variant's log evidence.

        tables: as for `replace_tables`, but each array has the variants as one more axis in front.
        """
        from netpoly_runtime.queries import what_if

        return _transpose_batch(*what_if.sweep_tables(self._context, tables, evidence, threads))

    @convert_errors
    def do(self, settings: Mapping[str, Any]) -> "Model":
        """Return the model after an intervention: {variable: a state, or {state: probability}}."""
        from netpoly_runtime.queries import what_if

        return _create_model(what_if.intervene(self._context, settings))

    @convert_errors
    def score(
        self,
        table: Any,
        targets: Names | None = None,
        *,
        columns: Mapping[Any, str] | None = None,
        ignore: Any = None,
        missing: Any = None,
        decimal: str | None = None,
        best: bool = False,
        explain: int = 0,
        mpe: bool = False,
        on_unknown: Literal["error", "flag", "missing"] = "error",
        threads: int | None = None,
        **unknown_options: NoReturn,
    ) -> Any:
        """Return a pandas, Polars, PyArrow or Dask `table` with the targets' posteriors added.

        A named target's column is kept, and not read as evidence. decimal: the separator, if it is ambiguous.
        columns: {column: variable}, where the names differ. ignore: columns that are kept but not read.
        missing: values that mean unobserved, as an empty cell does. best: add each target's best state.
        explain: add this many of the findings that change each target most. mpe: add its state in the MPE.
        on_unknown: for a value that is no state, "flag" gives NaN and a reason; "missing" skips the cell.
        """
        from netpoly_runtime.dataframes.scoring import score

        options: dict[str, Any] = {
            "columns": columns,
            "ignore": ignore,
            "missing": missing,
            "decimal": decimal,
        }
        options |= {
            "best": best,
            "explain": explain,
            "mpe": mpe,
            "on_unknown": on_unknown,
            "threads": threads,
        }
        return score(self._context, table, targets, **options, **unknown_options)

    @convert_errors
    def impute_missing(
        self,
        table: Any,
        *,
        columns: Mapping[Any, str] | None = None,
        ignore: Any = None,
        missing: Any = None,
        decimal: str | None = None,
        threads: int | None = None,
    ) -> Any:
        """Return `table` with each row's empty cells filled with their jointly best states.

        The options are those of `score`. Cells that contain a value of `missing` are filled too.
        """
        from netpoly_runtime.dataframes.imputation import Imputer
        from netpoly_runtime.dataframes.scoring import apply_scorer

        options = {"columns": columns, "ignore": ignore, "missing": missing, "decimal": decimal}
        return apply_scorer(Imputer, self._context, table, None, options | {"threads": threads})

    @convert_errors
    def retract(self, evidence: Evidence | None = None) -> "Retraction":
        """Like `query`, but each observed variable is conditioned on all the evidence except its own."""
        from netpoly_runtime.queries.retraction import compute_retraction

        return compute_retraction(self._context, evidence)

    @convert_errors
    def explain(self, target: str, evidence: Evidence | None = None, state: Any = None) -> "Explanation":
        """Return each finding's effect on `state`, by default the target's best, largest first."""
        from netpoly_runtime.queries.explanation import explain_target

        return explain_target(self._context, target, evidence, state)

    @convert_errors
    def mpe(self, evidence: Evidence | None = None) -> "Assignment":
        """Return the most probable, or most possible, joint state of all the variables."""
        from netpoly_runtime.queries.most_probable import find_mpe

        return find_mpe(self._context, evidence)

    @convert_errors
    def find_top_assignments(self, count: int, evidence: Evidence | None = None) -> list["Assignment"]:
        """Return the `count` best joint states, starting with `mpe`'s; fewer if fewer are possible."""
        from netpoly_runtime.queries.top_assignments import find_top_assignments

        return find_top_assignments(self._context, count, evidence)

    @convert_errors
    def map(self, variables: Names, evidence: Evidence | None = None) -> "Assignment":
        """Return the best joint state of `variables`, with the others summed out, or maximised out."""
        from netpoly_runtime.queries.most_probable import find_marginal_map

        return find_marginal_map(self._context, variables, evidence)

    @convert_errors
    def joint(self, variables: Names, evidence: Evidence | None = None) -> "Joint":
        """Return the posterior of each tuple of states of `variables`."""
        from netpoly_runtime.queries.joint import compute_joint

        return compute_joint(self._context, variables, evidence)

    @convert_errors
    def sensitivity(self, target: str, state: Any, evidence: Evidence | None = None) -> "Sensitivity":
        """Return the derivative of P(state | evidence) by each table entry, with covariation."""
        from netpoly_runtime.queries.sensitivity import compute_sensitivity

        return compute_sensitivity(self._context, target, state, evidence)

    @convert_errors
    def information(self, target: str, evidence: Evidence | None = None) -> "Information":
        """Return each unobserved input's mutual information with `target`, in bits, largest first."""
        from netpoly_runtime.queries.mutual_information import compute_information

        return compute_information(self._context, target, evidence)

    @convert_errors
    def sample(self, count: int, evidence: Evidence | None = None, seed: int | None = None) -> "pl.DataFrame":
        """Return a Polars table of `count` independent, exact draws from the posterior."""
        from netpoly_runtime.queries.sampling import draw_samples

        return draw_samples(self._context, count, evidence, seed)

    @convert_errors
    def estimate_posteriors(
        self,
        evidence: Evidence | None = None,
        targets: Names | None = None,
        timeout: float = 10.0,
        sample_count: int | None = None,
        seed: int = 0,
    ) -> "Estimate":
        """Like `query`, but by sampling, with standard errors: for networks too large for exact inference.

        timeout: seconds, planning included. sample_count: stop earlier, which makes the result reproducible.
        """
        from netpoly_runtime.estimation.estimator import estimate_posteriors

        return estimate_posteriors(self._context, evidence, targets, timeout, sample_count, seed)

    @convert_errors
    def warm(self) -> "Model":
        """Do all just-in-time compilation now, for the queries embedded in the module too."""
        self._engine.warm()
        if self._context.programs:
            self._context.programs.warm()
        return self

    def _set_context(self, context: QueryContext) -> None:
        engine, schema = context.engine, context.schema
        self._context, self._engine, self._is_deferred = context, engine, isinstance(engine, DeferredEngine)
        self.form, self.kind = engine.form, schema.kind
        self.variables, self.targets = schema.variables, schema.targets
        self.inputs, self.observed = schema.inputs, schema.observed

    def _query_deferred(self, lam: np.ndarray, names: tuple[str, ...] | None) -> Result:
        engine = cast(DeferredEngine, self._engine)
        values, log_value = engine.evaluate_without_partition(lam)
        if log_value == -np.inf:
            raise self._context.create_impossible_error(lam)
        return LazyEvidenceResult(engine.schema, values, lambda: engine.normalise_log(log_value, lam), names)

    def __repr__(self) -> str:
        return f"<Model: {self.kind}, {len(self.variables)} variables, {self.fingerprint[:12]}>"


def _create_model(context: QueryContext) -> Model:
    model = object.__new__(Model)
    model._set_context(context)
    return model


def _transpose_batch(columns: np.ndarray, log_evidence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the posteriors by rows, with a warning if some are impossible."""
    if len(log_evidence) and np.fmin.reduce(log_evidence) == -np.inf:
        warn_impossible_rows(int(np.isneginf(log_evidence).sum()), len(log_evidence))
    return columns.T, log_evidence


def get_context(model: Model) -> QueryContext:
    """Give netpoly's own packages the internals of a model, which are no part of its public interface."""
    return model._context
