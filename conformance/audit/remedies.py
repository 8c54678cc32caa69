"""What a user can do about a fault: errata rules for PyTorch, or else a switch or an upgrade."""

import contextlib
import json
import mmap
import os
import shlex
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from conformance.cases import ids
from conformance.cases.engines import engine_of
from conformance.errors import UsageError
from conformance.operations import DEFECTS
from conformance.results import Result, Run
from conformance.results.verdict import is_grave
from conformance.system.files import write_atomically

VARIABLE = "CUDNN_ERRATA_JSON_FILE"
Rule = dict[str, Any]

# PyTorch compares a rule's range with the cuDNN that it was built against, which may be older.
_FIRST_VERSION = 90000
# Those of PyTorch 2.11, for when the program's own libtorch is not at hand.
_BUILT_IN = [("ConvFwd", 23, 90800, 91500), ("ConvBwdData", 23, 8000, -1)]


def grave_faults(run: Run) -> list[Result]:
    """Each wrong value and crash of a case, under an id that pins its engine where it has one."""
    faults = (fault for r in run.cases for fault in (*(r.at_fault or [r]), *r.risks))
    return [fault for fault in faults if is_grave(fault) and ids.is_case(fault.id)]


def _banned(fault: Result) -> tuple[str, int] | None:
    case = ids.parse(fault.id)
    name = case.operation.errata_name(case)
    return (name, int(engine_of(case))) if name and engine_of(case).isdecimal() else None


def advice(run: Run) -> list[str]:
    """For the faults that no rule can keep a program from."""
    lines = []
    for fault in grave_faults(run):
        if not _banned(fault):
            operation = ids.parse(fault.id).operation
            lines.append(f"No errata rule helps with this {operation.name}. {operation.remedy}")
        fixed = ((n, DEFECTS[n].fixed_in) for n in fault.defects if n in DEFECTS)
        lines += [f"{name} is reported to be fixed in cuDNN {v}." for name, v in fixed if v]
    return list(dict.fromkeys(lines))


def has_rules(run: Run) -> bool:
    return any(map(_banned, grave_faults(run)))


def drop_banned_risks(run: Run) -> None:
    """For a PyTorch program: it cannot get an engine that the rules in force ban outright."""
    version = _version(run)
    banned = {
        (rule.get("operation"), rule.get("engine"))
        for rule in _rules_in(Path(os.environ.get(VARIABLE, "")))
        if not rule.get("knob") and rule.get("cudnn_version_start", 0) <= _FIRST_VERSION
        if not 0 <= rule.get("cudnn_version_end", -1) <= version
    }
    for call in run.cases:
        used = {engine.partition(",")[0] for engine in (call.engine or "").split()}
        call.risks = tuple(
            r for r in call.risks if _banned(r) not in banned or ids.engine_number(r.id) in used
        )


def rules_to_keep(path: Path) -> list[Rule]:
    """Those of the file that is replaced, and of the one that the variable names now."""
    return _rules_in(path) + _rules_in(Path(os.environ.get(VARIABLE, "")))


def _rules_in(file: Path) -> list[Rule]:
    try:
        text = file.read_bytes().strip() if file.is_file() else b""
        return list(map(dict, json.loads(text)["rules"])) if text else []
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise UsageError(f"{file} is there, and is no file of errata rules: {error}") from None


def write_errata(runs: Sequence[Run], path: Path, libtorch: Sequence[Path] = ()) -> str:
    """Write the rules, and return what to tell the user."""
    own = [
        _rule(*banned, _FIRST_VERSION, _version(run) + 1)
        for run in runs
        for banned in sorted(set(filter(None, map(_banned, grave_faults(run)))))
    ]
    # PyTorch drops its built-in rules as soon as it is given a file.
    built_in = [rule for file in libtorch or _own_libtorch() for rule in _in(file)]
    kept = rules_to_keep(path) + (built_in or [_rule(*row) for row in _BUILT_IN])
    rules = list({json.dumps(rule, sort_keys=True): rule for rule in own + kept}.values())
    write_atomically(path, json.dumps({"version": 1, "rules": rules}, indent=2) + "\n")
    if not own:
        return f"Wrote {path}, with no new rule: no engine failed that a rule could ban."
    engines = ", ".join(dict.fromkeys(f"{r['operation']} engine {r['engine']}" for r in own))
    setting = f"export {VARIABLE}={shlex.quote(str(path.absolute()))}"
    return f"Wrote {path}, which keeps PyTorch off {engines}. To use it:\n  {setting}"


def _rule(operation: str, engine: int, start: int, end: int) -> Rule:
    named = {"rule_id": f"{operation}_eng{engine}", "operation": operation, "engine": engine}
    return named | {"cudnn_version_start": start, "cudnn_version_end": end}


def _version(run: Run) -> int:
    major, minor, patch = map(int, run.environment["cudnn"].split("."))
    return 10000 * major + 100 * minor + patch


def _own_libtorch() -> list[Path]:
    spec = find_spec("torch")
    return (
        list(Path(spec.origin).parent.glob("lib/libtorch_cuda.so")) if spec and spec.origin else []
    )


def _in(libtorch: Path) -> Iterator[Rule]:
    """PyTorch holds its rules as C strings of JSON."""
    with libtorch.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        end = 0
        while end >= 0 and (place := data.find(b'"rule_id"', end)) >= 0:
            start, end = data.rfind(b"\0", 0, place) + 1, data.find(b"\0", place)
            with contextlib.suppress(ValueError, LookupError, TypeError):  # some other text
                yield from json.loads(data[start:end])["rules"]
