"""Run a command so that every expected failure prints one line and no traceback.

Ctrl-C is not handled before `run_command` starts, so the top level imports only what Python has loaded.
"""

import io
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

_INTERRUPTED_STATUS = 130


def run_command(app: "Callable[..., object]", name: str) -> None:
    """Call `app(prog_name=name)`: a Click command, or a function that imports and calls one."""
    is_interrupted = False

    def handle_interrupt(number: int, frame: "FrameType | None") -> None:
        nonlocal is_interrupted
        is_interrupted = True
        sys.exit(_INTERRUPTED_STATUS)  # Click would catch KeyboardInterrupt, and print its own message.

    try:
        import signal

        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A background job ignores it.
            signal.signal(signal.SIGINT, handle_interrupt)
        # Unwinding removes partly written files, which the default handler would leave.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        _run_with_error_messages(app, name)
    except BaseException as error:
        # During its import, an extension module can replace the handler's exception by another.
        if not is_interrupted and not isinstance(error, KeyboardInterrupt):
            raise
        print("Interrupted.", file=sys.stderr)
        sys.exit(_INTERRUPTED_STATUS)
    finally:
        _discard_unwritable_output()


def _run_with_error_messages(app: "Callable[..., object]", name: str) -> None:
    """Click itself exits silently on a closed pipe."""
    import warnings

    from netpoly_runtime.errors import NetpolyError, convert_errors

    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        convert_errors(app)(prog_name=name)
    except NetpolyError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename or 'The output cannot be written'}: {error.strerror or error}.")
    except ModuleNotFoundError as error:
        if str(error.name).startswith("netpoly"):
            raise
        sys.exit(f"error: {name} needs the package {error.name!r}. Install netpoly with its dependencies.")


def _discard_unwritable_output() -> None:
    """Python would flush standard output again at exit, and report the failure a second time."""
    try:
        if sys.stdout:
            sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
