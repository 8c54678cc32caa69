"""Writing a run's files, and saying how that went."""

from collections.abc import Sequence
from pathlib import Path

import typer

from conformance.accepting import draft
from conformance.audit import remedies
from conformance.cli import complain
from conformance.errors import SuiteError, UsageError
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


def save_draft(runs: Sequence[Run], path: Path) -> Exit:
    try:
        typer.echo(printable(draft.write([result for run in runs for result in run.results], path)))
    except SuiteError as error:
        complain(str(error))
        return Exit.NOT_TESTED
    return Exit.CONFORMS


def save_errata(runs: Sequence[Run], path: Path, libtorch: Sequence[Path]) -> Exit:
    """A run that judged nothing must not replace the rules of an earlier one."""
    if all(result.status == "unsupported" for run in runs for result in run.cases):
        return Exit.NOT_TESTED
    try:
        lines = [remedies.write_errata(runs, path, libtorch)]
    except (SuiteError, UsageError, OSError) as error:
        complain(str(error))
        return Exit.NOT_TESTED
    lines += [line for run in runs if not run.is_audit for line in remedies.advice(run)]
    typer.echo(printable("\n".join(dict.fromkeys(lines))))
    return Exit.CONFORMS
