"""The entry point of the `netpoly` command. It imports the application only once Ctrl-C is handled."""

from netpoly.utils.terminal import run_command


def main() -> None:
    run_command(_run_application, "netpoly")


def _run_application(prog_name: str) -> None:
    import atexit
    import gc

    from netpoly.cli.application import app

    # At exit, the cycle collector would traverse every object of every imported module several times.
    atexit.register(gc.freeze)
    app(prog_name=prog_name)
