"""The engines that cuDNN has for a graph, and their plans."""

import contextlib
import functools
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import integer
from cudnn_ctypes._errors import ArgumentError, StatusError
from cudnn_ctypes._graph.backend import Descriptor, Node, realised
from cudnn_ctypes._legacy.handle import BaseHandle

HEURISTICS = ("A", "FALLBACK")  # in the order in which programs ask them
_MOST_KNOBS = 32  # of one engine
_KNOB = "CUDNN_KNOB_TYPE_"


class KnobType(int):
    """Any knob's code. A descriptor takes the attribute's C type from this class's name."""


class Engine(NamedTuple):
    """One configuration. An index has its meaning only for one graph, release and GPU."""

    number: int  # cuDNN's global index
    knobs: tuple[tuple[str, int], ...] = ()  # such as ("TILE_SIZE", 2)
    numerical_notes: frozenset[str] = frozenset()  # such as "FFT"
    behavior_notes: frozenset[str] = frozenset()  # such as "RUNTIME_COMPILATION"

    def __str__(self) -> str:
        """As in 76,stages=3,tile_size=2. With no knob set, it is 76,default."""
        knobs = ",".join(f"{name.lower()}={value}" for name, value in self.knobs)
        return f"{self.number},{knobs or 'default'}"

    @staticmethod
    def parse(text: str) -> "Engine":
        """Read what `str` writes, in any order of knobs, or raise `ArgumentError`."""
        found = re.fullmatch(r"([0-9]{1,4})(,default|(,\w+=-?[0-9]{1,18})+)", text, re.ASCII)
        if not found:
            raise ArgumentError(f"{text!r} is no engine, such as 76,default or 76,tile_size=2")
        pairs = re.findall(r"(\w+)=([^,]+)", text.upper())
        if len(knobs := {name: int(value) for name, value in pairs}) < len(pairs):
            raise ArgumentError(f"{text!r} sets a knob twice")
        for name in knobs:
            if not re.fullmatch("[0-9]{1,3}", name) and not hasattr(raw, _KNOB + name):
                raise ArgumentError(f"there is no knob {name.lower()!r}")
        return Engine(int(found[1]), tuple(sorted(knobs.items())))

    @staticmethod
    def named(given: int | str) -> "Engine":
        """The one that a user means by a number, or by what `str` writes."""
        text = given if isinstance(given, str) else str(integer("engine", given))
        return Engine.parse(f"{text},default" if text.isdecimal() else text)

    @property
    def is_compiled(self) -> bool:
        """Whether each plan is compiled at run time, which takes about a second."""
        return "RUNTIME_COMPILATION" in self.behavior_notes


class ExecutionPlan:
    def __init__(self, config: Descriptor, handle: BaseHandle) -> None:
        self.descriptor = Descriptor("EXECUTION_PLAN", handle=handle, engine_config=config)
        self.workspace = self.descriptor.value("workspace_size")
        self.lock = threading.Lock()  # a plan keeps its kernel's arguments in itself


class Graph:
    """An operation graph, made for one device."""

    def __init__(self, operations: Sequence[Node], handle: BaseHandle) -> None:
        self._descriptor = Descriptor("OPERATIONGRAPH", handle=handle, ops=realised(operations))
        self._engine = functools.cache(functools.partial(_engine, self._descriptor))

    def offered(self, heuristic: str) -> Iterator[Engine]:
        """The configurations that one of the `HEURISTICS` lists, its first choice first.

        Reading them all takes longer than the heuristic does, so each is read when it is wanted.
        """
        mode = getattr(raw, f"CUDNN_HEUR_MODE_{heuristic}")
        results = Descriptor("ENGINEHEUR", operation_graph=self._descriptor, mode=mode)
        return (
            _identity(config, results) for config in results.descriptors("results", "ENGINECFG")
        )

    def by_index(self) -> Iterator[Engine]:
        """Every engine that knows such a graph, whether offered or not, with no knob set."""
        for number in range(self._descriptor.value("engine_global_count")):
            with contextlib.suppress(StatusError):
                yield self.described(Engine(number))

    def described(self, engine: Engine) -> Engine:
        """A configuration, with its engine's notes."""
        return self._engine(engine.number)[1]._replace(knobs=engine.knobs)

    def knob_ranges(self, engine: Engine) -> dict[str, range]:
        ranges, descriptor = {}, self._engine(engine.number)[0]
        for info in descriptor.descriptors("knob_info", "KNOB_INFO", _MOST_KNOBS):
            low, high, step = map(info.value, ("minimum_value", "maximum_value", "stride"))
            ranges[_knob_name(info, "type")] = range(low, high + 1, step or 1)
        return ranges

    def plan(self, engine: Engine, handle: BaseHandle) -> ExecutionPlan:
        """Build a plan. That is slow for an engine that compiles at run time."""
        choices = [_knob_choice(*knob) for knob in engine.knobs]
        descriptor = self._engine(engine.number)[0]
        config = Descriptor("ENGINECFG", engine=descriptor, knob_choices=choices)
        return ExecutionPlan(config, handle)


class _Blanks(threading.local):
    @functools.cached_property
    def choices(self) -> list[Descriptor]:
        return [Descriptor("KNOB_CHOICE") for _ in range(_MOST_KNOBS)]


_blanks = _Blanks()


def _identity(config: Descriptor, _alive: Descriptor) -> Engine:
    (engine,) = config.descriptors("engine", "ENGINE", 1)
    knobs = (
        (_knob_name(choice, "knob_type"), choice.value("knob_value"))
        for choice in config.filled("knob_choices", _blanks.choices)
    )
    return _with_notes(Engine(engine.value("global_index"), tuple(sorted(knobs))), engine)


def _engine(graph: Descriptor, number: int) -> tuple[Descriptor, Engine]:
    descriptor = Descriptor("ENGINE", operation_graph=graph, global_index=number)
    return descriptor, _with_notes(Engine(number), descriptor)


def _with_notes(engine: Engine, descriptor: Descriptor) -> Engine:
    return engine._replace(
        numerical_notes=_notes(descriptor, "numerical_note", raw.cudnnBackendNumericalNote_t),
        behavior_notes=_notes(descriptor, "behavior_note", raw.cudnnBackendBehaviorNote_t),
    )


@functools.lru_cache(1024)
def _knob_choice(name: str, value: int) -> Descriptor:
    return Descriptor("KNOB_CHOICE", knob_type=_knob_type(name), knob_value=value)


def _knob_name(descriptor: Descriptor, attribute: str) -> str:
    """A knob's name, or its number if it is newer than the headers that `raw` was made from."""
    code = descriptor.value(attribute, raw.cudnnBackendKnobType_t)
    try:
        return str(raw.cudnnBackendKnobType_t(code).name).removeprefix(_KNOB)
    except ValueError:
        return str(code)


def _knob_type(name: str) -> KnobType:
    return KnobType(name if name.isdigit() else getattr(raw, _KNOB + name))


@functools.cache
def _note_names(enum: Any) -> dict[int, str]:
    return {member.value: member.name.partition("_NOTE_")[2] for member in enum}


def _notes(engine: Descriptor, attribute: str, enum: Any) -> frozenset[str]:
    names = _note_names(enum)
    codes = engine.values(attribute, enum, len(names))
    return frozenset(names.get(code, str(code)) for code in codes)
