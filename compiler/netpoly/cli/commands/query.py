"""The `query` command."""

from pathlib import Path
from typing import Any

import click

from netpoly.cli.evidence_parser import parse_evidence, print_result
from netpoly.cli.options import (
    evidence_option,
    get_schema,
    json_option,
    max_memory_option,
    model_argument,
    targets_option,
)
from netpoly_runtime.errors import EvidenceError, NetpolyError


@click.command()
@model_argument
@evidence_option
@targets_option
@click.option("--evidence-file", type=Path, metavar="X.evid", help="A UAI evidence file.")
@click.option("--tables", type=Path, metavar="X.toml", help="Tables, links and leaks to use instead.")
@max_memory_option
@click.option("--estimate", is_flag=True, help="Sample the posteriors, and print their standard errors.")
@click.option("--timeout", type=float, metavar="SECONDS", help="The time for --estimate; by default, 10.")
@click.option("--sample-count", type=int, metavar="N", help="Stop --estimate after this many samples.")
@click.option("--seed", type=int, metavar="N", help="The seed of --estimate; by default, 0.")
@json_option
def query(
    model: Path,
    findings: list[str] | None,
    targets: list[str] | None,
    evidence_file: Path | None,
    tables: Path | None,
    max_memory: int | None,
    estimate: bool,
    timeout: float | None,
    sample_count: int | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Print the posteriors for one case."""
    from netpoly.driver.cached_compile import load_or_compile

    settings = {"timeout": timeout, "sample_count": sample_count, "seed": seed}
    options: dict[str, Any] = {name: value for name, value in settings.items() if value is not None}
    if options and not estimate:
        raise NetpolyError(f"--{next(iter(options)).replace('_', '-')} applies only with --estimate.")
    compiled = load_or_compile(model, targets, max_memory)
    evidence = parse_evidence(get_schema(compiled), findings)
    if evidence_file:
        from netpoly.formats.uai import read_evidence

        for name, state in read_evidence(evidence_file).items():
            if evidence.setdefault(name, state) != state:
                raise EvidenceError(f"{evidence_file}: {name!r} has another finding on the command line.")
    if tables:
        from netpoly.formats.common.text_file import add_error_location
        from netpoly.formats.table_changes import read_table_changes

        changes = read_table_changes(tables)
        with add_error_location(tables):
            compiled = compiled.replace_tables(changes)
    if estimate:
        print_result(compiled.estimate_posteriors(evidence, targets or None, **options), as_json)
    else:
        print_result(compiled.query(evidence, targets or None), as_json)
