"""`reproduce`: write a case as a program of its own."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from conformance.cases import ids
from conformance.cli import shared
from conformance.errors import SuiteError, UsageError
from conformance.operations import DEFECTS
from conformance.reports import console
from conformance.reproduce import search
from conformance.reproduce.calls import calls_of
from conformance.running import session
from conformance.system import files

TARGETS = ("cudnn", "cudnn-graph")
_MOST_WORKERS = 8  # they find which of a case's engines crashes


def command(
    case: Annotated[str, typer.Argument(metavar="ID", help="A case's id, or a defect's name.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write.", readable=False)
    ],
    target: Annotated[
        str | None, typer.Option(help="cudnn or cudnn-graph; by default a defect's own, or cudnn.")
    ] = None,
    library: shared.Library = None,
    device: Annotated[int | None, typer.Option(min=0, help="The GPU to try it on.")] = None,
) -> None:
    """Write a CUDA program that shows a case, and needs only nvcc and cuDNN."""
    job = job_for(case, target, output)
    files.check_writable(output)
    if library and not library.exists():
        raise UsageError(f"--library: there is no {library}")
    (ordinal,) = session.devices(None if device is None else str(device))
    with session.opened(session.Setup(job.target, library, ordinal), _MOST_WORKERS) as opened:
        found = search.on_gpu(job, opened) if opened.workers else None
    if not opened.run.complete:
        raise SuiteError(opened.run.untested.removesuffix(".") or "it was interrupted")
    reasons = [opened.run.untested, *(opening.message for opening in opened.run.cases)]
    found = found or search.without_gpu(job, " ".join(reasons))
    files.write_atomically(output, found.text)
    console.say(f"{found.remark}\nWrote {output}. Its first lines say how to build and run it.")


def job_for(word: str, target: str | None, output: Path) -> search.Job:
    """Check what was asked for, before anything slow starts."""
    name = word.strip().lower()
    if "/" not in name and name not in DEFECTS:
        raise UsageError(f"{word[: ids.LONGEST_ID]!r} is neither a case's id nor a defect's name")
    case = ids.parse(DEFECTS[name].case if name in DEFECTS else word)
    minimal = (each for each in case.operation.defects if ids.parse(each.case).id == case.id)
    defects = [DEFECTS[name]] if name in DEFECTS else list(minimal)
    target = target or (defects[0].targets[0] if defects else TARGETS[0])
    if target not in TARGETS:
        raise UsageError(f"--target takes {' or '.join(TARGETS)} here, not {target!r}")
    calls_of(case, target)
    defect = next((each for each in defects if target in each.targets), None)
    return search.Job(case, target, defect, shlex.quote(output.name))
