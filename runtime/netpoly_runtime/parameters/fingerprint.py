"""The hash of a network's content. Modules store it, so it must never change."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

_VARIABLE_KEYS = frozenset({"states", "cuts", "minimum", "maximum", "parents", "table"})
"""Every other key of a variable belongs to its gate."""


def compute_fingerprint(document: Mapping[str, Any]) -> str:
    """Hash a stored document, whose tables may be lists or arrays."""
    digest, bounds = hashlib.sha256(document["kind"].encode()), {}
    for name, entry in document["variables"].items():
        digest.update(json.dumps([name, entry["states"], entry.get("parents", ())]).encode())
        if "table" in entry:
            digest.update(np.asarray(entry["table"], "<f8").tobytes())
        if gate := {key: value for key, value in entry.items() if key not in _VARIABLE_KEYS}:
            digest.update(json.dumps(gate).encode())
        if "cuts" in entry:
            digest.update(json.dumps({"cuts": entry["cuts"]}).encode())
        if "minimum" in entry or "maximum" in entry:
            bounds[name] = entry.get("minimum"), entry.get("maximum")
    if bounds:
        digest.update(json.dumps({"bounds": bounds}).encode())
    for potential in document.get("potentials", ()):
        digest.update(json.dumps(potential["scope"]).encode())
        digest.update(np.asarray(potential["table"], "<f8").tobytes())
    return digest.hexdigest()
