"""The options and the closing steps that `run`, `sweep` and `hunt` share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from conformance.accepting import entries, excuses
from conformance.cases import catalog
from conformance.cli.saving import save, save_draft, save_errata
from conformance.errors import UsageError
from conformance.reports import console
from conformance.reports.outputs import Outputs
from conformance.results import Exit, Run, gravest
from conformance.running import session

Cases = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="[CASE]...", help="Ids, globs, or @FILE for a list of them.", show_default=False
    ),
]
Large = Annotated[bool, typer.Option("--large", help="Add the cases that need many GiB.")]
TargetName = Annotated[
    str,
    typer.Option(
        "--target",
        help="cudnn, cudnn-graph, cudnn-arrays, cudnn-bind, numpy, torch-cpu, torch-cuda, "
        "or a module's name.",
    ),
]
Library = Annotated[
    Path | None, typer.Option(help="The libcudnn to test, or its folder.", readable=False)
]
Device = Annotated[str | None, typer.Option(metavar="N|all", help="The GPU, or each in turn.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Worker processes; by default one a core.")]
Strict = Annotated[bool, typer.Option("--strict", help="Count known defects as failures.")]
Json = Annotated[Path | None, typer.Option("--json", help="Write a results file.", readable=False)]
Junit = Annotated[Path | None, typer.Option(help="Write JUnit XML.", readable=False)]
Html = Annotated[Path | None, typer.Option(help="Write an HTML page.", readable=False)]
Errata = Annotated[
    Path | None,
    typer.Option(help="Write rules that keep PyTorch off the engines that failed.", readable=False),
]
Accept = Annotated[
    Path | None, typer.Option(help="A TOML list of deviations to accept.", readable=False)
]
DraftAccept = Annotated[
    Path | None, typer.Option(help="Write a first draft of the file for --accept.", readable=False)
]


def selected(cases: Sequence[str] | None, large: bool) -> dict[str, int]:
    try:
        return catalog.select(cases or (), large)
    except catalog.NoMatchError as error:
        console.say(f"NOTHING TESTED: {error}.", "yellow")
        raise typer.Exit(Exit.NOT_TESTED) from None


def on_each_device(
    setup: session.Setup,
    device: str | None,
    outputs: Outputs,
    work: Callable[[session.Setup], tuple[Run, Callable[[], None]]],
    shard: tuple[int, int] | None = None,
    libtorch: Sequence[Path] = (),
    accept: Path | None = None,
) -> NoReturn:
    """Do `work`, which returns its run and a way to show it. Exit with the gravest verdict."""
    if accept or outputs.draft:
        excuses.check_target(setup.target)
    acceptances = entries.read(accept) if accept else ()
    devices, codes, runs = session.devices(device), set(), []
    outputs.check(devices, shard, [accept])
    if outputs.errata and setup.target != "cudnn":
        raise UsageError("--errata needs the target cudnn, which alone tells engines apart")
    for ordinal in devices:
        run, show = work(setup._replace(device=ordinal))
        if accept:
            run.acceptances, run.environment["accept"] = acceptances, str(accept)
            for result in run.results:
                excuses.excuse(result, acceptances)
        codes.add(save(run, outputs))
        runs.append(run)
        is_last = ordinal == devices[-1] or not run.complete
        if outputs.errata and is_last:
            codes.add(save_errata(runs, outputs.errata, libtorch))
        if outputs.draft and is_last:
            codes.add(save_draft(runs, outputs.draft))
        show()
        if is_last:
            break
    raise typer.Exit(gravest(codes))
