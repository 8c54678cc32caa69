"""The engines that cuDNN has for a graph, and their plans."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes import raw
from cudnn_ctypes._errors import StatusError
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


class ExecutionPlan:
    def __init__(self, config: Descriptor, handle: BaseHandle) -> None:
        self.descriptor = Descriptor("EXECUTION_PLAN", handle=handle, engine_config=config)
        self.workspace = self.descriptor.value("workspace_size")
        self.lock = threading.Lock()  # a plan keeps its kernel's arguments in itself


class Graph:
    """An operation graph, made for one device."""

    def __init__(self, operations: Sequence[Node], handle: BaseHandle) -> None:
        self._descriptor = Descriptor("OPERATIONGRAPH", handle=handle, ops=realised(operations))

    def offered(self, heuristic: str) -> list[Engine]:
        """The configurations that one of the `HEURISTICS` lists, its first choice first."""
        mode = getattr(raw, f"CUDNN_HEUR_MODE_{heuristic}")
        results = Descriptor("ENGINEHEUR", operation_graph=self._descriptor, mode=mode)
        return [_identity(config) for config in results.descriptors("results", "ENGINECFG")]

    def by_index(self) -> Iterator[Engine]:
        """Every engine that accepts the graph with no knob set, whether offered or not."""
        for number in range(self._descriptor.value("engine_global_count")):
            try:
                yield _identity(self._config(Engine(number)))
            except StatusError as error:
                if "NOT_SUPPORTED" not in error.status_name:
                    raise

    def knob_ranges(self, engine: Engine) -> dict[str, range]:
        ranges = {}
        for info in self._engine(engine).descriptors("knob_info", "KNOB_INFO", _MOST_KNOBS):
            low, high, step = map(info.value, ("minimum_value", "maximum_value", "stride"))
            ranges[_knob_name(info, "type")] = range(low, high + 1, step)
        return ranges

    def plan(self, engine: Engine, handle: BaseHandle) -> ExecutionPlan:
        """Build a plan. That is slow for an engine that compiles at run time."""
        return ExecutionPlan(self._config(engine), handle)

    def _engine(self, engine: Engine) -> Descriptor:
        return Descriptor("ENGINE", operation_graph=self._descriptor, global_index=engine.number)

    def _config(self, engine: Engine) -> Descriptor:
        choices = [
            Descriptor("KNOB_CHOICE", knob_type=_knob_type(name), knob_value=value)
            for name, value in engine.knobs
        ]
        return Descriptor("ENGINECFG", engine=self._engine(engine), knob_choices=choices)


def _identity(config: Descriptor) -> Engine:
    (engine,) = config.descriptors("engine", "ENGINE", 1)
    knobs = (
        (_knob_name(choice, "knob_type"), choice.value("knob_value"))
        for choice in config.descriptors("knob_choices", "KNOB_CHOICE", _MOST_KNOBS)
    )
    return Engine(
        engine.value("global_index"),
        tuple(sorted(knobs)),
        _notes(engine, "numerical_note", raw.cudnnBackendNumericalNote_t),
        _notes(engine, "behavior_note", raw.cudnnBackendBehaviorNote_t),
    )


def _knob_name(descriptor: Descriptor, attribute: str) -> str:
    """A knob's name, or its number if it is newer than the headers that `raw` was made from."""
    code = descriptor.value(attribute, raw.cudnnBackendKnobType_t)
    try:
        return str(raw.cudnnBackendKnobType_t(code).name).removeprefix(_KNOB)
    except ValueError:
        return str(code)


def _knob_type(name: str) -> KnobType:
    return KnobType(name if name.isdigit() else getattr(raw, _KNOB + name))


def _notes(engine: Descriptor, attribute: str, enum: Any) -> frozenset[str]:
    names = {member.value: member.name.partition("_NOTE_")[2] for member in enum}
    codes = engine.values(attribute, enum, len(names))
    return frozenset(names.get(code, str(code)) for code in codes)
