"""The configurations of a graph that a case stands for."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence

import cudnn_ctypes as cudnn
from conformance.cases.case import Case
from conformance.cases.engines import LEGACY, PRECOMPILED, Configuration, Reach, engine_of, pins_one
from conformance.targets.base import Candidate
from cudnn_ctypes._internal.calls import Engine, GraphCall

_TRIES_A_DRAW = 12  # most settings of several knobs are invalid


def of_graph(case: Case, call: GraphCall, is_allowed: Callable[[Engine], bool]) -> list[Candidate]:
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
    known = list(_by_index(call))
    if pins_one(case):
        wanted = Engine.parse(case["engine"])
        engines = [e._replace(knobs=wanted.knobs) for e in known if e.number == wanted.number]
    else:
        engines = [e for e in dict.fromkeys(offered + known) if _is_meant(case, e)]
    found = [_built(call, engine, reaches.get(engine, Reach.INDEX)) for engine in engines]
    for engine in [] if pins_one(case) else [e for e in known if _is_meant(case, e)]:
        drawn = _drawn(case, call, engine, engines)
        plans = (_built(call, other, Reach.INDEX) for other in drawn)
        found += itertools.islice(filter(None, plans), case["knobs"])
    return [candidate for candidate in found if candidate]


def _is_meant(case: Case, engine: Engine) -> bool:
    if case["engine"] == PRECOMPILED:
        return not engine.is_compiled
    return case["engine"] in (None, str(engine.number))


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
