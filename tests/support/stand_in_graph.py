"""The stand-in's graph engine: it interprets real backend descriptors in NumPy.

It knows the general pointwise nodes, and not cuDNN's own activation nodes, whose arithmetic only
a GPU can show.
"""

import threading
import types
import weakref
from ctypes import c_void_p

import numpy as np

from conformance.targets import numpy as kernels
from cudnn_ctypes import UnsupportedError, raw
from cudnn_ctypes._arguments import DATA_TYPES, key_of
from cudnn_ctypes._device.memory import unreadable_array
from cudnn_ctypes._device.views import View
from cudnn_ctypes._graph.backend import Descriptor, realised
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._operations.pooling.calls import GRAPH_MODES

_NODES = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": np.divide,
    "POW": np.power,
    "ABS": np.abs,
    "EXP": np.exp,
    "TANH_FWD": np.tanh,
    "RECIPROCAL": np.reciprocal,
    "CMP_GT": np.greater,
    "CMP_LT": np.less,
    "BINARY_SELECT": lambda a, b, mask: np.where(mask, a, b),
    "RELU_FWD": lambda x, relu_lower_clip=0, relu_upper_clip=np.inf: np.clip(
        x, relu_lower_clip, relu_upper_clip
    ),
}
plans, packs = weakref.WeakValueDictionary(), weakref.WeakValueDictionary()


def remembering_init(self, kind, _init=Descriptor.__init__, **attributes):
    """cuDNN does not give a variant pack's attributes back."""
    _init(self, kind, **attributes)
    packs[self.pointer.value] = self


class Graph:
    def __init__(self, operations, handle):
        self.operations = realised(operations)

    def offered(self, heuristic):
        pointwise = [item for item in self.operations if "pw_descriptor" in item._attributes]
        if any(_node_name(operation) not in _NODES for operation in pointwise):
            raise UnsupportedError("the stand-in has no such node")
        return [Engine(number) for number in (0, 1)]

    def plan(self, engine, handle):
        return Plan(self.operations)


class Plan:
    built = 0

    def __init__(self, operations):
        self.operations, self.workspace, self.lock = operations, 0, threading.Lock()
        self.descriptor = types.SimpleNamespace(pointer=c_void_p(id(self)))
        plans[id(self)] = self
        Plan.built += 1


def _node_name(operation):
    mode = operation._attributes["pw_descriptor"]._attributes["mode"]
    return mode.name.removeprefix("CUDNN_POINTWISE_")


def execute(driver, plan, pack):
    """Run a plan on the addresses in a variant pack."""
    uids, pointers = (packs[pack]._attributes[name] for name in ("unique_ids", "data_pointers"))
    pointers = [pointer.value for pointer in pointers]
    addresses, virtual = dict(zip(uids, pointers, strict=True)), {}

    def array(tensor):
        about = tensor._attributes
        if about.get("is_virtual"):
            return virtual.setdefault(about["unique_id"], np.empty(about["dimensions"], "f"))
        view, address = View(about["dimensions"], about["strides"]), addresses[about["unique_id"]]
        dtype = key_of(about["data_type"], DATA_TYPES)
        assert address % about["byte_alignment"] == 0
        if not about.get("is_by_value"):
            driver.device_of(address, address + view.span * dtype.itemsize)
        return unreadable_array(address, view, dtype)

    for operation in plans[plan].operations:
        given = operation._attributes
        ports = {k: array(v) for k, v in given.items() if getattr(v, "_kind", "") == "TENSOR"}
        if "pw_descriptor" in given:
            out, settings = ports.pop("ydesc"), given["pw_descriptor"]._attributes
            clips = {name: value for name, value in settings.items() if "clip" in name}
            out[...] = _NODES[_node_name(operation)](
                *(p.astype("f") for p in ports.values()), **clips
            )
        else:
            _resample(given, **ports)


def _resample(given, xdesc, ydesc, dydesc=None, dxdesc=None):
    about = given["desc"]._attributes
    window, mode = about["window_dims"], key_of(about["mode"], GRAPH_MODES)
    options = {"stride": about["strides"], "padding": about["pre_paddings"]}
    options |= {"alpha": given["alpha"], "beta": given["beta"]}
    if dxdesc is None:
        nan = "propagate" if about["nan_propagation"] == raw.CUDNN_PROPAGATE_NAN else "ignore"
        kernels.pool(xdesc, mode, window, nan=nan, out=ydesc, **options)
    else:
        kernels.pool_backward(dydesc, xdesc, ydesc, mode, window, out=dxdesc, **options)
