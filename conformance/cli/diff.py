"""`cudnn-conformance diff`."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import track

from conformance import results_file
from conformance.compare import Comparison, Rules, fleet, pair
from conformance.compare.show import section_lines
from conformance.errors import UsageError
from conformance.operations import DEFECTS
from conformance.reports import counted
from conformance.reports.console import COLOURS
from conformance.results import Run
from conformance.text import printable


def command(
    files: Annotated[
        list[str],
        typer.Argument(help="Results files, folders of them, or the word `baseline`."),
    ],
    fail_on_bits: Annotated[
        bool, typer.Option("--fail-on-bits", help="Fail if bits changed, even within tolerance.")
    ] = False,
    common: Annotated[
        bool, typer.Option("--common", help="Accept that the runs chose different cases.")
    ] = False,
    as_fleet: Annotated[
        bool, typer.Option("--fleet", help="Compare even two files as equals.")
    ] = False,
    everything: Annotated[bool, typer.Option("--all", help="List every case and run.")] = False,
) -> None:
    """Show what changed between two runs, or which of many disagree with the majority."""
    paths = results_file.find(files)
    if len(paths) < 2:
        raise UsageError(f"diff needs two results files or more, and has only {paths[0]}")
    rules = Rules(fail_on_bits, common, everything)
    # Read as before and after, a folder's two GPUs would make the first one's failures "fixes".
    if as_fleet or len(paths) > 2 or len(files) == 1:
        comparison = fleet.compare(_read(paths), rules)
    else:
        (_, before), (_, after) = _read(paths)
        _set_aside_what_did_not_run(before, after)
        comparison = pair.compare(before, after, rules)
    _print(comparison, rules)
    raise typer.Exit(comparison.code)


def _read(paths: list[Path]) -> Iterator[tuple[str, Run]]:
    """Load one file at a time."""
    console = Console(stderr=True)
    quiet = len(paths) < 20 or not console.is_terminal
    shards: dict[tuple[int, int], Path] = {}
    for path in track(paths, "Reading", console=console, transient=True, disable=quiet):
        run = results_file.load(path)
        _settle(run)
        if run.shard:
            shards[run.shard] = path
        if len(shards) > 1:
            both = " and ".join(map(str, shards.values()))
            raise UsageError(f"{both} are different shards: join shards with `merge` first")
        yield "baseline" if path == results_file.BASELINE else str(path), run


def _settle(run: Run) -> None:
    """Whether a defect that comes and goes has shown says nothing about a run."""
    for result in run.cases:
        if result.defects and (lasting := _lasting(result.defects)) != result.defects:
            result.defects, result.error = lasting, None
            result.status = "known" if lasting else "pass"


def _set_aside_what_did_not_run(before: Run, after: Run) -> None:
    """A case for which the second run lacked memory is a doubt, and not a loss of support."""
    if missed := {result.id for result in after.results if result.not_run}:
        for run in before, after:
            run.cases = [result for result in run.cases if result.id not in missed]
            run.sweeps = [sweep for sweep in run.sweeps if sweep.result.id not in missed]
        after.untested = f"{counted(len(missed), 'case')} could not run. {after.untested}".rstrip()


@functools.cache
def _lasting(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in names if not (name in DEFECTS and DEFECTS[name].intermittent))


def _print(comparison: Comparison, rules: Rules) -> None:
    for section in comparison.sections:
        typer.secho(_one_line(section.title), bold=True)
        for line in section_lines(section, rules):
            typer.echo(_one_line(line))
        typer.echo()
    typer.secho(_one_line(comparison.verdict), bold=True, fg=COLOURS[comparison.code])


def _one_line(text: str) -> str:
    return printable(text).replace("\n", " ")
