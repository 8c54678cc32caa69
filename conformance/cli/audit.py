"""`audit`: check the calls that a program makes."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from conformance.audit import check, program, remedies, saved
from conformance.audit.calls import Call, Gatherer
from conformance.cases import ids
from conformance.cli import shared
from conformance.errors import UsageError
from conformance.reports import console, counted
from conformance.reports.outputs import Outputs
from conformance.results import Exit, Run
from conformance.running import session
from conformance.text import printable
from cudnn_ctypes._internal.machine import cudnn_version_text


def command(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- PROGRAM ARGS...]", help="What to run.", show_default=False),
    ] = None,
    log: Annotated[
        Path | None,
        typer.Option(help="A saved API log instead: plain, .gz or .xz.", readable=False),
    ] = None,
    saved_ids: Annotated[
        Path | None,
        typer.Option("--ids", help="Ids that --list has printed, instead.", readable=False),
    ] = None,
    only_list: Annotated[
        bool, typer.Option("--list", help="Only print the calls' ids, one a line.")
    ] = False,
    seconds: Annotated[
        float | None, typer.Option(min=0.1, help="End the program after this long, and go on.")
    ] = None,
    errata: shared.Errata = None,
    library: shared.Library = None,
    device: shared.Device = None,
    json: shared.Json = None,
    junit: shared.Junit = None,
    html: shared.Html = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Count risks and lost digits as failures.")
    ] = False,
    jobs: shared.Jobs = None,
) -> None:
    """Run a program, and check the cuDNN calls that it made."""
    if sum(map(bool, (words, log, saved_ids))) != 1:
        raise UsageError("audit takes one of: -- PROGRAM ARGS..., --log FILE, or --ids FILE")
    if seconds and not words:
        raise UsageError("--seconds needs a program")
    if only_list and (errata or json or junit or html):
        raise UsageError("--list checks nothing, and so writes no file")
    outputs, gatherer, ending = Outputs(json, junit, html, errata), Gatherer(), program.Ending()
    devices = [None] if only_list else session.devices(device)
    outputs.check(devices, None, inputs=[log, saved_ids])
    if words:
        ending = program.run(words, gatherer, seconds, output=2 if only_list else 1)
    elif log and not saved.read(log, gatherer):
        print(printable(f"{log} is cut off, so it may lack later calls."), file=sys.stderr)
    calls, gaps = _of_ids(saved_ids) if saved_ids else gatherer.calls(), list(ending.gaps)
    for status, count in gatherer.failures.items():
        gaps.append(
            f"In the program, cuDNN returned status {status} from {counted(count, 'call')}."
        )
    if only_list:
        raise typer.Exit(_print(calls, gaps))

    libtorch = ending.libraries.get("torch_cuda", [])

    def work(setup: session.Setup) -> tuple[Run, Callable[[], None]]:
        with session.opened(setup, 4 * len(calls)) as opened:
            run = opened.run
            gaps_here = [*gaps, *(opening.message for opening in run.cases)]
            run.is_audit, run.cases = True, []
            differences = _differences(gatherer, ending, run) if opened.workers else []
            if opened.workers:
                with console.progress(None) as advance:
                    check.check(opened, _unpinned(calls) if differences else calls, advance)
                if libtorch:
                    remedies.drop_banned_risks(run)
            else:
                run.cases = [
                    check.unchecked(c, c.reason or "cuDNN could not be used") for c in calls
                ]
        run.untested = " ".join(filter(None, [run.untested, *gaps_here, *differences]))
        return run, lambda: console.show_audit(run, has_errata=bool(errata))

    loaded = next(iter(ending.libraries.get("cudnn", [])), None)
    setup = session.Setup("cudnn", library or loaded, jobs=jobs, strict=strict)
    shared.on_each_device(setup, device, outputs, work, libtorch=libtorch)


def _of_ids(path: Path) -> list[Call]:
    chosen = shared.selected([f"@{path}"], large=False)
    if others := [case_id for case_id in chosen if not ids.is_case(case_id)]:
        raise UsageError(f"{path} has {others[0]}, which is not a program's call")
    return [Call(case_id, count=1) for case_id in chosen]


def _print(calls: list[Call], gaps: list[str]) -> Exit:
    notes = [] if calls else ["The log has no call that computes."]
    for call in calls:
        if call.reason:
            name = call.id.split("/")[1]
            notes.append(f"No id for {name} ({counted(call.count, 'call')}): {call.reason}.")
        else:
            typer.echo(call.id)
    assumed = [f"Assumed for {call.id}: {text}." for call in calls for text in call.assumed]
    for line in notes + assumed + gaps:
        print(printable(line), file=sys.stderr)
    return Exit.NOT_TESTED if notes or gaps else Exit.CONFORMS


def _differences(gatherer: Gatherer, ending: program.Ending, run: Run) -> list[str]:
    """How what is checked here differs from what the program had."""
    facts = run.environment
    paths = [str(path.resolve()) for path in ending.libraries.get("cudnn", [])]
    pairs = [
        ("cuDNN", sorted(map(cudnn_version_text, gatherer.versions)), facts["cudnn"]),
        ("compute capability", sorted(gatherer.architectures), facts["compute_capability"]),
        ("the library", paths, str(Path(facts["cudnn_path"]).resolve())),
    ]
    return [
        f"The program had {what} {' and '.join(theirs)}, and this audit has {ours}: "
        "it checked the first choices here, and not the program's engines."
        for what, theirs, ours in pairs
        if set(theirs) - {ours}
    ][:1]


def _unpinned(calls: list[Call]) -> list[Call]:
    """An engine's number means something else on another release or GPU."""
    return [Call(c.id, c.problem, c.count, assumed=c.assumed, reason=c.reason) for c in calls]
