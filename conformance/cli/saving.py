"""Writing a run's files, and saying how that went."""

import typer

from conformance.cli import complain
from conformance.reports.outputs import Outputs
from conformance.results import Exit, Run, gravest
from conformance.text import printable


def save(run: Run, outputs: Outputs) -> Exit:
    """Return the run's exit code, which is not 0 if one of its files is missing."""
    written, problems = outputs.write(run)
    for path in written:
        typer.echo(printable(f"Wrote {path}"))
    for problem in problems:
        complain(problem)
    return gravest([run.verdict()[0], Exit.NOT_TESTED if problems else Exit.CONFORMS])
