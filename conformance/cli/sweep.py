"""`sweep`: check every bit pattern."""

from collections.abc import Callable
from typing import Annotated

import typer

from conformance.cli import shared
from conformance.errors import UsageError
from conformance.reports import console
from conformance.reports.outputs import Outputs
from conformance.results import Run
from conformance.running import session, sweep


def command(
    modes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODE]...", help="Activations; by default all.", show_default=False
        ),
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(help="float16, bfloat16 or float32; by default all three. May be repeated."),
    ] = None,
    coef: Annotated[str | None, typer.Option(help="The modes' parameters, as in 0.5,2.")] = None,
    binades: Annotated[bool, typer.Option("--binades", help="Print each binade's error.")] = False,
    target: shared.TargetName = "cudnn",
    library: shared.Library = None,
    device: shared.Device = None,
    json: shared.Json = None,
    junit: shared.Junit = None,
    html: shared.Html = None,
    accept: shared.Accept = None,
    draft_accept: shared.DraftAccept = None,
    strict: shared.Strict = False,
    jobs: shared.Jobs = None,
) -> None:
    """Check every bit pattern of a dtype through an activation."""
    dtypes = [name.lower() for name in dtype or sweep.BINADES_A_BATCH]
    for kind, names, known in (
        ("dtype", dtypes, sweep.BINADES_A_BATCH),
        ("mode", modes, sweep.modes()),
    ):
        if unknown := [name for name in names or () if name.lower() not in known]:
            raise UsageError(f"a sweep's {kind} is one of {', '.join(known)}, not {unknown[0]!r}")
    cases = [
        sweep.sweep_case(mode.lower(), name, coef)
        for mode in modes or sweep.modes()
        for name in dtypes
    ]
    cases = list({case.id: case for case in cases}.values())
    total = sum(2 ** (8 * case.format.dtype.itemsize) for case in cases)

    def work(setup: session.Setup) -> tuple[Run, Callable[[], None]]:
        with session.opened(setup, len(cases) + total // 2**25) as opened:
            run = opened.run
            if opened.workers:
                with console.progress(total) as advance:
                    sweep.run_sweeps(opened, cases, advance)

        def show() -> None:
            if run.sweeps:
                console.show_sweeps(run.sweeps, binades)
            console.show(run)

        return run, show

    setup = session.Setup(target, library, jobs=jobs, strict=strict)
    outputs = Outputs(json, junit, html, draft=draft_accept)
    shared.on_each_device(setup, device, outputs, work, accept=accept)
