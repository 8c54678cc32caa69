"""Made-up results for testing files, reports and comparisons. None of them comes from cuDNN."""

import math

import typer
from typer.testing import CliRunner

from conformance.results import Binade, Result, Run, Sweep

TANH = "activation/tanh/forward/float32/2x3x4x5"
POOL = "pool/max/backward/float16/1x2x5x5/window=3x3"
HOSTILE = "<script>alert(1)</script> [red] \x1b[2J \x00 \ud800 ]]> $x^"


def result(status="pass", id=TANH, error=0.5, digest="aa", **fields):
    """A result; the status `known:a,b` also names its defects."""
    status, _, defects = status.partition(":")
    return Result(id, status, error, digest, tuple(filter(None, defects.split(","))), **fields)


def run(*cases, target="made-up", environment=None, **fields):
    return Run(target, environment or {}, list(cases), **fields)


def sweep(status="pass", errors=None, id="sweep/tanh/float16"):
    """A sweep of 64 binades with a bound of 1. `errors` maps a binade's start to its error."""
    starts = [0.0, *(2.0**n for n in range(-14, 16)), math.inf]
    binades = []
    for start in [*starts, *(-start for start in starts)]:
        error = (errors or {}).get(start, 0.5)
        binades.append(Binade(start, error, start * 1.5, 1.0, f"bits for {error}"))
    worst = max(binade.error for binade in binades)
    return Sweep(result(status, id, worst, None), 0.75, binades)


def invoke(command, *arguments):
    """Run one subcommand in this process, and return its exit code and output."""
    app = typer.Typer()
    app.command()(command)
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return outcome.exit_code, outcome.output
