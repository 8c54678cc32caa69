"""The `cudnn-conformance` command. Each subcommand has a module with a function `command`."""

import importlib
import sys

import typer

from conformance.errors import UsageError
from conformance.results import Exit
from conformance.text import printable

COMMANDS = ("run", "list", "sweep", "hunt", "diff", "merge", "report")


def main() -> None:
    """Run the command line."""
    if sys.argv[1:2] in (["run"], ["sweep"], ["hunt"]):
        from conformance import startup

        startup.defer_interrupts()
        startup.warm_up()
    try:
        _app()(prog_name="cudnn-conformance")
    except UsageError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(Exit.USAGE)


def _app() -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Does cuDNN compute right on this machine?")(lambda: None)
    # Importing only the command that was asked for keeps `report` quick.
    for name in [name for name in COMMANDS if sys.argv[1:2] == [name]] or COMMANDS:
        app.command(name)(importlib.import_module(f"conformance.cli.{name}").command)
    return app
