"""How a bound step notices that its arrays have changed."""

import functools
from collections.abc import Callable, Sequence
from operator import call
from typing import Any

from cudnn_ctypes._device.array import DeviceArray
from cudnn_ctypes._device.interop import Fingerprint, Operand, Probe
from cudnn_ctypes._device.readers import READERS
from cudnn_ctypes._errors import ArgumentError


def can_change(array: Any) -> bool:
    """Our own arrays never do. But reading one from a captured graph waits for its replays."""
    return not isinstance(array, DeviceArray) or array._memory.in_graph


def watching(
    pairs: Sequence[tuple[Any, Operand]],
    inputs: int,
    first: Sequence[Fingerprint],
    launch_for: Callable[[tuple[Fingerprint, ...]], Callable[[], Any]],
) -> Callable[[], Any]:
    """A step that glances at its arrays each time, and reads them again if anything differs.

    `pairs` has each array with what it was when it was bound. The outputs follow the `inputs`.
    """
    state: tuple[list[Probe], list[object] | None, Callable[[], Any]] = [], None, object

    def renewed() -> Callable[[], Any]:
        nonlocal state
        now = []
        for (array, operand), before in zip(pairs, first, strict=True):
            library, needed = operand.library, operand.extent[1] - operand.misalignment
            if library.bytes_left and library.bytes_left(array) < needed:
                raise ArgumentError("a bound array has lost its memory")
            now.append(before if library.immutable else READERS[type(array)](array))
        launch, probes = launch_for(tuple(now)), _probes(pairs, inputs)
        state = probes, [*map(call, probes)], launch
        return launch

    def step() -> Any:
        probes, seen, launch = state
        return launch() if [*map(call, probes)] == seen else renewed()()

    return step


def _probes(pairs: Sequence[tuple[Any, Operand]], inputs: int) -> list[Probe]:
    """Functions whose results change if the arrays do. The last ones announce the writes."""
    probes: list[Probe] = []
    writes = []
    for library in {operand.library for _, operand in pairs}:
        watched = (array for array, item in pairs if item.library is library and can_change(array))
        arrays = list({id(array): array for array in watched}.values())
        looks: list[Probe] = [functools.partial(READERS[type(a)], a) for a in arrays]
        looks += [functools.partial(library.bytes_left, a) for a in arrays if library.bytes_left]
        probes += library.probes(arrays) or looks
        outputs = [array for array, item in pairs[inputs:] if item.library is library]
        if outputs and library.on_write:
            writes.append(functools.partial(library.on_write, outputs))
    return [*probes, *writes]
