"""The cuDNN targets.

`cudnn` makes the legacy calls through `raw`, with none of the wrapper's protections. The others
go through the array functions: `cudnn-arrays` as they are by default, `cudnn-graph` with
`engine="graph"`, and `cudnn-bind` through `bind`.
"""

import contextlib
import functools
import re
from collections.abc import Iterator
from ctypes import byref
from types import SimpleNamespace
from typing import Any

import cudnn_ctypes as cudnn
from conformance.arena import Arena
from conformance.case import Case
from conformance.environment import describe_cudnn
from conformance.numerics import Array
from conformance.operations.activation.cases import LEGACY_MODES
from conformance.targets.base import Target, call
from cudnn_ctypes import _cuda, _limits, raw
from cudnn_ctypes._arguments import INT_MAX, scalar_type
from cudnn_ctypes._descriptors import Windows
from cudnn_ctypes._graph.resample import GraphPooling
from cudnn_ctypes._interop import READERS, decode
from cudnn_ctypes._launch import launcher, thread_lease
from cudnn_ctypes._memory import Memory
from cudnn_ctypes._modes import SOFTMAX_ALGORITHMS, SOFTMAX_MODES
from cudnn_ctypes._views import View
from cudnn_ctypes._work import plan

KEPT_BYTES = 2**25  # of GPU memory, reused from case to case


@contextlib.contextmanager
def _out_of_memory_as_such() -> Iterator[None]:
    """A full GPU says nothing about cuDNN."""
    try:
        yield
    except cudnn.DeviceError as error:
        if "OUT_OF_MEMORY" in str(error):
            raise MemoryError(f"the GPU's memory is full: {error}") from None
        raise


class ArrayTarget(Target):
    def __init__(self, name: str) -> None:
        self.name = name
        self._handle = cudnn.Handle()
        self._device = _cuda.device()
        self._kept = Memory(KEPT_BYTES, self._device, 0)

    def describe(self) -> dict[str, Any]:
        return describe_cudnn(self._device.ordinal)

    def run(self, case: Case, arena: Arena, outputs_only: bool) -> None:
        host, size = arena.memory.ctypes.data, arena.memory.nbytes
        with _out_of_memory_as_such():
            memory = self._kept if size <= KEPT_BYTES else Memory(size, self._device, 0)
        out = arena.start("out") * arena.memory.itemsize if outputs_only else 0
        memory.copy(memory.address, host, out or size)
        if outputs_only:
            fill, count = f"cuMemsetD{8 * arena.memory.itemsize}", arena.size - arena.start("out")
            _cuda.call(fill, memory.address + out, case.number.poison, count)

        def on_device(array: Array) -> cudnn.DeviceArray:
            strides = tuple(step // array.itemsize for step in array.strides)
            view = View(array.shape, strides, arena.offset(array))
            return cudnn.DeviceArray._over(memory, view, array.dtype)

        try:
            with _out_of_memory_as_such():
                self._compute(case, arena, on_device)
        except cudnn.MachineLimitError as limit:
            raise NotImplementedError(str(limit)) from None
        except cudnn.StatusError as error:
            reason = _limits.of_dtype(case.number.dtype, self._device.ordinal)
            if reason and re.search("NOT_SUPPORTED|ARCH_MISMATCH", error.status_name):
                raise NotImplementedError(reason) from error
            raise
        memory.copy(host + out, memory.address + out, size - out)

    def _compute(self, case: Case, arena: Arena, on_device: Any) -> None:
        extra = {}
        if self.name == "cudnn-graph":
            extra["engine"] = "graph"
            if case.operation.name == "softmax" or case.number.is_integer:
                raise NotImplementedError("the graph API has no softmax, and no int8 here")
            if case.options.get("unguarded"):
                return _pool_unguarded(case, list(map(on_device, arena.arrays.values())))
            if case.mode == "max_plain":
                raise NotImplementedError("the graph API has one kind of max pooling")
            if case.operation.name == "pool" and case.backward and max(case.shape[2:]) == 1:
                raise NotImplementedError("the graph API's pooling gradient fails on a 1x1 plane")
        if case.operation.name == "activation" and case.dtype == "float64":
            negative_elu = case.backward and case.mode == "elu" and case["coef"][0] <= 0
            if extra or negative_elu or case.mode not in LEGACY_MODES:
                raise NotImplementedError("the graph API has no float64 pointwise engine")
        module = _BOUND if self.name == "cudnn-bind" else cudnn
        return call(module, case, arena.arrays, on_device, **extra)


def _pool_unguarded(case: Case, arrays: list[cudnn.DeviceArray]) -> None:
    """Pool with the engine that cuDNN's heuristics offer first, as a program of one's own would."""
    if len(case.shape) == 3 or not case["in"] == case["out"] == "nhwc":
        raise NotImplementedError("unguarded is for 2-D and 3-D pooling in NHWC")
    operands = [decode("", READERS[type(array)](array), i) for i, array in enumerate(arrays)]
    work = GraphPooling(
        views=tuple(operand.view for operand in operands),
        dtype=case.number.dtype,
        alpha=case["alpha"],
        beta=case["beta"],
        mode=case.mode.removesuffix("_plain"),
        windows=Windows(case["window"], case["stride"], case["padding"]),
        nan=case["nan"],
        channels_last=True,
        avoided=(),
    )
    try:
        launcher(plan(work), operands, 0, thread_lease(operands[0].device))()
    except cudnn.UnsupportedError as reason:
        raise NotImplementedError(str(reason)) from None


def _bind_and_run(function: Any, *args: Any, **kwargs: Any) -> None:
    cudnn.bind(function, *args, **kwargs)()


_BOUND = SimpleNamespace(
    **{
        name: functools.partial(_bind_and_run, getattr(cudnn, name))
        for forward in ("activation", "pool", "softmax")
        for name in (forward, f"{forward}_backward")
    }
)


class LegacyTarget(ArrayTarget):
    has_host_side = True

    def __init__(self) -> None:
        super().__init__("cudnn")

    def _compute(self, case: Case, arena: Arena, on_device: Any) -> None:
        if case.operation.name == "activation" and case.mode not in LEGACY_MODES:
            return super()._compute(case, arena, on_device)  # cuDNN has these only as graphs
        arrays = {name: on_device(array) for name, array in arena.arrays.items()}
        views = {name: _shaped(case, array._view) for name, array in arrays.items()}
        _decline_documented_limits(case, views)
        descriptors = {
            name: cudnn.TensorDescriptor(view.shape, case.dtype, strides=view.tidied().strides)
            for name, view in views.items()
        }
        order = [name for name in ("y", "dy", "x", "out") if name in arrays]
        tensors = [v for name in order for v in (descriptors[name].pointer, arrays[name].pointer)]
        function, settings = _settings(case)
        scalar = scalar_type(case.number.dtype)
        getattr(raw, f"cudnn{function}{'Backward' if case.backward else 'Forward'}")(
            self._handle.pointer,
            *(getattr(setting, "pointer", setting) for setting in settings),
            byref(scalar(case["alpha"])),
            *tensors[:-2],
            byref(scalar(case["beta"])),
            *tensors[-2:],
        )
        return None


def _shaped(case: Case, view: View) -> View:
    """Give a view the axes that cuDNN's calls want."""
    axes: list[int | None] = list(range(len(view.shape)))
    if case.operation.name == "pool":
        return view.select((0, 1, None, 2) if len(axes) == 3 else axes)
    if case.operation.name == "softmax" and case["axis"] != "instance":
        axes += [None] * (2 - len(axes))
        axes.insert(1, axes.pop(case["axis"]))
    keeps_rank = (
        len(axes) == 3 and case["in"] == case["out"] == "nchw" and view.is_packed((0, 1, 2))
    )
    return view.select(
        axes if keeps_rank and axes == [0, 1, 2] else axes + [None] * (4 - len(axes))
    )


def _decline_documented_limits(case: Case, views: dict[str, View]) -> None:
    """Any other refusal by cuDNN is a failure."""
    if not all(view.ascending for view in views.values()):
        raise NotImplementedError("cuDNN takes only positive strides")
    if any(view.span > INT_MAX for view in views.values()):
        raise NotImplementedError("cuDNN takes fewer than 2^31 elements")
    if any(len(v.shape) > 5 and not v.is_packed(range(len(v.shape))) for v in views.values()):
        raise NotImplementedError("beyond 5 axes, cuDNN takes only packed tensors")
    is_mixed = len({view.steps for view in views.values()}) > 1
    if case.operation.name == "activation" and case.backward and is_mixed:
        raise NotImplementedError("cuDNN's activation gradient takes one layout for all tensors")


def _settings(case: Case) -> tuple[str, list[Any]]:
    if case.operation.name == "activation":
        coef = case["coef"][0] if case["coef"] else None
        return "Activation", [cudnn.ActivationDescriptor(case.mode, coef=coef, nan=case["nan"])]
    if case.operation.name == "softmax":
        mode = SOFTMAX_MODES["instance" if case["axis"] == "instance" else "channel"]
        return "Softmax", [SOFTMAX_ALGORITHMS[case.mode], mode]
    lift = 1 if len(case["window"]) == 1 else 0
    return "Pooling", [
        cudnn.PoolingDescriptor(
            case.mode.removesuffix("_plain"),
            (1,) * lift + case["window"],
            stride=(1,) * lift + case["stride"],
            padding=(0,) * lift + case["padding"],
            nan=case["nan"],
            deterministic=case.mode != "max_plain",
        )
    ]
