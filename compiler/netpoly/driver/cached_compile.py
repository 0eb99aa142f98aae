"""`compile`: from a network or a file to a model, through the cache."""

import hashlib
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from netpoly.driver import module_files
from netpoly.driver.cache_keys import compute_compiler_key
from netpoly.utils.gc_pause import pause_gc
from netpoly_runtime.engines.deferred import DeferredEngine
from netpoly_runtime.engines.program_store import ProgramStore
from netpoly_runtime.errors import NetpolyError, convert_errors
from netpoly_runtime.ir.program import DEFAULT_MAX_MEMORY, Form
from netpoly_runtime.model import Model
from netpoly_runtime.schema import Names
from netpoly_runtime.utils import disk_cache
from netpoly_runtime.utils.arguments import as_tuple, require_integer
from netpoly_runtime.utils.progress_bar import show_wait

_MAX_HASHED_FILE_BYTES = 2**28

_DEFERRAL_TERM_THRESHOLD = 10**9
"""From this estimated cost on, a model in memory is planned for each call's evidence."""


class _Request(NamedTuple):
    targets: tuple[str, ...] | None
    inputs: tuple[str, ...] | None
    observed: tuple[str, ...]
    queries: tuple[str, ...]
    form: Form | None
    max_memory: int | None
    is_standalone: bool
    no_forgetting: bool | None
    criterion: str | None


@convert_errors
@pause_gc()
def compile(
    source: Any,
    path: str | Path | None = None,
    targets: Names | None = None,
    inputs: Names | None = None,
    *,
    observed: Names | None = None,
    queries: Names | None = None,
    form: Form | None = None,
    max_memory: int | None = None,
    standalone: bool | None = None,
    no_forgetting: bool | None = None,
    criterion: str | None = None,
) -> Model:
    """Compile a Network, a model file or a generated module, and write the module to `path` if given.

    targets: the variables to compute posteriors for. inputs: those that may be observed. Both default to all.
    observed: variables that have a state in every row. queries: such as "mpe", to embed in the module, so
    that they need no compiler later. form: force one form instead of the cheapest. max_memory: the bytes of
    workspace. standalone: write one file that needs only NumPy. For an influence diagram, no_forgetting:
    whether a decision knows all that the earlier ones knew; criterion: "optimistic" or "pessimistic".
    For a generated module, each of these but `form` defaults to what it was compiled with.
    """
    if path is not None:
        module_files.require_writable(path)
    if max_memory is not None:
        require_integer("max_memory", max_memory, 1)
    options = module_files.inherit_options(
        source,
        targets=targets,
        inputs=inputs,
        observed=observed,
        queries=queries,
        max_memory=max_memory,
        standalone=False if standalone is None and path is None else standalone,
        no_forgetting=no_forgetting,
        criterion=criterion,
    )
    if options["standalone"]:
        if queries or form or max_memory:
            raise NetpolyError("A standalone module takes none of the options queries, form and max_memory.")
        options |= {"queries": None, "max_memory": None}
    request = _Request(
        targets=None if options["targets"] is None else as_tuple(options["targets"]),
        inputs=None if options["inputs"] is None else as_tuple(options["inputs"]),
        observed=as_tuple(options["observed"]),
        queries=tuple(sorted(set(map(str, as_tuple(options["queries"]))))),
        form=form,
        max_memory=options["max_memory"] and int(options["max_memory"]),
        is_standalone=bool(options["standalone"]),
        no_forgetting=options["no_forgetting"],
        criterion=options["criterion"],
    )
    needs_module = path is not None or form or request.observed or request.queries or request.is_standalone
    module = _load_or_generate(source, request, may_defer=not needs_module)
    if isinstance(module, Model):
        return module
    text, arrays = module
    if path is not None:
        module_files.write_module(Path(path), text, arrays)
    if arrays or request.is_standalone:
        return module_files.execute_module(text, str(path or "<netpoly>.py"), arrays)
    # Parsing and tracing long formulas takes longer than all the rest of a first query.
    key = compute_compiler_key("model", sys.version, np.__version__, text)
    if entry := disk_cache.load_entry(key):
        return pickle.loads(entry)
    model = module_files.execute_module(text, str(path or "<netpoly>.py"))
    disk_cache.store_entry(key, pickle.dumps(model))
    return model


def load_or_compile(path: Path, targets: Names | None = None, max_memory: int | None = None) -> Model:
    """For the command line: a module as it is, or a model file compiled for `targets`."""
    if module_files.is_module(path) and max_memory is None:
        return module_files.load(path)
    return compile(path, targets=targets or None, max_memory=max_memory)


def _load_or_generate(source: Any, request: _Request, may_defer: bool) -> tuple[bytes, bytes] | Model:
    """Return the module's source and arrays, or a deferred model. A file in the cache is not even parsed."""

    def compute_module_key(fingerprint: bytes) -> str:
        return compute_compiler_key("module", fingerprint, request, may_defer)

    content_id = _identify_content(source)
    file_key = compute_compiler_key("file", content_id)
    fingerprint = disk_cache.load_entry(file_key) if content_id else None
    if not (entry := fingerprint and disk_cache.load_entry(compute_module_key(bytes(fingerprint)))):
        from netpoly.driver.model_files import read_with_warnings

        network, has_warned = read_with_warnings(source)
        if content_id and not has_warned and content_id == _identify_content(source):
            disk_cache.store_entry(file_key, network.fingerprint.encode())
        key = compute_module_key(network.fingerprint.encode())
        if not (entry := disk_cache.load_entry(key)):
            module = _generate(network, request, may_defer)
            if not isinstance(module, Model):
                disk_cache.store_entry(key, b"\0".join(module))
            return module
    text, _, arrays = bytes(entry).partition(b"\0")
    return text, arrays


@show_wait("Compiling the network")
def _generate(network: Any, request: _Request, may_defer: bool) -> tuple[bytes, bytes] | Model:
    from netpoly.network.definition import build_factor_graph, build_schema
    from netpoly.network.diagram import InfluenceDiagram
    from netpoly.network.document import to_stored_document
    from netpoly.network.dynamic import DynamicNetwork
    from netpoly.pipeline.planning.search import estimate_cost
    from netpoly.pipeline.problem.builders import build_posterior_problem

    if isinstance(network, InfluenceDiagram):
        from netpoly.driver.decision_generation import generate_decision_module

        module = generate_decision_module(network, **request._asdict())
        return module.source.encode(), module.arrays
    if request.no_forgetting is not None or request.criterion is not None:
        raise NetpolyError(
            f"no_forgetting and criterion need an influence diagram, not {network.description}."
        )
    if isinstance(network, DynamicNetwork):
        from netpoly.driver.step_generation import generate_dynamic_module

        module = generate_dynamic_module(network, embeds_programs=not may_defer, **request._asdict())
        return module.source.encode(), module.arrays
    schema = build_schema(network, request.targets, request.inputs, request.observed)
    if may_defer:
        cost = estimate_cost(build_posterior_problem(build_factor_graph(network), schema))
        max_memory = request.max_memory or DEFAULT_MAX_MEMORY
        if cost.term_count > _DEFERRAL_TERM_THRESHOLD or cost.workspace_bytes > max_memory:
            programs = ProgramStore(
                schema, network.fingerprint, to_stored_document(network), {}, request.max_memory
            )
            return Model(DeferredEngine(programs), network.fingerprint, programs)
    from netpoly.driver.generation import generate_module, generate_standalone_module
    from netpoly.pipeline.form_selection import CompileOptions

    if request.is_standalone:
        module = generate_standalone_module(network, schema)
    else:
        options = CompileOptions(request.form, max_memory=request.max_memory)
        module = generate_module(network, schema, options, request.queries)
    return module.source.encode(), module.arrays


def _identify_content(source: Any) -> tuple[Any, ...] | None:
    """Return everything that the parsing of a model file depends on; None for another
    source, such as a pipe.
    """
    if isinstance(source, str | os.PathLike) and not module_files.is_module(source):
        with suppress(OSError, ValueError):
            path = Path(source)
            if path.is_file() and path.stat().st_size <= _MAX_HASHED_FILE_BYTES:
                return path.suffixes, hashlib.sha256(path.read_bytes()).hexdigest()
    return None
