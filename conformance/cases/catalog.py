"""Which cases there are, and which ones a user means."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from conformance.cases import ids
from conformance.cases.engines import has_engines
from conformance.cases.grammar import NAMED_FAMILIES, split
from conformance.errors import UsageError
from conformance.judging.arena import Arena
from conformance.judging.checks import run_case
from conformance.judging.engines import run_engines
from conformance.judging.probes import TENSOR_CASES
from conformance.operations import DEFECTS, OPERATIONS
from conformance.results import OPENING, Result
from conformance.system.files import read_text
from conformance.targets.base import EngineTarget, Target

_NAMED = TENSOR_CASES | {
    name: case
    for operation in OPERATIONS.values()
    for name, case in getattr(operation.part("named"), "CASES", {}).items()
}
NAMED = {name: _NAMED[name] for name in sorted(_NAMED, key=lambda name: split(name).operation)}
LARGEST_LIST = 2**24  # bytes


@functools.cache
def listed(large: bool = False) -> dict[str, int]:
    """The ids of the default run, and perhaps of the large cases, each with its size."""
    cases = [case for operation in OPERATIONS.values() for case in operation.cases()]
    cases += [ids.parse(defect.case) for defect in DEFECTS.values() if large or not defect.is_slow]
    if large:
        cases += [case for operation in OPERATIONS.values() for case in operation.large_cases()]
    sizes = {case.id: case.cost for case in cases}
    return dict.fromkeys(NAMED, 1) | {k: n for k, n in sizes.items() if large or n <= ids.LARGE}


def select(words: Sequence[str], large: bool = False) -> dict[str, int]:
    """Return the cases that ids, globs and `@FILE` lists name; with no words, the default run."""
    if not words:
        return listed(large)
    chosen: dict[str, int] = {}
    for place, word in _expanded(words):
        if re.search(r"[*?[]", word):
            matches = fnmatch.filter(listed(large), word)
            if not matches:
                raise NoMatchError(f"{place}no case matches {word!r}")
            chosen |= {match: listed(large)[match] for match in matches}
        elif word in NAMED or word == OPENING:
            chosen[word] = 1
        elif split(word).operation in NAMED_FAMILIES:
            raise UsageError(f"{place}there is no case {word!r}: see `cudnn-conformance list`")
        else:
            try:
                case = ids.parse(word)
            except UsageError as error:
                raise UsageError(f"{place}{error}") from None
            with_gaps = Arena(case, fill=False).size // case.format.dtype.itemsize
            chosen[case.id] = max(case.cost, with_gaps // 8)
    if not chosen:
        raise NoMatchError("the list of cases is empty")
    return chosen


def on_all_engines(sizes: Mapping[str, int]) -> dict[str, int]:
    """The same cases, with the engines that compile at run time too."""
    return {
        ids.parse(key).but(engine=None).id if ids.is_sample(key) else key: size
        for key, size in sizes.items()
    }


class NoMatchError(Exception):
    """Part of a selection names no case, so what was asked for cannot be tested."""


def _expanded(words: Sequence[str]) -> Iterable[tuple[str, str]]:
    for word in words:
        if not word.startswith("@"):
            yield "", word.strip().lower()
            continue
        text = read_text(Path(word[1:]), LARGEST_LIST)
        for number, line in enumerate(text.splitlines(), 1):
            if entry := line.partition("#")[0].strip().lower():
                yield f"{word[1:]}, line {number}: ", entry


def run(case_id: str, target: Target) -> Result:
    """Run any case, listed or not, in this process."""
    if case_id == OPENING:
        return Result(case_id, "unsupported", message="the target opens, and this id tests no more")
    if case_id not in NAMED:
        case = ids.parse(case_id)
        if isinstance(target, EngineTarget) and has_engines(case):
            return run_engines(case, target)
        return run_case(case, target)
    result = NAMED[case_id](target)
    result.id = case_id
    return result
