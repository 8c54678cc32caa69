"""The numpy target with one fault planted in it. The faults are in `planted_faults_*.py`."""

import functools
import inspect
import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from conformance.cases.numerics import FORMATS
from conformance.targets import numpy as sound
from conformance.targets.base import ModuleTarget
from conformance.targets.storage import load, store

FLOATS = "{float16,bfloat16,float32,float64}"
BOTH = "{forward,backward}"
HALVES = "{float16,bfloat16}"


class Call:
    """One call of an array function. Its arguments are attributes."""

    def __init__(self, function, arguments):
        self._function, self._arguments = function, arguments
        self.__dict__.update(arguments)
        self.format = FORMATS[(self.out[0] if isinstance(self.out, tuple) else self.out).dtype.name]

    def run(self, **changes):
        """Make the sound call, with some arguments changed."""
        return self._function(**(self._arguments | changes))

    def result(self, **changes):
        """The sound result in working precision, before it is blended and stored."""
        return self.run(**{"alpha": 1.0, "beta": 0.0, "out": load(self.out)} | changes)

    def store(self, result):
        store(result, self.alpha, self.beta, self.out)


def target_with(fault):
    """A target whose every call goes to `fault`. What that returns, if anything, is stored."""

    def faulty(function, *arguments, **keywords):
        call = Call(
            function, inspect.signature(function).bind_partial(*arguments).arguments | keywords
        )
        if (result := fault(call)) is not None and result is not call.out:
            call.store(result)

    functions = {name: functools.partial(faulty, getattr(sound, name)) for name in sound.__all__}
    return ModuleTarget(fault.__name__, SimpleNamespace(**functions))


class Fault(NamedTuple):
    act: Callable
    kind: str  # of the finding that must report it
    globs: list[str]  # it must be caught among the default cases of each


FAULTS: dict[str, Fault] = {}


def planted(*patterns, kind="wrong"):
    """Register a fault. Braces in a pattern expand as in a shell."""

    def register(act):
        assert act.__name__ not in FAULTS
        FAULTS[act.__name__] = Fault(act, kind, [g for p in patterns for g in _expanded(p)])
        return act

    return register


def _expanded(pattern):
    if not (braces := re.search(r"\{(.*?)\}", pattern)):
        return [pattern]
    choices = braces[1].split(",")
    return [glob for c in choices for glob in _expanded(pattern.replace(braces[0], c, 1))]


def through(dtype, values):
    """Values after a trip through a narrower type."""
    return load(np.asarray(values).astype(dtype))


def flushed(values, format):
    return np.where(abs(load(values)) < 2.0**format.least_exponent, 0, load(values))
