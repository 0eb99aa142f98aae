"""Public helpers for programs built on netpoly, so that their files and messages are consistent."""

from netpoly.utils.lazy_exports import import_export

# Lazy, so that a command can import `run_command` before any slow import.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from netpoly.formats.toml import toml_fault
    from netpoly.utils.progress import show_stage_progress
    from netpoly.utils.terminal import run_command
    from netpoly_runtime.evidence.number_parsing import plain_text
    from netpoly_runtime.messages import choices
    from netpoly_runtime.utils.files import write_bytes
else:

    def __getattr__(name: str) -> object:
        return import_export(__name__, _EXPORTS, name)


_EXPORTS: dict[str, tuple[str, ...]] = {
    "netpoly.formats.toml": ("toml_fault",),
    "netpoly.utils.progress": ("show_stage_progress",),
    "netpoly.utils.terminal": ("run_command",),
    "netpoly_runtime.evidence.number_parsing": ("plain_text",),
    "netpoly_runtime.messages": ("choices",),
    "netpoly_runtime.utils.files": ("write_bytes",),
}
__all__ = ["choices", "plain_text", "run_command", "show_stage_progress", "toml_fault", "write_bytes"]


def __dir__() -> list[str]:
    return __all__
