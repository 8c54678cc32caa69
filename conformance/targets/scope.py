"""Which cases a module takes, going by its DTYPES, its LAYOUTS and its functions' signatures."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from conformance.cases.case import Case
from conformance.cases.layouts import HEAD_LAYOUTS, LAYOUTS, is_plain
from conformance.cases.numerics import FORMATS
from conformance.errors import UsageError


class Scope:
    """What a module has declared. One that declares nothing takes everything."""

    def __init__(self, module: Any) -> None:
        self._dtypes = _declared(module, "DTYPES", FORMATS)
        self._layouts = _declared(module, "LAYOUTS", LAYOUTS | HEAD_LAYOUTS)

    def decline_if_outside(self, case: Case) -> None:
        if self._dtypes and case.dtype not in self._dtypes:
            raise NotImplementedError(f"the target's DTYPES has no {case.dtype}")
        for name, tensor in case.tensors.items() if self._layouts else ():
            is_exempt = name in case.operation.auxiliary and is_plain(tensor.layout)
            if tensor.layout not in self._layouts and not is_exempt:
                raise NotImplementedError(f"the target's LAYOUTS has no {tensor.layout}")


def _declared(module: Any, variable: str, known: Collection[str]) -> list[str]:
    if (value := getattr(module, variable, None)) is None:
        return []
    # ("float32") is an easy slip for a tuple of one.
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    unknown = [name for name in names if not isinstance(name, str) or name not in known]
    if unknown or not names:
        found = f"has {unknown[0]!r}" if unknown else "is empty"
        raise UsageError(f"the target's {variable} {found}: it takes the names {', '.join(known)}")
    return names


def keywords_for(
    function: Callable[..., Any], case: Case, keywords: Mapping[str, Any]
) -> dict[str, Any]:
    """Leave out the keywords that a function lacks, or decline a case that needs one of them."""
    try:
        # A decorator may use keywords that the function within it lacks.
        parameters = inspect.signature(function, follow_wrapped=False).parameters
    except (TypeError, ValueError):  # compiled functions need not have a signature
        return dict(keywords)
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        return dict(keywords)
    neutral = case.operation.neutral_keywords(case)
    needed = [
        name
        for name, value in keywords.items()
        if isinstance(value, np.ndarray) or name not in neutral or value != neutral[name]
    ]
    if lacking := [name for name in needed if name not in parameters]:
        name = case.operation.function(case.direction)
        raise NotImplementedError(f"the target's {name} has no keyword {' or '.join(lacking)}")
    return {name: value for name, value in keywords.items() if name in parameters}
