"""Compile the modules of the current format's directory, and enumerate the results of its models.

What a release has frozen is never generated again, since every later version must open it as it is. For a
new format, write its `models`, list its modules here, and run `./dev python tests/frozen/freeze.py`.
"""

import json
import sys
from pathlib import Path

import netpoly
from netpoly_runtime.module import MODULE_FORMAT

sys.path.insert(0, str(Path(__file__).parents[1]))
import oracle

DIRECTORY = Path(__file__).parent / f"format-{MODULE_FORMAT}"

EVIDENCE = {"depth": "deep", "algae": "present", "oxygen": {"low": 1, "high": 0.25}}
OBSERVED = ["depth", "algae"]

MODULES = {
    "modules/bounded": {},
    "conditioned/formulas": {"observed": OBSERVED, "form": "formulas"},
    "conditioned/table": {"observed": OBSERVED, "form": "table", "targets": ["fish"]},
    "conditioned/sliced": {"observed": OBSERVED, "form": "sliced"},
    "conditioned/cutset": {"max_memory": 900},
    "variants/lake": {"queries": ["mpe", "tables"]},
    "standalone/lake": {"standalone": True},
}

if __name__ == "__main__":
    network = netpoly.read(DIRECTORY / "models" / "lake.toml")
    for name, options in MODULES.items():
        (DIRECTORY / name).parent.mkdir(exist_ok=True)
        netpoly.compile(network, DIRECTORY / f"{name}.py", **options)
    cases = []
    for evidence in ({}, EVIDENCE):
        posterior, log_evidence = oracle.compute_posterior(network, evidence)
        cases.append({"evidence": evidence, "posterior": posterior, "log_evidence": log_evidence})
    expected = {"lake": {"fingerprint": network.fingerprint, "cases": cases}}
    (DIRECTORY / "answers.json").write_text(json.dumps(expected, indent=1) + "\n", "utf-8")
