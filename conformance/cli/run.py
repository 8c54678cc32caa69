"""`run`: check cases."""

import re
from collections.abc import Callable
from typing import Annotated

import typer

from conformance.cases import catalog, ids
from conformance.cases.engines import LEGACY
from conformance.cli import shared
from conformance.errors import UsageError
from conformance.reports import console
from conformance.reports.outputs import Outputs
from conformance.results import Run, selection_digest
from conformance.running import measure, runner, session


def command(
    cases: shared.Cases = None,
    target: shared.TargetName = "cudnn",
    library: shared.Library = None,
    device: shared.Device = None,
    json: shared.Json = None,
    junit: shared.Junit = None,
    html: shared.Html = None,
    errata: shared.Errata = None,
    accept: shared.Accept = None,
    draft_accept: shared.DraftAccept = None,
    strict: shared.Strict = False,
    allow_cpu: Annotated[
        bool,
        typer.Option(
            "--allow-cpu", help="With no GPU, check libcudnn's host side and the numpy target."
        ),
    ] = False,
    large: shared.Large = False,
    all_engines: Annotated[
        bool,
        typer.Option(
            "--all-engines", help="In every case, add the engines that compile at run time."
        ),
    ] = False,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run the Ith of N parts, from 1.")
    ] = None,
    jobs: shared.Jobs = None,
    timeout: Annotated[
        float, typer.Option(min=0.1, max=1e6, help="Seconds after which a case is a crash.")
    ] = runner.CASE_SECONDS,
) -> None:
    """Run cases: the default ones, or those named."""
    part = _shard(shard) if shard is not None else None
    selection = shared.selected(cases, large)
    selection = catalog.on_all_engines(selection) if all_engines else selection
    sizes = runner.shard(selection, *part) if part else selection

    def work(setup: session.Setup) -> tuple[Run, Callable[[], None]]:
        with session.opened(setup, len(runner.batches(sizes))) as opened:
            run = opened.run
            run.shard, run.selection = part, selection_digest(selection)
            if opened.workers:
                with console.progress(len(sizes)) as advance:
                    runner.run_cases(opened, sizes, timeout, advance, are_named=bool(cases))
                    if opened.target == "cudnn" and any(word[:1] == "@" for word in cases or ()):
                        measure.measure(opened, dict.fromkeys(filter(_may_be_a_call, sizes), ()))
        return run, lambda: console.show(run)

    setup = session.Setup(target, library, jobs=jobs, allow_cpu=allow_cpu, strict=strict)
    outputs = Outputs(json, junit, html, errata, draft_accept)
    shared.on_each_device(setup, device, outputs, work, part, accept=accept)


def _may_be_a_call(case_id: str) -> bool:
    """Whether an id has engines, and leaves them open as the ids of `audit --list` do."""
    engine = ids.engine(case_id)
    return engine is not None and (not engine or engine.startswith(LEGACY))


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text.replace(" ", ""))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, not {text!r}")
    return int(match[1]), int(match[2])
