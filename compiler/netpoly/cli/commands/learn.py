"""`netpoly learn`."""

import csv
import warnings
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from netpoly.cli.evidence_parser import parse_column_mapping
from netpoly.cli.help_sections import SectionedCommand, SectionedOption
from netpoly.cli.options import combine_options, repeated_option, table_argument
from netpoly.utils.progress import show_stage_progress
from netpoly_runtime.errors import FileError, NetpolyError
from netpoly_runtime.utils.files import require_distinct_output, write_bytes

if TYPE_CHECKING:
    import polars as pl

    from netpoly.network.definition import Network


def _create_section_option(
    section: str, name: str, metavar: str | None, help: str, multiple: bool = False, **attributes: Any
) -> Any:
    create_option = repeated_option if multiple else click.option
    return create_option(name, cls=SectionedOption, section=section, metavar=metavar, help=help, **attributes)


_search_option = partial(_create_section_option, "Structure learning")
_column_option = partial(_create_section_option, "Columns")
_parameter_option = partial(_create_section_option, "Parameter learning")

observation_options = combine_options(
    _column_option("--ignore", "COLUMN", "A column to exclude.", multiple=True),
    _column_option("--missing", "TEXT", "A missing value.", multiple=True),
    _column_option("--weights", "COLUMN", "The weight of each row."),
    _column_option("--column", "COLUMN=VAR", "Read a column as its variable.", multiple=True),
    _column_option("--on-unknown", "error|missing", "For a value that is no state."),
    _column_option("--sheet", "NAME", "The sheet to read."),
    _column_option("--decimal", ".|,", "The decimal separator in 62.000."),
)


@click.command(cls=SectionedCommand)
@table_argument
@click.option("-o", "--output", type=Path, required=True, metavar="MODEL", help="The model file to write.")
@click.option("-t", "--target", metavar="VAR", help="Discretise against it, and cross-validate it.")
@click.option(
    "--folds", default=5, show_default=True, metavar="N", help="Folds of the cross-validation; 0 skips it."
)
@click.option("--seed", default=0, show_default=True, metavar="N", help="For restarts, imputation and folds.")
@_search_option("--algorithm", "NAME", "hill-climbing, k2, naive-bayes, tan, chow-liu or pc.")
@_search_option("--initial", "MODEL", "Start hill climbing from its arcs.", type=Path)
@_search_option("--order", "A,B,C", "Use K2, with this order.")
@_search_option("--max-parents", "N", "By default 3.", type=int)
@_search_option("--score", "k2|bdeu|bic", "By default k2 with an order, else bic.")
@_search_option("--require", "PARENT,CHILD", "A required arc.", multiple=True)
@_search_option("--forbid", "PARENT,CHILD", "A forbidden arc.", multiple=True)
@_search_option("--tier", "A,B", "Repeat, earliest first. No arc goes back.", multiple=True)
@_search_option("--restarts", "N", "Of hill climbing; by default 10.", type=int)
@_search_option("--significance-level", "P", "Of PC's tests; by default 0.01.", type=float)
@_search_option("--max-separator-size", "N", "Of PC's tests; by default 3.", type=int)
@_search_option("--bootstrap", "N", "Print arc strengths from N resamples.", type=int)
@_search_option("--strengths", "TABLE", "Write all of --bootstrap's strengths.", type=Path)
@_search_option("--svg", "OUT.svg", "Draw the network, with strengths as widths.", type=Path)
@_column_option("--cut", "VAR=10,14", "Cut points.", multiple=True)
@_column_option("--bins", "N", "Intervals by quantiles; by default 3.", type=int)
@_column_option("--categorical", "VAR", "A state for each value.", multiple=True)
@_column_option("--numeric", "VAR", "A column to discretise.", multiple=True)
@observation_options
@_parameter_option("--structure", "MODEL", "Keep this model's arcs; fit its CPTs.", type=Path)
@_parameter_option("--arc", "PARENT,CHILD", "Fit the CPTs of exactly these arcs.", multiple=True)
@_parameter_option("--fixed", "VAR", "Keep its CPT from --structure.", multiple=True)
@_parameter_option("--sequence", "COLUMN", "For a dynamic MODEL, with --order or --step.", multiple=True)
@_parameter_option("--step", "COLUMN", "Its step numbers.")
@_parameter_option("--trust", "N", "Count each row of its CPTs as N rows of data.", type=float)
@_parameter_option(
    "--independent", None, "It was made without TABLE: cross-validate with its CPTs.", is_flag=True
)
@_parameter_option("--pseudocount", "X", "Added to every count; by default 1.", type=float)
@_parameter_option("--iterations", "N", "Run N steps of EM.", type=int)
def learn(
    table: Path,
    output: Path,
    target: str | None,
    folds: int,
    seed: int,
    algorithm: str | None,
    initial: Path | None,
    order: str | None,
    max_parents: int | None,
    score: str | None,
    require: list[str] | None,
    forbid: list[str] | None,
    tier: list[str] | None,
    restarts: int | None,
    significance_level: float | None,
    max_separator_size: int | None,
    bootstrap: int | None,
    strengths: Path | None,
    svg: Path | None,
    cut: list[str] | None,
    bins: int | None,
    categorical: list[str] | None,
    numeric: list[str] | None,
    ignore: list[str] | None,
    missing: list[str] | None,
    weights: str | None,
    column: list[str] | None,
    on_unknown: str | None,
    sheet: str | None,
    decimal: str | None,
    structure: Path | None,
    arc: list[str] | None,
    fixed: list[str] | None,
    sequence: list[str] | None,
    step: str | None,
    trust: float | None,
    independent: bool,
    pseudocount: float | None,
    iterations: int | None,
) -> None:
    """Learn a Bayesian network from a table."""
    from netpoly import learning
    from netpoly.driver.model_files import read, write
    from netpoly.learning.data.loading import open_table
    from netpoly.learning.diagnostics import ColumnWarning
    from netpoly.learning.given_structure import read_structure
    from netpoly.learning.options import SearchOptions
    from netpoly.network.dynamic import DynamicNetwork

    search_options = _omit_unset(
        algorithm=algorithm,
        initial=initial and read(initial),
        order=None if order is None else _parse_names(order),
        max_parents=max_parents,
        score=score,
        required=[_parse_names(text) for text in require] if require else None,
        forbidden=[_parse_names(text) for text in forbid] if forbid else None,
        tiers=[_parse_names(text) for text in tier] if tier else None,
        restarts=restarts,
        significance_level=significance_level,
        max_separator_size=max_separator_size,
    )
    type_options = _omit_unset(
        cuts=_parse_cuts(cut) if cut else None,
        bins=bins,
        categorical=categorical or None,
        numeric=numeric or None,
    )
    fit_options = _omit_unset(trust=trust, fixed=fixed or None, columns=column or None, on_unknown=on_unknown)
    given: Any = read(structure) if structure else [_parse_names(text) for text in arc] if arc else None
    if is_dynamic := isinstance(given, DynamicNetwork):
        fit_options |= _omit_unset(sequence=sequence, order=search_options.pop("order", None), step=step)
        if target is not None or weights is not None:
            raise NetpolyError("Neither --target nor --weights applies to a dynamic network.")
    elif sequence or step:
        raise NetpolyError("Each of --sequence and --step needs a dynamic network as --structure.")
    if structure and (search_options or type_options or arc or bootstrap is not None):
        raise NetpolyError(
            "--structure fixes the states and the arcs, so it takes no option that chooses them."
        )
    if arc and (search_options or bootstrap is not None):
        raise NetpolyError("--arc fixes the arcs, so it takes no option of the search. See --require.")
    if not structure and (fit_options or independent):
        raise NetpolyError(
            "Each of --trust, --fixed, --independent, --column and --on-unknown needs --structure."
        )
    if strengths and bootstrap is None:
        raise NetpolyError("--strengths needs --bootstrap N.")
    if folds < 0 or folds == 1:
        raise NetpolyError(f"--folds must be 0 or at least 2, not {folds}.")
    _validate_outputs(table, output, strengths, svg)

    named_columns = [search_options.get("order"), categorical, numeric, ignore, target and [target]]
    expected_columns, states = [name for names in named_columns for name in names or ()], []
    if given is not None:
        given_structure = read_structure(given.initial_network if is_dynamic else given)
        expected_columns += given_structure.parents
        states = given_structure.states
    if structure:
        if target is not None:
            given.variable(target)  # Rejects an unknown target before the table is read.
        fit_options["columns"] = parse_column_mapping(column or (), given.variables)
        expected_columns += fit_options["columns"]
    options = search_options | type_options | fit_options | _omit_unset(ignore=ignore, missing=missing)
    estimation_options = _omit_unset(pseudocount=pseudocount, iterations=iterations)

    reports = []
    with (
        show_stage_progress() as progress,
        open_table(table, expected_columns, missing, progress, sheet, decimal, states, weights) as source,
    ):
        options["progress"], arc_strengths = progress, None
        if given is None:
            network = learning.learn(source, target=target, seed=seed, **options, **estimation_options)
        else:
            network = learning.fit(given, source, **options, **estimation_options)
        with warnings.catch_warnings(action="ignore", category=ColumnWarning):  # They have been issued.
            if bootstrap is not None:
                # The replicates repeat the search whose result they judge, restarts included.
                options.setdefault("restarts", SearchOptions.restarts)
                arc_strengths = learning.bootstrap_arcs(
                    source, bootstrap, target=target, seed=seed, **options
                )
                reports.append(_format_strengths(network, arc_strengths, bootstrap))
            if target is not None and folds and (trust or fixed) and not independent:
                reports.append(
                    f"No metrics for {target!r}: {'--trust' if trust else '--fixed'} uses the CPTs of "
                    f"{structure}, which may have been fitted to these rows. If they were not, "
                    "add --independent."
                )
            elif target is not None and folds:
                options |= estimation_options | {"structure": given, "independent": independent, "seed": seed}
                reports.append(str(learning.cross_validate(source, target, folds, **options)))
        write(network, output)
    summary = (
        f"{len(network.variables)} variables and {len(network.arcs)} arcs, from {len(source.frame):,} rows"
    )
    click.echo("\n\n".join([f"Wrote {output}: {summary}.", *reports]))
    if strengths and arc_strengths is not None:
        from netpoly.tables.writers import write_table

        write_table(arc_strengths, strengths)
    if svg:
        from netpoly.drawing import network_svg

        write_bytes(svg, f"{network_svg(network, arc_strengths=arc_strengths)}\n".encode())


def _validate_outputs(table: Path, model: Path, strengths: Path | None, svg: Path | None) -> None:
    """Reject an unwritable path or a wrong suffix before the table is read."""
    from netpoly.formats.common.text_file import add_error_location
    from netpoly.formats.registry import get_writable_format
    from netpoly.tables.writers import get_output_format

    for path in filter(None, (model, strengths, svg)):
        require_distinct_output(path, table)
        if path.is_dir() or not path.parent.is_dir():
            raise FileError(f"{path}: cannot be written: the output must be a file in an existing directory.")
    with add_error_location(model):
        get_writable_format(model)
    if strengths:
        get_output_format(strengths)
    if svg and svg.suffix.lower() != ".svg":
        raise FileError(f"{svg}: a drawing's name must end in .svg.")


def _format_strengths(network: "Network", strengths: "pl.DataFrame", replicate_count: int) -> str:
    """List the network's own arcs, strongest first."""
    values = dict.fromkeys(network.arcs, (0.0, 0.0))
    values |= {row[:2]: row[2:] for row in strengths.iter_rows() if row[:2] in values}
    lines = [f"Arcs in {replicate_count:,} bootstrap replicates", "strength  direction  arc"]
    for (parent, child), (strength, direction) in sorted(values.items(), key=lambda item: -item[1][0]):
        lines.append(f"{strength:8.3f}  {direction:9.3f}  {parent} -> {child}")
    return "\n".join(lines)


def _omit_unset(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parse_names(text: str) -> list[str]:
    """Split at commas. A name that contains a comma is quoted, as in CSV."""
    return [name.strip() for row in csv.reader(text.splitlines(True), skipinitialspace=True) for name in row]


def _parse_cuts(arguments: list[str]) -> dict[str, list[float]]:
    cuts: dict[str, list[float]] = {}
    for argument in arguments:
        name, _, numbers_text = argument.rpartition("=")
        try:
            cut_points = list(map(float, numbers_text.split(",")))
        except ValueError:
            cut_points = []
        if not name or not cut_points or cut_points != sorted(set(cut_points)):
            raise NetpolyError(
                f"--cut takes a column and increasing numbers, such as G3=10 or G3=9.5,14, not {argument!r}."
            )
        cuts.setdefault(name.strip(), []).extend(cut_points)
    return cuts
