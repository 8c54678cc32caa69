"""A run as JUnit XML, for CI systems."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from conformance.cases.grammar import split
from conformance.reports import audit, counted, machine, name_acceptance, repeat_command
from conformance.results import Exit, Result, Run
from conformance.results.verdict import defects_seen, name_defects, reason, severity
from conformance.system.files import write_atomically
from conformance.text import printable


def save(run: Run, path: Path) -> None:
    """Write one test suite, with a test for each case and sweep."""
    root = Element("testsuites", name="cudnn-conformance")
    suite = _add(root, "testsuite", name=_suite_name(run), time=f"{run.seconds:.3f}")
    code, verdict = run.verdict()
    properties = SubElement(suite, "properties")
    for name, value in {**run.environment, "target": run.target, "verdict": verdict}.items():
        _add(properties, "property", name=name, value=str(value))
    for name, results in defects_seen(run.results).items():
        extent = f"{severity(name)}, {counted(len(results), 'case')}"
        _add(properties, "property", name=f"defect.{name}", value=extent)
    for number, (entry, excused) in enumerate(run.accepted().items(), 1):
        _add(properties, "property", name=f"accept.{number}", value=name_acceptance(entry, excused))

    # CI systems show tests, not exit codes, so what the run left undone must be a test too.
    if code == Exit.NOT_TESTED or not run.complete or any(r.not_run for r in run.results):
        _add(_add_test(suite, run, "run/complete"), "error", message=verdict)
    elif run.untested:
        _add(_add_test(suite, run, "run/complete"), "skipped", message=verdict)
    for result in run.results:
        _add_result(suite, run, result)
    for line in audit.advice(run) if run.is_audit else ():
        _add(properties, "property", name="remedy", value=line)

    totals = {"tests": "", "failures": "/failure", "errors": "/error", "skipped": "/skipped"}
    for name, child in totals.items():
        root.attrib[name] = suite.attrib[name] = str(len(suite.findall(f"testcase{child}")))
    indent(root)
    write_atomically(path, tostring(root, encoding="utf-8", xml_declaration=True) + b"\n")


def _suite_name(run: Run) -> str:
    """Name the machine, so that a CI system keeps the files of a fleet apart."""
    name = f"{run.target} on {machine(run)}" if machine(run) else run.target
    return name + (" shard {}/{}".format(*run.shard) if run.shard else "")


def _add_result(suite: Element, run: Run, result: Result) -> None:
    test = _add_test(suite, run, result.id)
    if result.risks:
        risks = [f"{risk.id} {name_defects(risk)}\n{risk.message}" for risk in result.risks]
        SubElement(test, "system-out").text = printable("\n\n".join(risks))
    if result.status == "pass" and result.risks:
        summary = f"risk: {reason(result.risks[0])}"
        _add(test, "failure" if run.strict else "skipped", type="risk", message=summary)
    if result.status == "pass":
        return
    tag = (
        "error" if result.status == "crash" else "failure" if run.is_failure(result) else "skipped"
    )
    summary = result.message.partition("\n")[0] or result.status
    if result.defects:
        summary = f"known cuDNN defect {name_defects(result)}: {summary}"
    if entry := result.accepted_by:
        summary = f"accepted up to {entry} ({entry.reason}): {summary}"
    outcome = _add(test, tag, type=result.status, message=summary)
    if result.status != "unsupported":
        outcome.text = printable(f"{result.message}\n\n{repeat_command(run, result)}".lstrip())


def _add_test(suite: Element, run: Run, id_: str) -> Element:
    parts = split(id_)
    group = [*parts.head, *parts.rest[:-1]][:2]
    return _add(suite, "testcase", classname=".".join([run.target, *group]), name=id_)


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {key: printable(text) for key, text in attributes.items()})
