"""The `cudnn-conformance` command. Each subcommand has a module with a function `command`."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from conformance.errors import SuiteError, UsageError, explain
from conformance.results import Exit
from conformance.running import startup
from conformance.system import streams
from conformance.text import printable

COMMANDS = ("audit", "run", "list", "sweep", "hunt", "reproduce", "diff", "merge", "report")


def main() -> None:
    """Run the command line. Python's own exit code for an exception, 1, would blame the target."""
    streams.protect()
    try:
        if sys.argv[1:2] in (["audit"], ["run"], ["sweep"], ["hunt"]):
            startup.defer_interrupts()
            startup.fork_server()
        else:
            startup.raise_on_interrupts()
        # NumPy's BLAS, unused here, reserves memory for each core, and exits with 1 if it cannot.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        app = _app()
        gc.freeze()  # or the exit would spend its time on collecting every module
        app(prog_name="cudnn-conformance")
    except UsageError as error:
        complain(str(error))
        sys.exit(Exit.USAGE)
    except Exception as error:
        complain(explain(error))
        sys.exit(Exit.NOT_TESTED)
    except SystemExit as stop:
        if cause := streams.lost.get(1):
            complain(f"cannot write to standard output: {cause.strerror}")
            sys.exit(stop.code or Exit.NOT_TESTED)
        raise


def complain(text: str) -> None:
    print(f"error: {printable(text)}", file=sys.stderr)


def _app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Does cuDNN compute right on this machine?")(_options)
    # Importing only the command that was asked for keeps `report` quick.
    for name in [name for name in COMMANDS if sys.argv[1:2] == [name]] or COMMANDS:
        command = importlib.import_module(f"conformance.cli.{name}").command
        # What follows the name of an audited program is that program's.
        settings = {"allow_interspersed_args": name != "audit"}
        app.command(name, context_settings=settings)(_past_typer()(command))
    return app


@contextlib.contextmanager
def _past_typer() -> Iterator[None]:
    """Typer itself would catch these two, and exit with 1."""
    try:
        yield
    except (EOFError, BrokenPipeError) as error:
        raise SuiteError(explain(error)) from error


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from conformance.system.environment import describe_host

        typer.echo(f"cudnn-conformance {describe_host()['suite']}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """The options that come before a subcommand."""
