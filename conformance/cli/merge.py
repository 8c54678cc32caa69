"""`cudnn-conformance merge`."""

from pathlib import Path
from typing import Annotated

import typer

from conformance import results_file
from conformance.cli.saving import save
from conformance.errors import UsageError
from conformance.reports import machine
from conformance.reports.outputs import Outputs
from conformance.results import Exit
from conformance.results.shards import merge
from conformance.text import printable


def command(
    files: Annotated[list[str], typer.Argument(help="Every shard's file, or their folder.")],
    json: Annotated[Path | None, typer.Option(help="Write the joined results here.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write them as JUnit XML.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write them as an HTML page.")] = None,
) -> None:
    """Join the shards of a run, and exit as the whole run would have."""
    paths = results_file.find(files)
    shards = [(str(path), results_file.load(path)) for path in paths]
    outputs = Outputs(json, junit, html)
    outputs.check([None], None)
    for output in filter(None, (json, junit, html)):
        if output.exists() and any(map(output.samefile, paths)):
            raise UsageError(f"{output} is one of the files to merge: write to another name")
    # One whole run passes through, which makes its reports after the fact.
    run = shards[0][1] if len(shards) == 1 and not shards[0][1].shard else merge(shards)

    for name, shard in shards:
        code, verdict = shard.verdict()
        if shard.shard and code != Exit.CONFORMS:
            typer.echo(printable(f"{name}, {machine(shard) or 'host unknown'}: {verdict}"))
    code = save(run, outputs)
    typer.echo(printable(run.verdict()[1]))
    raise typer.Exit(code)
