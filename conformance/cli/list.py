"""`list`: print case ids."""

import typer

from conformance.cli import shared


def command(cases: shared.Cases = None, large: shared.Large = False) -> None:
    """Print case ids, one a line: the default ones, or those named."""
    typer.echo("\n".join(shared.selected(cases, large)))
