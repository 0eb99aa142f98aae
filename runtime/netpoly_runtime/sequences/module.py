"""What the generated module of a dynamic network imports. Users keep those, so its names are frozen."""

from collections.abc import Mapping
from typing import Any

from netpoly_runtime.ir.step import STORED_STEP_PREFIX, DynamicSchema
from netpoly_runtime.module import require_format
from netpoly_runtime.schema import Schema
from netpoly_runtime.sequences.model import DynamicModel
from netpoly_runtime.sequences.step_engine import StepEngine
from netpoly_runtime.sequences.step_store import StepStore
from netpoly_runtime.serialization import format1

__all__ = ["DynamicModel", "define_dynamic"]


def define_dynamic(module: Mapping[str, Any]) -> DynamicModel:
    """From a module's globals, return its model."""
    require_format(module.get("FORMAT"), module["__file__"])
    options = module["CUTS"], module.get("OBSERVED"), module.get("BOUNDS")
    schema = Schema(module["KIND"], module["STATES"], module["TARGETS"], module["INPUTS"], *options)
    arrays = format1.load_arrays(module)
    names = (name for name in arrays if name.startswith(STORED_STEP_PREFIX))
    store = StepStore(
        DynamicSchema(schema, module["STATIC"], module["LAGGED"]),
        module["FINGERPRINT"],
        module["NETWORK"] or format1.read_packed_network(arrays),
        {name.removeprefix(STORED_STEP_PREFIX): arrays[name].tobytes() for name in names},
        module.get("MAX_MEMORY"),
    )
    return DynamicModel(StepEngine(store), module["FINGERPRINT"])
