"""The array file of an influence diagram's module. Every string here is frozen."""

from typing import Any

import numpy as np

from netpoly_runtime.ir.program import Program
from netpoly_runtime.schema import Schema
from netpoly_runtime.serialization import format1
from netpoly_runtime.serialization.programs import dump_program, load_program

FORMAT = 2

_PROGRAM_KEYS = "decisions.policy", "decisions.value"
_DEGREES_KEY = "decisions.degrees"


def dump_arrays(policy: Program, value: Program, degrees: np.ndarray, network_json: str | None) -> bytes:
    arrays: dict[str, Any] = {format1.MARKER_KEY: FORMAT, _DEGREES_KEY: degrees}
    for key, program in zip(_PROGRAM_KEYS, (policy, value), strict=True):
        arrays[key] = np.frombuffer(dump_program(program), np.uint8)
    return format1.dump_npz(
        arrays if network_json is None else arrays | format1.write_packed_network(network_json)
    )


def read_programs(arrays: format1.Arrays, schema: Schema) -> tuple[Program, Program, np.ndarray]:
    """Return the policy program, the value program and the degrees."""
    policy, value = (load_program(arrays[key].tobytes(), schema) for key in _PROGRAM_KEYS)
    return policy, value, arrays[_DEGREES_KEY]
