"""The suite's cases as tests in your own pytest file.

@pytest.mark.parametrize("case", testing.cases("softmax/*/float32/*"))
def test_conforms(case):
    testing.check(case, my_module)
"""

import functools
from pathlib import Path
from types import ModuleType
from unittest import SkipTest

from conformance import targets
from conformance.accepting import entries, excuses
from conformance.cases import catalog
from conformance.results import Result
from conformance.targets.base import ContextLostError, Target
from conformance.text import printable

__all__ = ["cases", "check"]


def cases(*selection: str, large: bool = False) -> list[str]:
    """Return the ids that ids, globs and `@FILE` lists name, or else those of the default run.

    The order is the same in every process, as pytest-xdist needs. A glob that matches no case
    raises.
    """
    return list(catalog.select(selection, large))


def check(
    case: str,
    target: str | ModuleType = "cudnn",
    *,
    strict: bool = False,
    accept: str | Path | None = None,
) -> Result:
    """Run one case in this process, on a module or on a target that `--target` knows by name.

    A failure raises AssertionError, and so does a known cuDNN defect if `strict`. An unsupported
    case raises `unittest.SkipTest`, which pytest counts as a skip. A target that cannot be opened,
    for lack of a GPU for one, raises its own error: that is no reason to skip. `accept` is a file
    as for `--accept`: a case that it excuses returns with the status `accepted`.
    """
    __tracebackhide__ = True
    selected = cases(case)
    if len(selected) > 1:
        raise ValueError(f"{case!r} names {len(selected)} cases: pass each of `cases({case!r})`")
    if accept and isinstance(target, str):
        excuses.check_target(target)
    acceptances = entries.read(Path(accept)) if accept else ()
    try:
        result = catalog.run(selected[0], _opened(target))
    except ContextLostError as error:
        result = Result(selected[0], "crash", message=str(error))
    excuses.excuse(result, acceptances)
    if result.status == "unsupported":
        raise SkipTest(printable(result.message))
    if result.status not in ("pass", "accepted") and (strict or result.status != "known"):
        raise AssertionError(printable(f"{result.id}\n{result.message}"))
    return result


@functools.cache
def _opened(target: str | ModuleType) -> Target:
    return targets.load(target) if isinstance(target, str) else targets.of_module(target)
