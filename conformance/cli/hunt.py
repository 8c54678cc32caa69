"""`hunt`: search random cases."""

from collections.abc import Callable
from typing import Annotated

import typer

from conformance.cases import ids
from conformance.cli import shared
from conformance.errors import UsageError
from conformance.operations import OPERATIONS
from conformance.reports import console
from conformance.reports.outputs import Outputs
from conformance.results import Result, Run
from conformance.running import hunt, session


def command(
    operations: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OPERATION]...", help=f"{', '.join(OPERATIONS)}.", show_default=False
        ),
    ] = None,
    seconds: Annotated[
        float, typer.Option(min=0, help="How long to search; shrinking may take as long again.")
    ] = 60,
    seed: Annotated[int, typer.Option(help="The same seed draws the same cases.")] = 0,
    max_elements: Annotated[
        int, typer.Option(min=2, max=2**29, help="About the size of the largest case.")
    ] = ids.LARGE,
    target: shared.TargetName = "cudnn",
    library: shared.Library = None,
    device: shared.Device = None,
    json: shared.Json = None,
    junit: shared.Junit = None,
    html: shared.Html = None,
    errata: shared.Errata = None,
    strict: shared.Strict = False,
    jobs: shared.Jobs = None,
) -> None:
    """Search random shapes, layouts and parameters for failures, and shrink each one."""
    names = [name.lower() for name in operations or OPERATIONS]
    if unknown := set(names) - set(OPERATIONS):
        raise UsageError(f"the operations are {', '.join(OPERATIONS)}, not {min(unknown)!r}")

    def work(setup: session.Setup) -> tuple[Run, Callable[[], None]]:
        shrunk: list[Result] | None = None
        with session.opened(setup, session.MOST_WORKERS) as opened:
            if opened.workers:
                with console.progress(None):
                    shrunk = hunt.hunt(opened, seed, seconds, names, max_elements, console.say)
        return opened.run, lambda: console.show(opened.run, shrunk)

    setup = session.Setup(target, library, jobs=jobs, strict=strict)
    shared.on_each_device(setup, device, Outputs(json, junit, html, errata), work)
