"""`report`: versions, devices, and what is wrong with the installation."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from conformance.diagnosis.display import as_text
from conformance.diagnosis.examine import examine
from conformance.system.files import check_writable, write_atomically
from conformance.text import printable
from cudnn_ctypes._internal.machine import search


def command(
    library: Annotated[
        Path | None,
        typer.Option(help="The libcudnn to examine, or its folder.", readable=False),
    ] = None,
    json_file: Annotated[
        Path | None,
        typer.Option("--json", metavar="FILE", help="Also write JSON; with -, print only that."),
    ] = None,
) -> None:
    """Show which cuDNN loads, try it on each GPU, and say what is wrong and how to mend it."""
    only_json = str(json_file) in ("-", "/dev/stdout")
    if json_file and not only_json:
        check_writable(json_file)
    if library:
        os.environ[search.OVERRIDE] = str(library)
    report = examine()
    data = json.dumps(report, indent=2)
    typer.echo(data if only_json else printable(as_text(report)))
    if json_file and not only_json:
        write_atomically(json_file, f"{data}\n")
    raise typer.Exit(report["exit"])
