"""A comparison as lines of text."""

from collections.abc import Iterator

from conformance.compare import Finding, Rules, Section
from conformance.grouping import group, pattern, split
from conformance.reports import counted


def section_lines(section: Section, rules: Rules) -> Iterator[str]:
    """Yield the lines under a section's title: one for each kind of change and operation."""
    yield from (f"  {note}" for note in section.notes)
    if rules.everything:
        yield from (f"  {finding.what}  {_case(finding)}" for finding in section.findings)
        return
    groups = sorted(group(section.findings, _kind).values(), key=len, reverse=True)
    shown = rules.first(groups)
    for findings in shown:
        example = min(findings, key=lambda finding: len(finding.id))
        if len(findings) == 1:
            yield f"  {example.what}  {_case(example)}"
        else:
            cases = pattern([finding.id for finding in findings])
            yield f"  {example.what}  {counted(len(findings), 'case')} in {cases}"
            yield f"      such as {_case(example)}"
    if hidden := sum(map(len, groups[len(shown) :])):
        yield f"  and {hidden:,} more; --all lists them"


def _kind(finding: Finding) -> tuple[str, str]:
    operation = split(finding.id).family.partition("/")[0]
    # Sweeps are few, and each has its own binades to tell of.
    return finding.what, finding.id if operation == "sweep" and finding.detail else operation


def _case(finding: Finding) -> str:
    return f"{finding.id}: {finding.detail:.160}" if finding.detail else finding.id
