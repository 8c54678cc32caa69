"""A first draft of the file that `--accept` names."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from conformance.accepting.entries import TABLE, to_table
from conformance.cases.grammar import split
from conformance.cases.numerics import FORMATS
from conformance.errors import SuiteError, UsageError
from conformance.reports import counted
from conformance.results import Acceptance, Result, worst_deviation
from conformance.results.grouping import group
from conformance.system.files import check_writable, writing

_REASON = "TODO: say why this is acceptable"
_MARGIN = 1.1  # more than rounding a limit to two digits can take away
_TAKEN = "cannot write {}: a draft never replaces what a file holds"


def check(path: Path) -> None:
    """Refuse, before the run, a path that `write` would."""
    check_writable(path)
    if path.is_file() and path.stat().st_size:
        raise UsageError(_TAKEN.format(path))


def write(results: Sequence[Result], path: Path) -> str:
    """Write entries for all that can be excused, and say so in a line."""
    excusable = [result for result in results if result.deviation]
    groups = group(excusable, lambda result: (_glob(result), _measure(result)))
    entries = ["\n".join(_lines(glob, measure, alike)) for (glob, measure), alike in groups.items()]
    with writing(path, SuiteError), path.open("a", encoding="utf-8") as file:
        if path.stat().st_size:  # it was written during the run
            raise SuiteError(_TAKEN.format(path))
        file.write("\n".join(entries))
    others = sum(r.status in ("fail", "crash") and not r.deviation for r in results)
    remark = f" No limit can excuse {counted(others, 'other failure')}." if others else ""
    return f"Wrote {path}, a draft that accepts {counted(len(excusable), 'case')}.{remark}"


def _glob(result: Result) -> str:
    parts = split(result.id)
    return f"{parts.family}/{parts.dtype}/*" if parts.direction else result.id


def _measure(result: Result) -> str:
    """ULP, while half of the digits are right. Beyond that, a limit in ULP would hide too much."""
    assert result.deviation
    precision = FORMATS[split(result.id).dtype or "float32"].precision
    return "ulps" if result.deviation.ulps <= 2 ** (precision / 2) else "absolute"


def _lines(glob: str, measure: str, results: Sequence[Result]) -> Iterator[str]:
    worst = worst_deviation(result.deviation for result in results)
    assert worst
    error = getattr(worst, measure)
    limit = float(f"{_MARGIN * error:.2g}")
    entry = Acceptance(glob, measure, limit if limit < math.inf else error, _REASON)
    yield f"# {counted(len(results), 'case')}, off by up to {worst}"
    yield f"[[{TABLE}]]"
    # For ASCII text and finite numbers, JSON's spelling is TOML's.
    yield from (f"{key} = {json.dumps(value)}" for key, value in to_table(entry).items())
    yield ""
