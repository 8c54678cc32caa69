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

# The values of `engine=` that choose by a rule, and so mean the same on every release.
PRECOMPILED = "precompiled"  # every engine but those that compile at run time
SAMPLED = "sampled"  # those, and one configuration of each engine that does
OFFERED = "offered"  # what the heuristics offer; of what must be compiled, only their first few
FIRST = "first"  # their first choice
RULES = (PRECOMPILED, SAMPLED, OFFERED, FIRST)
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
    if text in RULES or re.fullmatch(f"{LEGACY}[a-z0-9_]+", text):
        return text
    if re.fullmatch("[0-9]{1,4}", text):
        return str(int(text))
    try:
        return str(Engine.parse(text))
    except cudnn.ArgumentError as error:
        raise ValueError(
            f"{error}; it may also be a number, {', '.join(RULES)} or {LEGACY}..."
        ) from None


def _draws(text: str) -> int:
    if options.count(text) > MOST_KNOB_DRAWS:
        raise ValueError(f"{text} is over {MOST_KNOB_DRAWS}")
    return int(text)


OPTIONS = {
    "engine": Option(_engine, changes_inputs=False, picks_plans=True),
    "knobs": Option(_draws, 0, changes_inputs=False),  # settings to draw for each engine
}
# For an operation whose ids mean its legacy call, unless they have this word.
GRAPH = "graph"
OPTIONAL_GRAPH = {GRAPH: options.FLAG._replace(changes_inputs=False, picks_plans=True), **OPTIONS}


def has_engines(case: Case) -> bool:
    known = case.operation.options
    return known.get("engine") is OPTIONS["engine"] and (GRAPH not in known or bool(case[GRAPH]))


def check_optional_graph(case: Case) -> None:
    if (case["engine"] or case["knobs"]) and not case[GRAPH]:
        raise ValueError(f"engine and knobs need the option {GRAPH}")
    if engine_of(case).startswith(LEGACY):
        raise ValueError("its legacy call has no algorithms")


def engine_of(case: Case) -> str:
    """The number or the algorithm that a case pins, without any knobs."""
    return str(case["engine"] or "").partition(",")[0]


def check_algorithm(case: Case, known: Iterable[str]) -> None:
    """Raise ValueError if a case pins a legacy algorithm that is not one of these."""
    if (name := engine_of(case)).startswith(LEGACY):
        options.one_of([LEGACY + algorithm for algorithm in known])(name)


def means_algorithm(case: Case, algorithm: str) -> bool:
    return case["engine"] in (None, PRECOMPILED, SAMPLED, LEGACY + algorithm)


def knobs_of(case: Case) -> dict[str, int]:
    return dict(Engine.parse(case["engine"]).knobs) if "," in (case["engine"] or "") else {}


def pins_one(case: Case) -> bool:
    """Whether an id stands for a single configuration."""
    return "," in (case["engine"] or "") or engine_of(case).startswith(LEGACY)


def pinned(case: Case, configuration: Configuration) -> Case:
    one = case.but(engine=configuration.name, knobs=0)
    return dataclasses.replace(one, configuration=configuration)
