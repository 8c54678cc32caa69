"""The backend API: descriptors, heuristics, plans and launches."""

import copy
import ctypes
import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from cudnn_ctypes import _captures, _cuda, _limits, raw
from cudnn_ctypes._arguments import DATA_TYPES, DType, Ints
from cudnn_ctypes._calls import WORKSPACE
from cudnn_ctypes._errors import MachineLimitError, StatusError, UnsupportedError
from cudnn_ctypes._handle import Handle
from cudnn_ctypes._interop import ALIGNMENT
from cudnn_ctypes._launch import thread_lease
from cudnn_ctypes._resource import Resource
from cudnn_ctypes._views import View

CACHED_PLANS = 256
MOST_CONFIGS = 8  # asked of each heuristic


class Descriptor(Resource):
    """A backend descriptor, finalized if it is given attributes.

    `Descriptor("TENSOR", unique_id=1)` makes a CUDNN_BACKEND_TENSOR_DESCRIPTOR and sets its
    CUDNN_ATTR_TENSOR_UNIQUE_ID. An attribute's C type follows from its Python type.
    """

    def __init__(self, kind: str, **attributes: Any) -> None:
        code = getattr(raw, f"CUDNN_BACKEND_{kind}_DESCRIPTOR")
        create = functools.partial(raw.cudnnBackendCreateDescriptor, code)
        super().__init__(create, raw.cudnnBackendDestroyDescriptor)
        self._kind = kind
        self._attributes = attributes  # cuDNN may keep pointers to these
        for name, value in attributes.items():
            code, array = _c_array(value if isinstance(value, tuple | list) else [value])
            raw.cudnnBackendSetAttribute(self.pointer, self._name(name), code, len(array), array)
        if attributes:
            raw.cudnnBackendFinalize(self.pointer)

    def _name(self, name: str) -> Any:
        return getattr(raw, f"CUDNN_ATTR_{self._kind}_{name.upper()}")

    def get(self, name: str, blanks: Sequence[Any]) -> list[Any]:
        """Read an attribute of up to as many values as `blanks` has, and of their type."""
        (code, array), count = _c_array(blanks), ctypes.c_int64()
        raw.cudnnBackendGetAttribute(self.pointer, self._name(name), code, len(array), count, array)
        return list(array[: count.value])


_ATTRIBUTE_TYPES: dict[type, tuple[int, Any]] = {
    bool: (raw.CUDNN_TYPE_BOOLEAN, ctypes.c_bool),
    int: (raw.CUDNN_TYPE_INT64, ctypes.c_int64),
    float: (raw.CUDNN_TYPE_DOUBLE, ctypes.c_double),
    ctypes.c_void_p: (raw.CUDNN_TYPE_VOID_PTR, ctypes.c_void_p),
    Handle: (raw.CUDNN_TYPE_HANDLE, ctypes.c_void_p),
    Descriptor: (raw.CUDNN_TYPE_BACKEND_DESCRIPTOR, ctypes.c_void_p),
    raw.cudnnDataType_t: (raw.CUDNN_TYPE_DATA_TYPE, ctypes.c_int),
    raw.cudnnNanPropagation_t: (raw.CUDNN_TYPE_NAN_PROPOGATION, ctypes.c_int),
    raw.cudnnBackendHeurMode_t: (raw.CUDNN_TYPE_HEUR_MODE, ctypes.c_int),
    raw.cudnnPointwiseMode_t: (raw.CUDNN_TYPE_POINTWISE_MODE, ctypes.c_int),
    raw.cudnnResampleMode_t: (raw.CUDNN_TYPE_RESAMPLE_MODE, ctypes.c_int),
    raw.cudnnPaddingMode_t: (raw.CUDNN_TYPE_PADDING_MODE, ctypes.c_int),
}


def _c_array(values: Sequence[Any]) -> tuple[int, Any]:
    code, c_type = _ATTRIBUTE_TYPES[type(values[0])]
    items = [value.pointer if isinstance(value, Resource) else value for value in values]
    return code, (c_type * len(items))(*items)


class Tensor(NamedTuple):
    """What a plan knows of a tensor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType
    alignment: int = ALIGNMENT

    @staticmethod
    def of(view: View, dtype: DType) -> "Tensor":
        aligned = view.offset * dtype.itemsize % ALIGNMENT == 0
        return Tensor(view.shape, view.strides, dtype, ALIGNMENT if aligned else dtype.itemsize)

    def descriptor(self, uid: int, **flags: bool) -> Descriptor:
        return Descriptor(
            "TENSOR",
            unique_id=uid,
            data_type=DATA_TYPES[self.dtype],
            dimensions=self.shape,
            strides=self.strides,
            byte_alignment=self.alignment,
            **flags,
        )


class Executable:
    """An execution plan for the graph of `operations`, from the heuristics' nth configuration.

    Configurations of the `avoided` engines do not count.
    """

    def __init__(
        self, operations: list[Descriptor], handle: Handle, nth: int, avoided: Ints
    ) -> None:
        graph = Descriptor("OPERATIONGRAPH", handle=handle, ops=operations)
        configs: list[Descriptor] = []
        self._heuristics = []
        for mode in raw.CUDNN_HEUR_MODE_A, raw.CUDNN_HEUR_MODE_FALLBACK:
            if len(configs) <= nth:
                self._heuristics.append(Descriptor("ENGINEHEUR", operation_graph=graph, mode=mode))
                blanks = [Descriptor("ENGINECFG") for _ in range(MOST_CONFIGS)]
                found = blanks[: len(self._heuristics[-1].get("results", blanks))]
                configs += [config for config in found if _engine(config) not in avoided]
        if len(configs) <= nth:
            raise UnsupportedError("the graph API has no engine for these tensors")
        self.plan = Descriptor("EXECUTION_PLAN", handle=handle, engine_config=configs[nth])
        (self.workspace,) = self.plan.get("workspace_size", [0])
        self.lock = threading.Lock()  # a plan keeps its kernel's arguments in itself


def _engine(config: Descriptor) -> int:
    engine = Descriptor("ENGINE")
    config.get("engine", [engine])
    return int(engine.get("global_index", [0])[0])


def executable(
    build: Callable[..., list[Descriptor]],
    *key: Hashable,
    dtype: DType,
    nth: int,
    avoided: Ints = (),
) -> Executable:
    """Return the plan for the graph `build(*key)` on the current device. Building one is slow."""
    result = _cached(build, key, dtype, nth, avoided, _cuda.device().ordinal)
    if isinstance(result, UnsupportedError):
        raise copy.copy(result)  # or the cached one would gather tracebacks
    return result


@functools.lru_cache(CACHED_PLANS)
def _cached(
    build: Any, key: tuple[Hashable, ...], dtype: DType, nth: int, avoided: Ints, device: int
) -> Executable | UnsupportedError:
    try:
        with _cuda.outside_capture():
            return Executable(build(*key), thread_lease(device).handle, nth, avoided)
    except (UnsupportedError, StatusError) as error:
        if reason := _limits.of_graphs(dtype, device):
            return MachineLimitError(reason)
        if isinstance(error, UnsupportedError):
            return UnsupportedError(str(error))
        if "NOT_SUPPORTED" not in error.status_name:
            raise
        return UnsupportedError(f"the graph API has no engine for these tensors: {error}")


class GraphCall(NamedTuple):
    """One execution of a plan."""

    executable: Executable
    views: dict[int, View]  # by unique id
    dtype: DType
    scalars: dict[int, float]
    function: str = "cudnnBackendExecute"

    @property
    def workspace(self) -> int:
        return int(self.executable.workspace)

    def prepare(self, handle: Handle, addresses: Sequence[int]) -> Callable[[], int]:
        scalars = {uid: ctypes.c_float(value) for uid, value in self.scalars.items()}
        pointers = {uid: ctypes.addressof(scalar) for uid, scalar in scalars.items()}
        for uid, view in self.views.items():
            pointers[uid] = addresses[view.buffer] + view.offset * self.dtype.itemsize
        pack = Descriptor(
            "VARIANT_PACK",
            unique_ids=list(pointers),
            data_pointers=[ctypes.c_void_p(pointer) for pointer in pointers.values()],
            workspace=ctypes.c_void_p(addresses[WORKSPACE]),
        )
        plan, execute = self.executable, raw.undeclared(self.function)
        arguments = handle.pointer, plan.plan.pointer, pack.pointer

        def launch(_alive: object = (pack, scalars)) -> int:
            if _cuda.is_capturing(handle._stream):
                _captures.hold(handle._stream, plan)  # the graph will refer to its kernel
            with plan.lock:
                return execute(*arguments)  # type: ignore[no-any-return]

        return launch
