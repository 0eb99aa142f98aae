"""Each feature through the library, a generated module and the command, at two sizes."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np
import polars as pl

import netpoly
from benchmarks.harness import Cell, Options, Report, Table, Target
from benchmarks.harness.isolation import MeasurementError
from benchmarks.harness.synthetic import build_band, fill_tables
from benchmarks.harness.timing import log_durations
from benchmarks.harness.workloads import sample_rows
from netpoly.network.definition import Network

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SCALES = (1, 10)
VARIABLE_COUNT, COLUMN_COUNT, ROW_COUNT = 100, 30, 50_000
EVIDENCE = {f"v{index}": "s0" for index in range(3, VARIABLE_COUNT, 5)}
FINDINGS = " ".join(f"-e {name}={state}" for name, state in EVIDENCE.items())
EMBEDDED = ("retract", "explain", "mpe", "information", "sensitivity", "sample", "impute", "tables")


class Feature(NamedTuple):
    name: str
    model: str | None
    """The stem of its model file and module. `large` grows with the scale, and otherwise the tables do."""
    expression: str
    command: str


def _query_feature(name: str, expression: str, command: str) -> Feature:
    return Feature(name, "large", expression, f"{command} {FINDINGS} --json")


FEATURES = (
    _query_feature("query", "model.query(evidence)", "query MODEL"),
    _query_feature("retract", "model.retract(evidence)", "retract MODEL"),
    _query_feature("explain", "model.explain('v50', evidence)", "explain MODEL -t v50"),
    _query_feature("mpe", "model.mpe(evidence)", "mpe MODEL"),
    _query_feature("top 10", "model.find_top_assignments(10, evidence)", "mpe MODEL --top 10"),
    _query_feature("map", "model.map(['v9', 'v50'], evidence)", "map MODEL -t v9 -t v50"),
    _query_feature("joint", "model.joint(['v9', 'v50'], evidence)", "joint MODEL -t v9 -t v50"),
    _query_feature("information", "model.information('v50', evidence)", "information MODEL -t v50"),
    _query_feature("sensitivity", "model.sensitivity('v50', 's0', evidence)", "sensitivity MODEL -t v50=s0"),
    Feature("score", "small", "model.score(read('gaps.csv'), 'v9')", "score MODEL gaps.csv -t v9 -o OUT"),
    Feature("impute", "small", "model.impute_missing(read('gaps.csv'))", "impute MODEL gaps.csv -o OUT"),
    Feature(
        "sample", "small", "model.sample(row_count, seed=0)", "sample MODEL -n ROW_COUNT --seed 0 -o OUT"
    ),
    Feature(
        "sweep",
        "small",
        "(table := read('variants.csv')).with_columns("
        "posterior=model.sweep_tables({'v0': table.to_numpy()})[0][:, 0])",
        "sweep MODEL variants.csv -t v0 -o OUT",
    ),
    *(
        Feature(
            name,
            "pump",
            f"model.{name}_sequences(read('steps.csv'), 'wear', sequence='unit', order='day')",
            f"{name} MODEL steps.csv -t wear --sequence unit --order day -o OUT",
        )
        for name in ("filter", "smooth", "decode")
    ),
    Feature("decisions", "car_repair", "model.score(read('cars.csv'))", "score MODEL cars.csv -o OUT"),
    Feature("learn", None, "netpoly.learn('complete.csv')", "learn complete.csv -o OUT"),
    Feature(
        "PC",
        None,
        "netpoly.learn('complete.csv', algorithm='pc')",
        "learn complete.csv --algorithm pc -o OUT",
    ),
    Feature(
        "EM",
        None,
        "netpoly.fit('small.toml', 'gaps.csv', iterations=5)",
        "learn gaps.csv --structure small.toml --iterations 5 -o OUT",
    ),
    Feature(
        "EM on sequences",
        None,
        "netpoly.fit('pump.toml', 'steps.csv', iterations=5, sequence='unit', order='day')",
        "learn steps.csv --structure pump.toml --iterations 5 --sequence unit --order day -o OUT",
    ),
)

SCRIPT = """
import json, sys
{setup}
def read(path):
    import polars as pl
    return pl.read_csv(path)
evidence, row_count, output = json.loads(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
result = {expression}
if output.endswith(".toml"):
    netpoly.write(result, output)
elif output.endswith(".csv"):
    result.write_csv(output)
else:
    print(json.dumps([each.to_dict() for each in result] if isinstance(result, list) else result.to_dict()))
"""

METHOD = f"""\
Seconds for a whole process, from files to printed JSON or a written file, on all cores with a warm cache. The
library and the command start from the model file, and the module is imported. The three results must agree.
The usual size is a synthetic network of {VARIABLE_COUNT} variables for the queries, and otherwise
{ROW_COUNT:,} synthetic rows, for {COLUMN_COUNT} variables or for the examples `pump` and `car_repair`.
"""


def run_suite(options: Options) -> Report:
    features = [feature for feature in FEATURES if options.select_networks([feature.name])]
    times: dict[str, list[float | None]] = {feature.name: [] for feature in features}
    for scale in SCALES:
        with TemporaryDirectory() as directory:
            _write_inputs(Path(directory), scale)
            for name, feature in zip(log_durations(list(times)), features, strict=True):
                times[name] += _time_interfaces(feature, Path(directory), scale, options)
    columns = [f"{name}, {scale}×" for scale in SCALES for name in ("Library", "Module", "Command")]
    rows: list[list[Cell]] = [[name, *seconds] for name, seconds in times.items()]
    pairs = (zip(seconds[:3], seconds[3:], strict=True) for seconds in times.values())
    growth = max((large / small for each in pairs for small, large in each if small and large), default=None)
    target = Target(f"Time for ten times the size: worst of {len(times)} features", growth, at_most=12)
    return Report("Interfaces", METHOD, [Table(["Feature", *columns], rows)], [target])


def _write_inputs(directory: Path, scale: int) -> None:
    random, row_count = np.random.default_rng(1), scale * ROW_COUNT
    small, large = (
        fill_tables(build_band(count, parent_count=2, window=5), (2, 3, 2, 4))
        for count in (COLUMN_COUNT, scale * VARIABLE_COUNT)
    )
    examples = {name: netpoly.read(EXAMPLES / f"{name}.toml") for name in ("pump", "car_repair")}
    for name, network in {"small": small, "large": large, **examples}.items():
        netpoly.write(network, directory / f"{name}.toml")
        queries = EMBEDDED if isinstance(network, Network) else None
        netpoly.compile(network, directory / f"{name}.py", queries=queries)

    def draw_states(states: tuple[str, ...]) -> pl.Series:
        return pl.Series([*states, None]).gather(random.integers(0, len(states) + 1, row_count))

    codes = sample_rows(small, row_count, random).astype(np.int64)
    for name, selected in (
        ("complete", codes),
        ("gaps", np.where(random.random(codes.shape) < 0.2, -1, codes)),
    ):
        columns = zip(small.variables, selected.T, strict=True)
        table = pl.DataFrame(
            {each: pl.Series([*small.states(each), None]).gather(rows) for each, rows in columns}
        )
        table.write_csv(directory / f"{name}.csv")
    variants = random.dirichlet([2, 2], row_count)
    pl.DataFrame(variants, schema=["P(v0=s0)", "P(v0=s1)"]).write_csv(directory / "variants.csv")
    steps = random.permutation(row_count)
    noise = draw_states(examples["pump"].states("noise"))
    pl.DataFrame({"unit": steps // 25, "day": steps % 25, "noise": noise}).write_csv(directory / "steps.csv")
    cars = {name: draw_states(examples["car_repair"].states(name)) for name in ("engine", "lights")}
    pl.DataFrame({"job": steps, **cars}).write_csv(directory / "cars.csv")


def _time_interfaces(
    feature: Feature, directory: Path, scale: int, options: Options
) -> Iterator[float | None]:
    suffix = ".json" if "--json" in feature.command else ".csv" if feature.model else ".toml"
    output, row_count = directory / f"output{suffix}", str(scale * ROW_COUNT)

    def build_script(setup: str) -> list[str]:
        script = SCRIPT.format(setup=setup, expression=feature.expression)
        return ["-c", script, json.dumps(EVIDENCE), row_count, str(output)]

    replacements = {"MODEL": f"{feature.model}.toml", "OUT": str(output), "ROW_COUNT": row_count}
    compile_model = f"; model = netpoly.compile('{feature.model}.toml')" if feature.model else ""
    results = []
    for arguments in (
        build_script(f"import netpoly{compile_model}"),
        build_script(f"from {feature.model} import model") if feature.model else None,
        ["-m", "netpoly", *(replacements.get(word, word) for word in feature.command.split())],
    ):
        if arguments is None:
            yield None
            continue
        _run_process(arguments, directory, output, options)
        seconds, numbers = _run_process(arguments, directory, output, options)
        results.append(numbers)
        # The command may print fewer entries, and further columns before them.
        if not np.isin(*sorted((results[0], numbers), key=len)).all():
            raise MeasurementError(f"The interfaces disagree on {feature.name}.")
        yield seconds


def _run_process(
    arguments: list[str], directory: Path, output: Path, options: Options
) -> tuple[float, np.ndarray]:
    """Return the time, and the distinct numbers in the result or its last rows, rounded."""
    output.unlink(missing_ok=True)
    start = perf_counter()
    process = subprocess.run(
        [sys.executable, *arguments], cwd=directory, capture_output=True, text=True, timeout=options.time_cap
    )
    seconds = perf_counter() - start
    if process.returncode:
        raise MeasurementError(f"{arguments[-3:]} failed: {process.stderr.strip()[-300:]}")
    text = "\n".join(output.read_text().splitlines()[-20:]) if output.exists() else process.stdout
    return seconds, np.unique(np.array(re.findall(r"\d+\.?\d*(?:e[-+]?\d+)?", text), float).round(6))
