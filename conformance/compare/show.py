"""A comparison as lines of text."""

from collections.abc import Iterator

from conformance.cases.grammar import SWEEP, split
from conformance.compare import Entry, Rules, Section
from conformance.reports import counted
from conformance.results.grouping import group, pattern


def section_lines(section: Section, rules: Rules) -> Iterator[str]:
    """Yield the lines under a section's title: one for each kind of change and operation."""
    yield from (f"  {note}" for note in section.notes)
    if rules.everything:
        yield from (f"  {entry.what}  {_case(entry)}" for entry in section.entries)
        return
    groups = sorted(group(section.entries, _kind).values(), key=len, reverse=True)
    shown = rules.first(groups)
    for entries in shown:
        example = min(entries, key=lambda entry: len(entry.id))
        if len(entries) == 1:
            yield f"  {example.what}  {_case(example)}"
        else:
            cases = pattern([entry.id for entry in entries])
            yield f"  {example.what}  {counted(len(entries), 'case')} in {cases}"
            yield f"      such as {_case(example)}"
    if hidden := sum(map(len, groups[len(shown) :])):
        yield f"  and {hidden:,} more; --all lists them"


def _kind(entry: Entry) -> tuple[str, str]:
    operation = split(entry.id).operation
    # Sweeps are few, and each has its own binades to tell of.
    return entry.what, entry.id if operation == SWEEP and entry.detail else operation


def _case(entry: Entry) -> str:
    return f"{entry.id}: {entry.detail:.160}" if entry.detail else entry.id
