"""A run as one self-contained page. Needs the `html` extra."""

import base64
from collections import Counter
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import jinja2

from conformance.cases.grammar import split
from conformance.cases.numerics import FORMATS
from conformance.operations import DEFECTS
from conformance.reports import audit, counted, machine, name_acceptance, repeat_command, ulp
from conformance.results import STATUSES, Result, Run, Sweep
from conformance.results.grouping import group
from conformance.results.verdict import by_reason, defects_seen, reason, severity, verdict_of
from conformance.system.files import write_atomically
from conformance.text import printable


@dataclass
class _Cell:
    """The results of one operation in one dtype."""

    anchor: str
    title: str
    results: list[Result]
    failures: list[Result]

    def count(self, status: str) -> int:
        return sum(result.status == status for result in self.results)

    @property
    def severity(self) -> str:
        """That of its gravest defect."""
        return severity(next(iter(defects_seen(self.results))))


def save(run: Run, path: Path) -> None:
    write_atomically(path, render(run))


def render(run: Run) -> str:
    results = run.results
    cells: dict[tuple[str, str], _Cell] = {}
    for (family, dtype), members in group(results, _cell_of).items():
        failures = [result for result in members if run.is_failure(result)]
        cells[family, dtype] = _Cell(f"cell{len(cells)}", f"{family} {dtype}", members, failures)
    used = {dtype for _, dtype in cells if dtype}
    counts = Counter(result.status for result in results)
    declined = [result for result in results if result.status == "unsupported"]
    verdict = verdict_of(run)
    page = _template().render(
        run=run,
        items=audit.items(run) if run.is_audit else [],
        advice=audit.advice(run) if run.is_audit else [],
        grave=audit.GRAVE,
        banner="reservations" if verdict.has_reservations else verdict.code.name.lower(),
        verdict=verdict,
        machine=machine(run),
        counts={status: counts[status] for status in (*STATUSES, "accepted") if counts[status]},
        cells=cells,
        rows=list(dict.fromkeys((family, not dtype) for family, dtype in cells)),
        dtypes=[d for d in dict.fromkeys([*FORMATS, *sorted(used)]) if d in used],
        failing=[cell for cell in cells.values() if cell.failures],
        known=defects_seen(results),
        name_acceptance=name_acceptance,
        severity=severity,
        defects=DEFECTS,
        declined=by_reason(declined),
        reason=reason,
        command=partial(repeat_command, run),
        minimal_command=lambda defect: repeat_command(run, Result(defect.case, "known")),
    )
    return printable(page)


def _cell_of(result: Result) -> tuple[str, str]:
    parts = split(result.id)
    return parts.family, parts.dtype


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("conformance.reports", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"ulp": ulp, "counted": counted, "plot": _plot, "commas": "{:,}".format}
    return environment.get_template("page.html.jinja")


def _plot(sweep: Sweep) -> str:
    from conformance.reports.plot import plot_png  # matplotlib takes a second to import

    return "data:image/png;base64," + base64.b64encode(plot_png(sweep)).decode()
