"""Results files: a Run as strict JSON, gzipped if the name ends in .gz."""

import gzip
import json
import math
import os
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

from conformance.accepting import entries
from conformance.errors import UsageError
from conformance.results import KINDS, STATUSES, Acceptance, Binade, Deviation, Result, Run, Sweep
from conformance.system.files import write_atomically

FORMAT = 1
MAX_BYTES = 2**27  # unpacked; a full run takes about 2 MiB
BASELINE = Path(__file__).with_name("baseline.json.gz")

_KIND_IN_MESSAGE = re.compile(f"^({'|'.join(KINDS)}): ", re.MULTILINE)
_COUNTS = ("engine_runs", "engines_left", "calls", "trials", "trials_left")
_TYPES = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "an integer"}


def save(run: Run, path: Path) -> None:
    """Write `run` atomically, or raise SuiteError."""
    document = {
        "format": FORMAT,
        "environment": run.environment,
        "target": run.target,
        "complete": run.complete,
        "strict": run.strict,
        "shard": run.shard,
        "selection": run.selection,
        "untested": run.untested,
        "seconds": run.seconds,
        **({"audit": True} if run.is_audit else {}),
        **({"accept": list(map(entries.to_table, run.acceptances))} if run.acceptances else {}),
        "cases": [_write_result(result) for result in run.cases],
        "sweeps": [_write_sweep(sweep) for sweep in run.sweeps],
    }
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    # One case a line, for grep. Quotes inside strings are escaped, so no text can match.
    data = (text.replace('{"id":', '\n{"id":') + "\n").encode()
    write_atomically(path, gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)


def load(path: Path) -> Run:
    """Read a results file, or raise a UsageError that names it and says what is wrong."""
    document = _read_json(path)
    version = document.get("format") if isinstance(document, dict) else None
    if type(version) is int and version > FORMAT:
        raise UsageError(
            f"{path} has format {version}, and this release reads up to {FORMAT}: "
            "upgrade cudnn-ctypes"
        )
    if type(version) is not int or version != FORMAT or "cases" not in document:
        raise UsageError(f'{path} is not a results file: it needs "format": {FORMAT} and "cases"')
    try:
        return _read_run(document)
    except (ValueError, OverflowError) as error:
        raise UsageError(f"{path} is a malformed results file: {error}") from error


def find(arguments: list[str]) -> list[Path]:
    """Return the files that a command line names: paths, folders of them, or `baseline`."""
    paths = []
    for argument in arguments:
        path = BASELINE if argument == "baseline" else Path(argument)
        # Path.is_dir would raise for a bad name, and take an empty one for the current folder.
        is_folder = argument != "baseline" and os.path.isdir(argument)  # noqa: PTH112
        found = sorted([*path.glob("*.json"), *path.glob("*.json.gz")]) if is_folder else [path]
        if not found:
            raise UsageError(f"{path} holds no .json or .json.gz file")
        paths += found
    return paths


def _write_number(value: float) -> float | str:
    return float(value) if math.isfinite(value) else str(float(value))


def _write_result(result: Result) -> dict[str, Any]:
    entry = {
        "id": result.id,
        # A reader that knows nothing of acceptance must not take it for a pass.
        "status": "fail" if result.accepted_by else result.status,
        "accepted": result.accepted_by and entries.to_table(result.accepted_by),
        "deviation": result.deviation and list(map(_write_number, result.deviation)),
        "error": None if result.error is None else _write_number(result.error),
        "digest": result.digest,
        "defects": result.defects or None,
        "kinds": result.kinds or None,
        "message": result.message or None,
        "not_run": result.not_run or None,
        **{key: getattr(result, key) or None for key in _COUNTS},
        "engine": result.engine,
        "microseconds": result.microseconds,
        "assumed": result.assumed or None,
        "risks": [_write_result(risk) for risk in result.risks] or None,
        "faults": [_write_result(fault) for fault in result.at_fault if result.calls] or None,
    }
    return {key: value for key, value in entry.items() if value is not None}


def _write_sweep(sweep: Sweep) -> dict[str, Any]:
    return _write_result(sweep.result) | {
        "correctly_rounded": _write_number(sweep.correctly_rounded),
        "binades": [[*map(_write_number, binade[:4]), binade.digest] for binade in sweep.binades],
    }


def _read_json(path: Path) -> Any:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UsageError(f"{path} is too large for a results file: over {MAX_BYTES >> 20} MiB")
        return json.loads(data, parse_constant=_refuse_constant)
    except (ValueError, EOFError, RecursionError, zlib.error) as error:
        raise UsageError(f"{path} is truncated, or is not JSON: {error}") from error
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror or error}") from error


def _refuse_constant(token: str) -> NoReturn:
    raise ValueError(f'{token} must be written "{float(token)}"')


def _typed(value: Any, kind: type, name: str) -> Any:
    if type(value) is not kind:
        raise ValueError(f"{name} must be {_TYPES[kind]}, not {value!r:.40}")
    return value


def _read_number(value: Any, name: str) -> float:
    if type(value) not in (float, int) and value not in ("inf", "-inf", "nan"):
        raise ValueError(f"{name} must be a number, not {value!r:.40}")
    return float(value)


def _read_run(document: dict[str, Any]) -> Run:
    run = Run(
        target=_typed(document.get("target"), str, "target"),
        environment=_typed(document.get("environment"), dict, "environment"),
        cases=[_read_result(entry) for entry in _typed(document["cases"], list, "cases")],
        sweeps=[_read_sweep(entry) for entry in _typed(document.get("sweeps", []), list, "sweeps")],
        complete=_typed(document.get("complete", True), bool, "complete"),
        strict=_typed(document.get("strict", False), bool, "strict"),
        shard=_read_shard(document.get("shard")),
        selection=_typed(document.get("selection", ""), str, "selection"),
        untested=_typed(document.get("untested", ""), str, "untested"),
        seconds=_read_number(document.get("seconds", 0), "seconds"),
        is_audit=_typed(document.get("audit", False), bool, "audit"),
        acceptances=tuple(map(_read_entry, _typed(document.get("accept", []), list, "accept"))),
    )
    ids = [result.id for result in run.results]
    if len(set(ids)) < len(ids):  # a pass could hide a failure of the same id
        raise ValueError(f"{Counter(ids).most_common(1)[0][0]} appears more than once")
    return run


def _read_shard(value: Any) -> tuple[int, int] | None:
    match value:
        case None:
            return None
        case [int(index), int(count)] if 1 <= index <= count:
            return index, count
    raise ValueError(f"shard must be [I, N] with I from 1 to N, not {value!r:.40}")


def _read_result(entry: Any) -> Result:
    id_ = _typed(_typed(entry, dict, "a case").get("id"), str, "a case's id")
    try:
        if (status := entry.get("status")) not in STATUSES:
            raise ValueError(f"status must be one of {', '.join(STATUSES)}, not {status!r:.40}")
        result = Result(id_, status)
        if (error := entry.get("error")) is not None:
            result.error = _read_number(error, "error")
        if (digest := entry.get("digest")) is not None:
            result.digest = _typed(digest, str, "digest")
        if (names := entry.get("defects")) is not None:
            result.defects = tuple(
                _typed(n, str, "a defect") for n in _typed(names, list, "defects")
            )
        if (message := entry.get("message")) is not None:
            result.message = _typed(message, str, "message")
        if (kinds := entry.get("kinds")) is not None:
            result.kinds = tuple(_typed(k, str, "a kind") for k in _typed(kinds, list, "kinds"))
        elif status in ("fail", "crash"):  # the first release wrote them only into the message
            result.kinds = tuple(dict.fromkeys(_KIND_IN_MESSAGE.findall(result.message)))
        if (not_run := entry.get("not_run")) is not None:
            result.not_run = _typed(not_run, bool, "not_run")
        for key in _COUNTS:
            if (count := entry.get(key)) is not None:
                setattr(result, key, _typed(count, int, key))
        _read_call(entry, result)
        _read_acceptance(entry, result)
    except ValueError as problem:
        raise ValueError(f"{id_}: {problem}") from None
    return result


def _read_call(entry: dict[str, Any], result: Result) -> None:
    if (engine := entry.get("engine")) is not None:
        result.engine = _typed(engine, str, "engine")
    if (times := entry.get("microseconds")) is not None:
        fastest, slowest = (_read_number(n, "a time") for n in _typed(times, list, "microseconds"))
        result.microseconds = fastest, slowest
    texts = _typed(entry.get("assumed", []), list, "assumed")
    result.assumed = tuple(_typed(text, str, "an assumption") for text in texts)
    result.risks = tuple(map(_read_result, _typed(entry.get("risks", []), list, "risks")))
    result.at_fault = tuple(map(_read_result, _typed(entry.get("faults", []), list, "faults")))


def _read_acceptance(entry: dict[str, Any], result: Result) -> None:
    if (errors := entry.get("deviation")) is not None:
        absolute, ulps = (_read_number(n, "deviation") for n in _typed(errors, list, "deviation"))
        result.deviation = Deviation(absolute, ulps)
    if (table := entry.get("accepted")) is not None and result.status == "fail":
        result.status, result.accepted_by = "accepted", _read_entry(table)


def _read_entry(table: Any) -> Acceptance:
    try:
        return entries.from_table(table)
    except ValueError as problem:
        raise ValueError(f"an accepted deviation: {problem}") from None


def _read_sweep(entry: Any) -> Sweep:
    result = _read_result(entry)
    share = _read_number(entry.get("correctly_rounded"), f"{result.id}: correctly_rounded")
    rows = _typed(entry.get("binades"), list, f"{result.id}: binades")
    return Sweep(result, share, [_read_binade(row, f"{result.id}: a binade") for row in rows])


def _read_binade(row: Any, name: str) -> Binade:
    match row:
        case [*numbers, str(digest)] if len(numbers) == 4:
            start, error, input_, bound = (_read_number(n, f"{name}'s entry") for n in numbers)
            return Binade(start, error, input_, bound, digest)
    raise ValueError(f"{name} must be [start, error, input, bound, digest], not {row!r:.40}")
