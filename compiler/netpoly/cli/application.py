"""The group of commands. It imports only the module of the command that is invoked.

Each command imports what it needs when it runs, so that `--help`, which imports every module, is quick.
"""

from collections import UserDict
from importlib import import_module
from typing import Any

import click

from netpoly_runtime.utils.single_job import treat_as_single_job

_COMMAND_MODULES = {
    "Commands": {name: name for name in ("compile", "query", "score", "decide", "check", "show", "convert")},
    "Learning": {"learn": "learn", "evaluate": "evaluate", "compare": "evaluate"},
    "Other queries": {
        **dict.fromkeys(("retract", "explain", "mpe", "map", "joint"), "queries"),
        **dict.fromkeys(("sensitivity", "information", "sample", "do"), "queries"),
        **dict.fromkeys(("sweep", "impute"), "what_if"),
    },
    "Dynamic networks": dict.fromkeys(("filter", "smooth", "predict", "decode"), "sequences"),
}
"""For each section of `--help`, its commands and the modules of `commands` that define them."""


class _LazyCommands(UserDict[str, Any]):
    """Stores each command's module name, and imports that module when the command is looked up."""

    def __getitem__(self, name: str) -> click.Command:
        return getattr(import_module(f"netpoly.cli.commands.{self.data[name]}"), name)


class _SectionedGroup(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _COMMAND_MODULES.items():
            with formatter.section(title):
                formatter.write_dl([(name, self.commands[name].help or "") for name in names])


@click.group(
    cls=_SectionedGroup,
    commands=_LazyCommands(item for section in _COMMAND_MODULES.values() for item in section.items()),
    context_settings={"max_content_width": 120},
)
@click.version_option(package_name="netpoly", message="netpoly %(version)s", help="Print the version.")
def app() -> None:
    """Compile Bayesian and possibilistic networks into fast, exact Python modules."""
    click.get_current_context().with_resource(treat_as_single_job())
