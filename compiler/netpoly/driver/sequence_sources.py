"""The dynamic network behind a file, a `Builder` or a model."""

import os
from typing import Any

from netpoly.driver.model_files import read
from netpoly.network.builder import Builder
from netpoly.network.document import from_stored_document
from netpoly_runtime.sequences.model import DynamicModel, get_engine
from netpoly_runtime.sequences.step_engine import StepEngine


def resolve_dynamic_source(source: Any) -> Any:
    """Return a DynamicNetwork if `source` denotes one; else a file's network, or `source` itself."""
    if isinstance(source, DynamicModel) and isinstance(engine := get_engine(source), StepEngine):
        return from_stored_document(engine.store.document)
    if isinstance(source, Builder):
        variables = source.list_variables()
        is_dynamic = any(getattr(each, key, None) for each in variables for key in ("previous", "is_static"))
        return source.build() if is_dynamic else source
    return read(source) if isinstance(source, str | os.PathLike) else source
