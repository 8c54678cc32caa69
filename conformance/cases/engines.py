"""Cases that run on every engine, and the options that narrow or widen that."""

import dataclasses
import re
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

import cudnn_ctypes as cudnn
from conformance.cases import options
from conformance.cases.case import Case, Option
from cudnn_ctypes._internal.calls import Engine

PRECOMPILED = "precompiled"  # every engine but those that compile at run time
LEGACY = "legacy_"  # and then an algorithm's name
MOST_KNOB_DRAWS = 99


class Reach(StrEnum):
    """How a program comes to run a configuration."""

    FIRST = "the first choice"
    OFFERED = "one that benchmarking could pick"
    INDEX = "reached only by index"
    LEGACY = "a legacy call's algorithm"


class Configuration(NamedTuple):
    """One way in which cuDNN computes a case."""

    name: str  # the value of `engine=` that pins it
    reach: Reach
    notes: frozenset[str]  # cuDNN's numerical and behaviour notes

    def __str__(self) -> str:
        return f"engine={self.name} ({self.reach})"


def _engine(text: str) -> str:
    text = text.replace(" ", "")
    if text == PRECOMPILED or re.fullmatch(f"{LEGACY}[a-z0-9_]+", text):
        return text
    if re.fullmatch("[0-9]{1,4}", text):
        return str(int(text))
    try:
        return str(Engine.parse(text))
    except cudnn.ArgumentError as error:
        raise ValueError(
            f"{error}; it may also be a number, {PRECOMPILED} or {LEGACY}..."
        ) from None


def _draws(text: str) -> int:
    if options.count(text) > MOST_KNOB_DRAWS:
        raise ValueError(f"{text} is over {MOST_KNOB_DRAWS}")
    return int(text)


OPTIONS = {
    "engine": Option(_engine, changes_inputs=False, picks_plans=True),
    "knobs": Option(_draws, 0, changes_inputs=False),  # settings to draw for each engine
}


def has_engines(case: Case) -> bool:
    return case.operation.options.get("engine") is OPTIONS["engine"]


def engine_of(case: Case) -> str:
    """The number or the algorithm that a case pins, without any knobs."""
    return str(case["engine"] or "").partition(",")[0]


def check_algorithm(case: Case, known: Iterable[str]) -> None:
    """Raise ValueError if a case pins a legacy algorithm that is not one of these."""
    if (name := engine_of(case)).startswith(LEGACY):
        options.one_of([LEGACY + algorithm for algorithm in known])(name)


def knobs_of(case: Case) -> dict[str, int]:
    return dict(Engine.parse(case["engine"]).knobs) if "," in (case["engine"] or "") else {}


def pins_one(case: Case) -> bool:
    """Whether an id stands for a single configuration."""
    return "," in (case["engine"] or "") or engine_of(case).startswith(LEGACY)


def pinned(case: Case, configuration: Configuration) -> Case:
    one = case.but(engine=configuration.name, knobs=0)
    return dataclasses.replace(one, configuration=configuration)
