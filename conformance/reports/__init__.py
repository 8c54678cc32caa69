"""A run as JUnit XML and as an HTML page, and the words that all reports share."""

import shlex

from conformance.cases.grammar import SWEEP, split
from conformance.results import Acceptance, Result, Run


def repeat_command(run: Run, result: Result) -> str:
    """Return the shell command that runs one case or sweep again."""
    parts, words = split(result.id), ["run", result.id]
    if parts.operation == SWEEP and parts.dtype:
        words = ["sweep", parts.mode, "--dtype", parts.dtype]
        words += [word for option in parts.rest for word in f"--{option}".split("=", 1)]
    is_host_side = run.target == "numpy" and parts.operation == "host"
    words += ["--allow-cpu"] if is_host_side else ["--target", run.target]
    # Shards that ran on different ordinals merge into text, which no one command can repeat.
    if isinstance(device := run.environment.get("device"), int) and device:
        words += ["--device", str(device)]
    if library := run.environment.get("library"):
        words += ["--library", str(library)]
    if run.acceptances and (accept := run.environment.get("accept")):
        words += ["--accept", str(accept)]
    if run.strict and result.status == "known":
        words.append("--strict")
    return shlex.join(["cudnn-conformance", *words])


def name_acceptance(entry: Acceptance, excused: list[Result]) -> str:
    """Say what an entry of `--accept` did."""
    effect = f"Accepted, {counted(len(excused), 'case')}" if excused else "Excused nothing"
    return f"{effect}: {entry}: {entry.reason}"


def machine(run: Run) -> str:
    """Name the host and GPU of a run, as far as they are known."""
    host, device = run.environment.get("host"), run.environment.get("device")
    return f"{host or ''}{'' if device is None else f' GPU {device}'}".strip()


def ulp(error: float) -> str:
    """Spell an error with three digits, and with no exponent below a billion."""
    return f"{error:,.0f}" if 100 <= error < 1e9 else f"{error:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
