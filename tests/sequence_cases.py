"""Random dynamic networks and sequences, and their expected results by enumeration of the unrolling."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
from hypothesis import strategies as st

import netpoly
import oracle
from netpoly import DynamicNetwork, DynamicVariable
from strategies import DEGREES, DIRECTED, gates_over, rows

MAX_JOINT_STATES = 600


def create_pump(transition=((0.95, 0.05), (0, 1)), emission=((0.8, 0.2), (0.3, 0.7)), initial=(0.9, 0.1)):
    return DynamicNetwork(
        [
            DynamicVariable("wear", ["low", "high"], table=transition, previous=["wear"], initial=initial),
            DynamicVariable("noise", ["quiet", "loud"], ["wear"], emission),
        ]
    )


@st.composite
def dynamic_networks(draw, kind=None, gates=True):
    kind = kind or draw(st.sampled_from(DIRECTED))
    static_count = draw(st.sampled_from([0, 1, 0, 2]))
    count = static_count + draw(st.integers(1, 3))
    sizes = {f"V{index}": draw(st.sampled_from([2, 2, 3, 2, 1])) for index in range(count)}
    names, variables = list(sizes), []
    for index, name in enumerate(names):
        is_static = index < static_count
        parents = draw(st.permutations(names[:index]))[: draw(st.sampled_from([1, 2, 0]))]
        previous = draw(st.permutations(names[static_count:]))[
            : 0 if is_static else draw(st.sampled_from([1, 0, 2]))
        ]
        arguments = {parent: sizes[parent] for parent in parents}
        initial = draw(rows(kind, math.prod(arguments.values()), sizes[name])) if previous else None
        arguments |= {f"{parent}[t-1]": sizes[parent] for parent in previous}
        if gates and arguments and draw(st.integers(0, 2)) == 1:
            definition = {"gate": draw(gates_over(kind, arguments, sizes[name]))}
        else:
            definition = {"table": draw(rows(kind, math.prod(arguments.values()), sizes[name]))}
        states = [f"s{level}" for level in range(sizes[name])]
        variables.append(
            DynamicVariable(
                name, states, parents, previous=previous, initial=initial, is_static=is_static, **definition
            )
        )
    return DynamicNetwork(draw(st.permutations(variables)), kind)


@dataclass
class Case:
    network: DynamicNetwork
    sequences: list
    """For each sequence, the evidence of each step."""
    table: pl.DataFrame
    """The rows in random order, with the columns `unit` and `time`."""

    def get_copy(self, name, step):
        return name if self.network.is_static(name) else f"{name}[{step}]"

    def compute_joint(self, steps):
        """Return the unrolled network, and its evidence. The findings on a static variable combine."""
        unrolled, evidence = self.network.unroll(len(steps)), {}
        _, multiply = oracle.get_operations(self.network.kind)
        for step, findings in enumerate(steps):
            for name, finding in findings.items():
                copy = self.get_copy(name, step)
                evidence[copy] = {
                    state: multiply(
                        [oracle.get_weight(each, state) for each in (finding, evidence.get(copy))]
                    )
                    for state in self.network.states(name)
                }
        return unrolled, evidence

    def check_posteriors(self, scored, is_smoothed):
        cache = {}
        for row in scored.iter_rows(named=True):
            steps = self.sequences[row["unit"]][: None if is_smoothed else row["time"] + 1]
            if (key := (row["unit"], len(steps))) not in cache:
                cache[key] = oracle.compute_posterior(*self.compute_joint(steps))
            marginals, log_evidence = cache[key] or (None, -math.inf)
            np.testing.assert_allclose(row["log_evidence"], log_evidence, rtol=1e-10, atol=1e-12)
            for name in self.network.variables:
                for state in self.network.states(name):
                    expected = marginals[self.get_copy(name, row["time"])][state] if marginals else math.nan
                    np.testing.assert_allclose(row[f"{name}={state}"], expected, rtol=1e-10)

    def check_decoding(self, decoded):
        for unit, steps in enumerate(self.sequences):
            unrolled, evidence = self.compute_joint(steps)
            joint, assignment = oracle.compute_joint(unrolled, evidence), {}
            best = max(joint.values())
            for row in decoded.filter(unit=unit).iter_rows(named=True):
                np.testing.assert_allclose(row["log_mpe"], math.log(best) if best else -math.inf, atol=1e-11)
                for name in self.network.variables:
                    state = row[f"mpe({name})"]
                    assert assignment.setdefault(self.get_copy(name, row["time"]), state) == state
            states = tuple(map(assignment.get, unrolled.variables))
            assert math.isclose(joint[states], best, rel_tol=1e-10) if best else set(states) == {None}

    @property
    def columns(self):
        """The option `columns`, for the weights."""
        return {
            name: name.removeprefix("weight ") for name in self.table.columns if name.startswith("weight ")
        }


@st.composite
def cases(
    draw, kind=None, gates=True, sequence_counts=(1, 2, 3), roles=("gaps", "hidden", "complete", "soft")
):
    network = draw(dynamic_networks(kind, gates))
    sizes = [(len(network.states(name)), network.is_static(name)) for name in network.variables]
    max_length = max(
        length
        for length in range(1, 5)
        if length == 1
        or math.prod(size ** (1 if is_static else length) for size, is_static in sizes) <= MAX_JOINT_STATES
    )
    role_by_name = {name: draw(st.sampled_from(roles)) for name in network.variables}
    sequences, records = [], []
    for unit in range(draw(st.sampled_from(sequence_counts))):
        sequences.append([])
        for time in range(draw(st.sampled_from([max_length, *range(1, max_length + 1)]))):
            findings, record = {}, {"unit": unit, "time": time}
            for name, role in role_by_name.items():
                states = network.states(name)
                if role == "soft":
                    findings[name] = {state: draw(DEGREES) for state in states}
                    record |= {f"weight {name}={state}": weight for state, weight in findings[name].items()}
                elif role == "complete" and network.is_static(name) and time:
                    findings[name] = record[name] = sequences[-1][0][name]
                else:
                    choices = {"gaps": (None, *states), "hidden": (None,), "complete": states}[role]
                    findings[name] = record[name] = draw(st.sampled_from(choices))
            sequences[-1].append(findings)
            records.append(record)
    types = {name: pl.String for name, role in role_by_name.items() if role != "soft"}
    return Case(network, sequences, pl.DataFrame(draw(st.permutations(records)), schema_overrides=types))


def check_case(case, model=None):
    model = model or netpoly.compile(case.network)
    options = {"sequence": "unit", "order": "time", "columns": case.columns}
    case.check_posteriors(model.filter_sequences(case.table, **options), is_smoothed=False)
    case.check_posteriors(model.smooth_sequences(case.table, **options), is_smoothed=True)
    case.check_decoding(model.decode_sequences(case.table, **options))
