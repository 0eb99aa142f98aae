"""`define_decisions`, the one name that a diagram's generated module imports. The stored names are frozen."""

from collections.abc import Mapping
from typing import Any

from netpoly_runtime.decisions.model import DecisionModel
from netpoly_runtime.decisions.programs import DecisionPrograms
from netpoly_runtime.decisions.structure import Structure
from netpoly_runtime.engines.program_store import ProgramStore
from netpoly_runtime.module import require_format
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization import decision_format, format1


def define_decisions(module: Mapping[str, Any]) -> DecisionModel:
    require_format(module.get("FORMAT"), module["__file__"])
    states, arrays = module["STATES"], format1.load_arrays(module)
    structure = Structure(
        {name: len(labels) for name, labels in states.items()},
        module["PARENTS"],
        module["DECISIONS"],
        tuple(module["UTILITIES"].values()),
        module["NO_FORGETTING"],
        module["CRITERION"] or "expected",
    )
    schema = Schema(module["KIND"], states, cuts=module["CUTS"], bounds=module["BOUNDS"])
    schema = structure.derive_schema(schema, module["TARGETS"], module["INPUTS"])
    document = module["NETWORK"] or format1.read_packed_network(arrays)
    return DecisionModel(
        DecisionPrograms(schema, structure, *decision_format.read_programs(arrays, schema)),
        ProgramStore(schema, module["FINGERPRINT"], document),
    )
