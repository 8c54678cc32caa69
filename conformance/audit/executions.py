"""From one record to the id of its case, or to the reason why it has none."""

import contextlib
import re
from typing import NamedTuple

import xxhash

import cudnn_ctypes as cudnn
from conformance.audit.fields import NoCaseError
from conformance.audit.logged import LoggedCall, Reading
from conformance.audit.records import Record
from conformance.cases import ids
from conformance.cases.grammar import UNCHECKED
from conformance.errors import UsageError
from conformance.operations import OPERATIONS

_REMEMBERED = 2**14  # records
_ADDRESS = re.compile(rb"addr=0x([0-9a-f]+)")
# What a spoilt record can raise, as it is taken apart.
_MISFITS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_known: dict[bytes, "Execution"] = {}


class Execution(NamedTuple):
    id: str
    problem: str = ""  # the id, without the precision that the engine gave it
    engine: str | None = None
    assumed: tuple[str, ...] = ()
    reason: str = ""  # why it has no case; its id is then only a name
    architecture: str | None = None


def execution_of(record: Record, json: bytes = b"") -> Execution:
    """A program repeats its calls, so nearly every record is known by its digest."""
    body = _placeless(record.body)
    key = xxhash.xxh3_128_digest(
        b"%s %s %d %s" % (body, json, not record.thread, record.function.encode())
    )
    if key not in _known:
        if len(_known) >= _REMEMBERED:
            _known.clear()
        text = body.decode(errors="replace") if record.thread else None
        _known[key] = _read(LoggedCall(record.function, text, json.decode(errors="replace")))
    return _known[key]


def unchecked(name: str, reason: str) -> Execution:
    reason = reason[:200]
    return Execution(
        f"{UNCHECKED}/{name}/{xxhash.xxh32_hexdigest(ascii(reason).encode())[:4]}", reason=reason
    )


def _placeless(body: bytes) -> bytes:
    """Keep of the addresses only their alignment, and which are equal."""
    seen: dict[bytes, int] = {}
    return _ADDRESS.sub(
        lambda found: b"addr=0x%x%s" % (seen.setdefault(found[1], len(seen) + 1), found[1][-1:]),
        body,
    )


def _read(call: LoggedCall) -> Execution:
    try:
        case, assumed = _reading(call)
        case, engine = ids.parse(case.id), call.engine  # that checks each value
        if engine:
            ids.parse(case.but(engine=engine).id)
        problem = case.but(tf32=False).id
        return Execution(case.id, problem, engine, assumed, "", call.architecture)
    except NoCaseError as error:
        return unchecked(_name(call), str(error))
    except UsageError as error:
        return unchecked(_name(call), str(error).partition("is not a case id: ")[2])
    except (*_MISFITS, cudnn.Error) as error:
        return unchecked(_name(call), f"no case fits its record: {error}")


def _reading(call: LoggedCall) -> Reading:
    """A record that is cut off is left to any operation that can do with its JSON."""
    errors = []
    for operation in OPERATIONS.values():
        try:
            if (part := operation.part("from_log")) and (found := part.read(call)):
                return Reading(*found)
        except NoCaseError as error:
            errors.append(error)
    raise errors[0] if errors else NoCaseError("the suite has no such operation")


def _name(call: LoggedCall) -> str:
    """A legacy call's function, or the kinds of a graph's nodes."""
    with contextlib.suppress(NoCaseError):
        return "+".join(dict.fromkeys(call.kinds)).lower()[:100] or call.function
    return call.function
