"""A run as text for a terminal."""

import contextlib
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import typer
from rich.console import Console
from rich.progress import Progress

from conformance.audit import remedies
from conformance.cases import ids
from conformance.cases.grammar import split
from conformance.operations import DEFECTS
from conformance.reports import audit, counted, name_acceptance, repeat_command, ulp
from conformance.results import STATUSES, Exit, Result, Run, Status, Sweep
from conformance.results.grouping import group, pattern
from conformance.results.verdict import (
    by_reason,
    defects_seen,
    name_defects,
    reason,
    severity,
    verdict_of,
)
from conformance.text import printable

SHOWN_FAILURES = 10
COLOURS = {Exit.CONFORMS: "green", Exit.FAILED: "red", Exit.NOT_TESTED: "yellow"}


def say(text: str = "", colour: str | None = None) -> None:
    typer.secho(printable(text), fg=colour, bold=colour is not None)


@contextlib.contextmanager
def progress(total: float | None) -> Iterator[Callable[..., None]]:
    """Show a bar on a terminal's standard error, and give the function that advances it."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Checking", total=total)
        yield lambda amount=1: bar.advance(task, amount)


def show_failure(run: Run, result: Result) -> None:
    say(f"{result.status.upper()} {result.id} {name_defects(result)}".rstrip(), "red")
    details = printable(f"{result.message}\nrepeat: {repeat_command(run, result)}")
    say(textwrap.indent(details, "  "))


def show(run: Run, highlights: Sequence[Result] | None = None) -> None:
    """Print a run's failures, or else `highlights`, then its summary, and last its verdict."""
    _show_library(run)
    results = run.results
    failures = [result for result in results if run.is_failure(result)]
    families = group(failures, lambda result: split(result.id).family).values()
    if highlights is None:
        # One of each family first, so that a flood in one does not hide the others.
        firsts = [items[0] for items in families]
        known = [result for result in results if result.status == "known" and len(results) == 1]
        highlights = list({r.id: r for r in firsts + failures + known}.values())[:SHOWN_FAILURES]
    for result in highlights:
        show_failure(run, result)
    if len(failures) > SHOWN_FAILURES:
        say("All failures (--json and --html have each one's details):")
        for items in families:
            say(f"  {len(items):6,}  {pattern([result.id for result in items])}")
    _show_defects(run)
    for entry, excused in run.accepted().items():
        say(name_acceptance(entry, excused))
    unsupported = by_reason(result for result in results if result.status == "unsupported")
    for alike in unsupported[:5]:
        say(f"Unsupported, {counted(len(alike), 'case')}: {reason(alike[0])}")
    if unsupported and (hint := run.environment.get("hint")):
        say(f"Hint: {hint}", "yellow")
    counts = Counter(result.status for result in results)
    if results:
        shown: Sequence[Status] = (*STATUSES, "accepted") if run.acceptances else STATUSES
        say(", ".join(f"{counts[s]:,} {s}" for s in shown) + f" in {run.seconds:.1f} s")
    _show_verdict(run)


def show_audit(run: Run, has_errata: bool) -> None:
    _show_library(run)
    for label, title, details in audit.items(run):
        say(f"{label} {title}", "red" if label in audit.GRAVE else "yellow")
        say(textwrap.indent("\n".join(details), "  "))
    for line in remedies.advice(run) if has_errata else audit.advice(run):
        say(line)
    _show_verdict(run)


def _show_library(run: Run) -> None:
    facts = run.environment
    if facts.keys() >= {"cudnn", "cudnn_path"}:
        gpu = f" on {facts['gpu']} (device {facts.get('device')})" if "gpu" in facts else ""
        say(f"cuDNN {facts['cudnn']}{gpu}: {facts['cudnn_path']}")


def _show_verdict(run: Run) -> None:
    verdict = verdict_of(run)
    say(str(verdict), "yellow" if verdict.has_reservations else COLOURS[verdict.code])


def _show_defects(run: Run) -> None:
    seen = defects_seen(run.results)
    if seen:
        say("Known cuDNN defects that appeared:")
    for name, results in seen.items():
        summary = f": {DEFECTS[name].summary}" if name in DEFECTS else ""
        say(f"  {severity(name):11}  {name} ({counted(len(results), 'case')}){summary}")
    passed = {result.id for result in run.cases if result.status == "pass"}
    gone = [
        name
        for name, defect in DEFECTS.items()
        if run.target == defect.targets[0]
        and ids.parse(defect.case).id in passed
        and name not in seen
        and not defect.intermittent
    ]
    if gone:
        say(f"Known cuDNN defects that are gone: {', '.join(gone)}")


def show_sweeps(sweeps: Sequence[Sweep], by_binade: bool) -> None:
    say(f"{'sweep':48}{'status':13}{'worst ULP':>14}  {'at input':>16}  correctly rounded")
    for sweep in sweeps:
        line = f"{sweep.result.id:48}{sweep.result.status:13}"
        if sweep.binades and sweep.result.error is not None:
            worst = max(sweep.binades, key=lambda binade: binade.error)
            line += f"{ulp(worst.error):>14}  {worst.input:>16.9g}  {sweep.correctly_rounded:.4%}"
        say(line.rstrip())
        for binade in sweep.binades if by_binade else ():
            start, bound = f"  from {binade.start:.9g}", f"bound {ulp(binade.bound)}"
            say(f"{start:48}{bound:13}{ulp(binade.error):>14}  {binade.input:>16.9g}")
