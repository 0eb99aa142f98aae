"""`netpoly check` on the programs of `compile --with`, and on a standalone module's `query`."""

import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import netpoly
import strategies
from example_networks import create_abc_network
from netpoly.reference import differential_check
from netpoly.reference.differential_check import check_model
from netpoly.reference.embedded_check import list_embedded_keys
from netpoly_runtime.model import get_context
from netpoly_runtime.queries.specs import QUERY_SPECS
from netpoly_runtime.serialization.format1 import hash_program_key
from netpoly_runtime.serialization.programs import dump_program, load_program


@pytest.fixture(autouse=True)
def _check_on_numpy(without_jit, monkeypatch):
    monkeypatch.setattr(differential_check, "is_jit_available", lambda: False)
    monkeypatch.setattr(differential_check, "_MAX_SPARSE_CASES", 3)


def compile_with_all_queries(network, **options):
    queries = [name for name, spec in QUERY_SPECS.items() if network.kind in (spec.kinds or strategies.KINDS)]
    return netpoly.compile(network, queries=queries, **options)


@pytest.mark.parametrize("kind", strategies.KINDS)
@settings(max_examples=4)
@given(data=st.data())
def test_correct_programs_pass(kind, data):
    network = data.draw(strategies.networks(kind, max_variables=4))
    observed = network.variables[2:][: data.draw(st.integers(0, 1))]
    model = compile_with_all_queries(
        network, targets=network.variables[:2], inputs=network.variables[1:3], observed=observed
    )
    report = check_model(model, round_count=1)
    assert report.passed, report


def corrupt_program(program):
    """Alter constants or, if the tables are inputs, read a wrong one."""
    if program.signature.parameter_count and program.terms:
        right = program.terms.right.copy()
        right[-1] = right[0]
        return replace(program, terms=program.terms._replace(right=right))
    if program.terms:
        constants = program.terms.constants.copy()
        constants[(constants != 1).argmax()] *= 1.001
        return replace(program, terms=program.terms._replace(constants=constants))
    leaves = program.contractions.leaves
    leaves = leaves._replace(constants=leaves.constants * 1.001, input_slot=leaves.input_slot.copy())
    leaves.input_slot[0] += leaves.input_slot[0] > 0
    return replace(program, contractions=replace(program.contractions, leaves=leaves))


def test_each_corrupt_program_fails():
    def get_model():
        return compile_with_all_queries(create_abc_network(), targets=["A", "B"], inputs=["C"])

    programs = get_context(get_model()).programs
    keys = list_embedded_keys(programs)
    assert set(map(hash_program_key, keys)) == set(programs.embedded)
    for key in keys:
        programs, stored_key = get_context(model := get_model()).programs, hash_program_key(key)
        program = corrupt_program(load_program(programs.embedded[stored_key], programs.schema))
        programs.embedded = {stored_key: dump_program(program)}
        report = check_model(model, round_count=1)
        assert not report.passed, key
        assert f"the embedded program {key.kind.value!r}" in report.location


def test_a_standalone_query_is_checked(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "numba", None)
    path = tmp_path / "m.py"
    assert check_model(netpoly.compile(create_abc_network(), path, standalone=True), round_count=1).passed
    path.write_text(f"{path.read_text()}\n_query = query\nquery = lambda evidence: _query({{}})\n")
    assert "the module's own query" in check_model(netpoly.load(path), round_count=1).location
