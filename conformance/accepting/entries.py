"""The file that `--accept` names."""

import sys
import tomllib
from pathlib import Path
from typing import Any

from conformance.errors import UsageError
from conformance.results import Acceptance, Deviation
from conformance.system.files import read_text

LARGEST_FILE = 2**20  # bytes
TABLE = "accept"
KEYS = ("cases", *Deviation._fields, "reason")


def read(path: Path) -> tuple[Acceptance, ...]:
    """Return a file's entries, or raise a UsageError that says what is wrong with it."""
    try:
        document = tomllib.loads(read_text(path, LARGEST_FILE))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not TOML: {error}") from None
    tables = document.pop(TABLE, [])
    if document or not isinstance(tables, list):
        stray = f"has the unknown key {min(document)!r:.40}" if document else "has no list"
        raise UsageError(f"{path} {stray}: each entry begins with the line [[{TABLE}]]")
    entries = []
    for number, table in enumerate(tables, 1):
        try:
            entries.append(from_table(table))
            if unknown := table.keys() - KEYS:
                raise ValueError(f"{min(unknown)!r:.40} is not one of {', '.join(KEYS)}")
        except ValueError as error:
            raise UsageError(f"{path}, entry {number}: {error}") from None
    return tuple(dict.fromkeys(entries))


def from_table(table: Any) -> Acceptance:
    """Read an entry, as this file and results files spell it. Raises ValueError."""
    if not isinstance(table, dict):
        raise ValueError(f"an entry must be a table, not {table!r:.40}")
    measures = [name for name in Deviation._fields if name in table]
    if len(measures) != 1:
        raise ValueError(f"it needs exactly one limit, absolute or ulps, and has {_keys(table)}")
    limit = table[measures[0]]
    if type(limit) not in (int, float) or not 0 < limit <= sys.float_info.max:
        raise ValueError(f"{measures[0]} must be a finite number above 0, not {limit!r:.40}")
    cases = _line(table, "cases").lower()
    return Acceptance(cases, measures[0], float(limit), _line(table, "reason"))


def to_table(entry: Acceptance) -> dict[str, Any]:
    return {"cases": entry.cases, entry.measure: entry.limit, "reason": entry.reason}


def _line(table: dict[str, Any], key: str) -> str:
    """Text on one line, so that it cannot pass for a line of a report."""
    if key not in table:
        raise ValueError(f"it needs the key {key}, and has {_keys(table)}")
    if not isinstance(text := table[key], str) or not text.strip():
        raise ValueError(f"{key} must be some text in quotes, not {text!r:.40}")
    return " ".join(text.split())


def _keys(table: dict[str, Any]) -> str:
    return f"the keys {list(table)!r:.200}"
