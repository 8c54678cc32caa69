"""The configurations of a graph that a case stands for."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

import cudnn_ctypes as cudnn
from conformance.cases.case import Case
from conformance.cases.engines import (
    FIRST,
    LEGACY,
    OFFERED,
    PRECOMPILED,
    SAMPLED,
    Configuration,
    Reach,
    engine_of,
    pins_one,
)
from conformance.targets.base import Candidate
from cudnn_ctypes._internal.calls import Engine, GraphCall

_COMPILED_OFFERS = 3  # how far down the heuristics' list `engine=offered` compiles
_TRIES_A_DRAW = 12  # most settings of several knobs are invalid


def of_graph(
    case: Case, call: GraphCall, is_allowed: Callable[[Engine], bool] = lambda engine: True
) -> list[Candidate]:
    """What the heuristics and the fallback list offer, and every other engine by its index.

    A program takes the first that is offered, or the first that its settings `is_allowed`.
    """
    if engine_of(case).startswith(LEGACY):
        return []
    if case.configuration:
        built = _built(call, Engine.parse(case["engine"]), case.configuration.reach)
        return [built._replace(configuration=case.configuration)] if built else []
    offered = list(dict.fromkeys(_offered(call)))
    firsts = {*offered[:1], *itertools.islice(filter(is_allowed, offered), 1)}
    reaches = {engine: Reach.FIRST if engine in firsts else Reach.OFFERED for engine in offered}
    if case["engine"] == FIRST:
        choices = (_built(call, engine, Reach.FIRST) for engine in filter(is_allowed, offered))
        return list(itertools.islice(filter(None, choices), 1))
    known = list(_by_index(call))
    engines = _meant(case, offered, known)
    found = [_built(call, engine, reaches.get(engine, Reach.INDEX)) for engine in engines]
    numbers = {engine.number for engine in engines if not pins_one(case)}
    for engine in [engine for engine in known if engine.number in numbers]:
        drawn = _drawn(case, call, engine, engines)
        plans = (_built(call, other, Reach.INDEX) for other in drawn)
        found += itertools.islice(filter(None, plans), case["knobs"])
    return [candidate for candidate in found if candidate]


def _meant(case: Case, offered: list[Engine], known: list[Engine]) -> list[Engine]:
    rule, every = case["engine"], list(dict.fromkeys(offered + known))
    if pins_one(case):
        wanted = Engine.parse(rule)
        return [e._replace(knobs=wanted.knobs) for e in known if e.number == wanted.number]
    if rule == OFFERED:
        return [e for e in offered if not e.is_compiled or e in offered[:_COMPILED_OFFERS]]
    if rule == SAMPLED:
        earliest = {engine.number: engine for engine in reversed(every)}
        return [e for e in every if not e.is_compiled or e == earliest[e.number]]
    if rule == PRECOMPILED:
        return [engine for engine in every if not engine.is_compiled]
    return [engine for engine in every if rule in (None, str(engine.number))]


def _offered(call: GraphCall) -> Iterator[Engine]:
    with contextlib.suppress(cudnn.UnsupportedError, cudnn.StatusError):
        yield from call.offered()


def _by_index(call: GraphCall) -> Iterator[Engine]:
    with contextlib.suppress(cudnn.StatusError):
        yield from call.graph().by_index()


def _built(call: GraphCall, engine: Engine, reach: Reach) -> Candidate | None:
    """Programs pass over a configuration whose plan fails, and so it computes nothing."""
    with contextlib.suppress(cudnn.UnsupportedError, cudnn.StatusError):
        notes = engine.numerical_notes | engine.behavior_notes
        configuration = Configuration(str(engine), reach, notes)
        return Candidate(configuration, call._replace(engine=engine).build())
    return None


def _drawn(
    case: Case, call: GraphCall, engine: Engine, tried: Sequence[Engine]
) -> Iterator[Engine]:
    """New settings of an engine's knobs: all at random, or a few in one that was offered."""
    ranges = {name: r for name, r in call.graph().knob_ranges(engine).items() if r}
    seen = [other.knobs for other in tried if other.number == engine.number]
    bases, chance = [(), *seen], random.Random(f"{case.seed} {engine.number}")
    for _ in range(_TRIES_A_DRAW * case["knobs"] * bool(ranges)):
        knobs = dict(chance.choice(bases))
        changed = chance.sample(list(ranges), min(len(ranges), 2)) if knobs else list(ranges)
        knobs |= {name: chance.choice(ranges[name]) for name in changed}
        if (setting := tuple(sorted(knobs.items()))) not in seen:
            seen.append(setting)
            yield engine._replace(knobs=setting)
