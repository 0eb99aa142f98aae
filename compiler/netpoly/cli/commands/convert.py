"""`netpoly convert`."""

from pathlib import Path

import click

from netpoly.cli.options import model_argument
from netpoly_runtime.utils.files import require_distinct_output


@click.command()
@model_argument
@click.argument(
    "output_path",
    type=Path,
    metavar="OUT",
    help="Ends in .toml, .bif, .xml, .net, .xdsl or .uai; add .gz to compress.",
)
def convert(model: Path, output_path: Path) -> None:
    """Save a model in another format."""
    from netpoly.driver.model_files import read, write

    require_distinct_output(output_path, model)
    write(read(model), output_path)
