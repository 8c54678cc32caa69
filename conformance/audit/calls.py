"""A program's distinct calls, gathered from the records of its log in bounded memory."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from conformance.audit.executions import Execution, execution_of, unchecked
from conformance.audit.records import GRAPH_AS_JSON, Record

MOST_CALLS = 10_000  # distinct ones
_MOST_THREADS = 256
_LEAST_RACE = 3  # configurations that one thread runs on one problem, with nothing in between
_MOST_TRIALS = 8  # of one configuration; a search runs each once or twice
_MOST_USES = 2**17  # that are remembered. With more, a search's last engine counts as used.
_STATUS = re.compile(rb"i! +status: type=cudnnStatus_t; val=\w+ \(([0-9]{1,4})\)")
_EXECUTE = "cudnnBackendExecute"
_REFUSALS = range(2000, 4000)  # BAD_PARAM and NOT_SUPPORTED: nothing was computed


@dataclass
class Call:
    """One distinct call."""

    id: str
    problem: str = ""
    count: int = 0
    engines: list[str] = field(default_factory=list)  # empty where the id says all
    trials: Counter[str] = field(default_factory=Counter)  # the losers of a search, by engine
    assumed: tuple[str, ...] = ()
    reason: str = ""  # why it has no case; its id is then only a name


@dataclass
class _Thread:
    pending: Record | None = None  # its status and its graph's JSON may follow
    json: bytes = b""
    awaits_status: bool = False
    burst: Counter[Execution] = field(default_factory=Counter)  # all of one problem
    last: Execution | None = None


class Gatherer:
    """Frameworks time many engines on a problem, and discard the results. Those are trials."""

    def __init__(self) -> None:
        self.versions: set[int] = set()
        self.architectures: set[str] = set()
        self.failures = Counter[int]()  # the statuses of launches that failed in the program
        self._uses: set[tuple[int, str]] = set()  # by process and problem
        self._calls: dict[str, Call] = {}
        self._threads: dict[tuple[int, int], _Thread] = {}
        self._cut: Record | None = None
        self._races: dict[tuple[int, str], _Thread] = {}  # by process and problem

    def add_all(self, records: Iterable[Record]) -> None:
        for record in records:
            self._add(record)

    def _add(self, record: Record) -> None:
        self.versions.add(record.version)
        cut, self._cut = self._cut, None
        if cut and not (record.function == GRAPH_AS_JSON and record.thread):
            self._use(execution_of(cut), 1)
            cut = None
        if record.thread is None:
            self._cut = record if _is_a_call(record) else None
            return
        key, thread = record.thread, self._thread(record.thread)
        if cut:
            self._settle(key)
            thread.pending, thread.awaits_status = cut, True
        if record.function == GRAPH_AS_JSON:
            thread.json = record.body
        elif status := _status(record):
            self._conclude(key, record.function, int(status[1]))
        else:
            self._settle(key)
            thread.pending = record
            thread.awaits_status |= record.function == _EXECUTE

    def _conclude(self, key: tuple[int, int], function: str, status: int) -> None:
        thread = self._threads[key]
        if status in _REFUSALS:
            thread.pending = None
        elif function == _EXECUTE and not thread.awaits_status:
            self._use(unchecked(function, "the log has only its status"), 1)
        elif status:
            self.failures[status] += 1
        thread.awaits_status = False
        self._settle(key)

    def calls(self) -> list[Call]:
        """Once the log has ended."""
        if self._cut:
            self._use(execution_of(self._cut), 1)
        for key in list(self._threads):
            self._close(key)
        for use, race in self._races.items():
            for execution, count in list(race.burst.items()):
                has_won = execution == race.last and use not in self._uses  # and never ran again
                if has_won or count > _MOST_TRIALS:
                    self._use(execution, race.burst.pop(execution))
        by_problem = {call.problem: call for call in self._calls.values()}
        for (_, problem), race in self._races.items():
            for execution, count in race.burst.items() if problem in by_problem else ():
                by_problem[problem].trials[execution.engine or ""] += count
        return list(self._calls.values())

    def _thread(self, key: tuple[int, int]) -> _Thread:
        if key not in self._threads and len(self._threads) >= _MOST_THREADS:
            self._close(next(iter(self._threads)))
        return self._threads.setdefault(key, _Thread())

    def _close(self, key: tuple[int, int]) -> None:
        self._settle(key)
        self._end_burst(key)
        del self._threads[key]

    def _settle(self, key: tuple[int, int]) -> None:
        thread = self._threads[key]
        record, json, thread.pending, thread.json = thread.pending, thread.json, None, b""
        if not record:
            return
        execution = execution_of(record, json)
        if not execution.engine or (thread.last and thread.last.problem != execution.problem):
            self._end_burst(key)
        if execution.engine:
            thread.burst[execution] += 1
            thread.last = execution
        else:
            self._use(execution, 1)

    def _end_burst(self, key: tuple[int, int]) -> None:
        thread, process = self._threads[key], key[0]
        burst, last, thread.burst, thread.last = thread.burst, thread.last, Counter(), None
        engines = {execution.engine for execution in burst}
        if (
            last
            and len(engines) >= _LEAST_RACE
            and len(self._calls) + len(self._races) < MOST_CALLS
        ):
            race = self._races.setdefault((process, last.problem), _Thread())
            race.burst, race.last = race.burst + burst, last
        else:
            for execution, count in burst.items():
                self._use(execution, count)
            if last and len(self._uses) < _MOST_USES:
                self._uses.add((process, last.problem))

    def _use(self, execution: Execution, count: int) -> None:
        if execution.id not in self._calls and len(self._calls) >= MOST_CALLS:
            execution = unchecked("others", f"over {MOST_CALLS:,} distinct calls came first")
        name, problem, engine, assumed, reason, architecture = execution
        call = self._calls.setdefault(name, Call(name, problem, assumed=assumed, reason=reason))
        call.count += count
        if engine and engine not in call.engines:
            call.engines.append(engine)
        self.architectures.update(filter(None, [architecture]))


def _status(record: Record) -> re.Match[bytes] | None:
    """A graph's execution has a second record, with nothing but its status."""
    return _STATUS.search(record.body) if record.body.count(b"i! ") == 1 else None


def _is_a_call(cut: Record) -> bool:
    return cut.function != GRAPH_AS_JSON and b"i!     status: " not in cut.body
