"""The stand-in's graph engine: it interprets real backend descriptors in NumPy.

It knows the general pointwise nodes, and not cuDNN's own activation nodes, whose arithmetic only
a GPU can show.
"""

import functools
import threading
import types
import weakref
from collections.abc import Callable, Mapping
from ctypes import c_void_p
from typing import NamedTuple

import numpy as np
import stand_in_norm

from conformance.targets import numpy as kernels
from conformance.targets.storage import load
from cudnn_ctypes import UnsupportedError, raw
from cudnn_ctypes._arguments import DATA_TYPES, key_of
from cudnn_ctypes._device.memory import unreadable_array
from cudnn_ctypes._device.views import View
from cudnn_ctypes._graph import calls
from cudnn_ctypes._graph.backend import Float32, realised
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._graph.variant_pack import VariantPack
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


def remembering_renew(pack, _renew=VariantPack.renew):
    """cuDNN does not give a variant pack's attributes back."""
    _renew(pack)
    packs[pack.pointer.value] = pack
    pack.given = dict(zip(pack.uids, pack.addresses, strict=True)), pack.workspace.value


class PretendEngine(NamedTuple):
    """A convolution engine. `act` gets the sound kernel, its arrays by port, and the workspace."""

    engine: Engine
    lists: tuple[str, ...] = ("A",)  # the heuristics that offer it
    act: Callable = lambda sound, ports, workspace: sound()
    workspace: int = 0
    knobs: Mapping[str, range] = {}


SOUND_ENGINES = [PretendEngine(Engine(0)), PretendEngine(Engine(1), ("FALLBACK",), workspace=100)]
convolution_engines = SOUND_ENGINES  # a test may patch this


def use(monkeypatch, engines):
    """From now on, convolutions have these engines."""
    monkeypatch.setitem(globals(), "convolution_engines", list(engines))
    calls._outcome.cache_clear()
    calls._recent_graph.cache_clear()


class Graph:
    def __init__(self, operations, handle):
        self.operations = realised(operations)
        is_convolution = "conv_desc" in self.operations[0]._attributes
        self.engines = convolution_engines if is_convolution else SOUND_ENGINES[:1]
        self.engines = self.engines + [PretendEngine(Engine(1))] * (not is_convolution)

    def offered(self, heuristic):
        pointwise = [item for item in self.operations if "pw_descriptor" in item._attributes]
        if any(_node_name(operation) not in _NODES for operation in pointwise):
            raise UnsupportedError("the stand-in has no such node")
        return [item.engine for item in self.engines if heuristic in item.lists]

    def by_index(self):
        return dict.fromkeys(item.engine._replace(knobs=()) for item in self.engines)

    def knob_ranges(self, engine):
        return next(item.knobs for item in self.engines if item.engine.number == engine.number)

    def plan(self, engine, handle):
        same = [item for item in self.engines if item.engine.number == engine.number]
        matching = [item for item in same if item.engine.knobs == engine.knobs]
        if not (found := matching or [item for item in same if item.knobs]):
            raw.check("cudnnBackendFinalize", raw.CUDNN_STATUS_NOT_SUPPORTED)
        return Plan(self.operations, found[0])


class Plan:
    built = 0

    def __init__(self, operations, pretend):
        self.operations, self.pretend = operations, pretend
        self.workspace, self.lock = pretend.workspace, threading.Lock()
        self.descriptor = types.SimpleNamespace(pointer=c_void_p(id(self)))
        plans[id(self)] = self
        Plan.built += 1


def _node_name(operation):
    mode = operation._attributes["pw_descriptor"]._attributes["mode"]
    return mode.name.removeprefix("CUDNN_POINTWISE_")


def execute(driver, plan, pack):
    """Run a plan on the addresses in a variant pack."""
    (addresses, workspace), virtual = packs[pack].given, {}

    def array(tensor):
        about = tensor._attributes
        dtype = key_of(about["data_type"], DATA_TYPES)
        if about.get("is_virtual"):
            return virtual.setdefault(about["unique_id"], np.empty(about["dimensions"], dtype))
        view, address = View(about["dimensions"], about["strides"]), addresses[about["unique_id"]]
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
            operands = [load(port) for port in ports.values()]
            operands[-1] = operands[-1] * given.get("alpha2", 1)
            out[...] = _NODES[_node_name(operation)](*operands, **clips)
        elif "conv_desc" in given:
            about, pretend = given["conv_desc"]._attributes, plans[plan].pretend
            names = "filter_strides", "pre_paddings", "post_paddings", "dilations"
            blend = {name: given[name] for name in ("alpha", "beta")}
            is_double = next(iter(ports.values())).dtype == np.float64
            assert {type(value) for value in blend.values()} == {float if is_double else Float32}
            sound = functools.partial(convolve, ports, *(about[name] for name in names), **blend)
            driver.log.append((f"engine {pretend.engine.number}", None))
            pretend.act(sound, ports, workspace)
        elif "scale_desc" in given:
            stand_in_norm.run_node(given, ports)
        else:
            _resample(given, **ports)


def convolve(ports, stride, before, after, dilation, **more):
    """The direction follows from which of x, w and y are gradients."""
    x, w = (ports.get(name, ports.get(f"d{name}")) for name in "xw")
    more |= {"stride": stride, "dilation": dilation, "groups": x.shape[1] // w.shape[1]}
    more["padding"] = list(zip(before, after, strict=True))
    if "y" in ports:
        kernels.convolution(x, w, out=ports["y"], **more)
    elif "dx" in ports:
        kernels.convolution_backward_data(ports["dy"], w, x.shape, out=x, **more)
    else:
        kernels.convolution_backward_filter(ports["dy"], x, w.shape, out=w, **more)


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
