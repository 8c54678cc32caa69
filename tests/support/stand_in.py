"""A stand-in for two GPUs: host memory for device memory, and NumPy for cuDNN's kernels.

Everything else is real. The stand-in kernels read their descriptors back from the real libcudnn,
and refuse what cuDNN refuses. Their results say nothing about cuDNN's own.
"""

import ctypes
import functools
import gc
import itertools
import threading
from ctypes import c_double, c_float, c_void_p

import numpy as np
import stand_in_graph
import stand_in_norm
from cuda.bindings import driver as bindings

from conformance.targets import numpy as kernels
from cudnn_ctypes import (
    ActivationDescriptor,
    ConvolutionDescriptor,
    FilterDescriptor,
    PoolingDescriptor,
    TensorDescriptor,
    raw,
)
from cudnn_ctypes._bindings.prototypes import CHECKED
from cudnn_ctypes._device import captures, cuda, memory
from cudnn_ctypes._execution import bind, compiler, dispatch, routes
from cudnn_ctypes._graph import calls, engines
from cudnn_ctypes._graph.variant_pack import VariantPack
from cudnn_ctypes._legacy import leases
from cudnn_ctypes._operations.convolution import choice
from cudnn_ctypes._operations.softmax.calls import ALGORITHMS

SUCCESS = (0,)


class Driver:
    """The driver's functions that the wrapper uses. `log` records launches and their ordering."""

    def __init__(self):
        self.allocations, self.log, self.prices = {}, [], {}
        self.capturing, self.graph_destructors = None, []  # a test sets the stream
        self.attributes = {"MAJOR": 9, "MINOR": 0, "SUPPORTED": 1}
        self.marks = {}  # where each event was recorded, as a place in the log
        self.repairs = []  # by their handles, from 1
        self.run_repair = lambda repair, blocks, arguments: None  # the NumPy kernels need none
        self._thread, self._recorded, self._numbers = threading.local(), {}, itertools.count(1)

    def __getattr__(self, name):
        value = getattr(bindings, name)
        assert isinstance(value, type), f"the stand-in has no {name}"
        return value

    def cuDeviceGetCount(self):
        return 0, 2

    def cuDeviceGet(self, ordinal):
        return 0, ordinal

    def cuDeviceGetAttribute(self, attribute, ordinal):
        return 0, self.attributes[attribute.name.rpartition("_")[2]]

    def cuDevicePrimaryCtxRetain(self, ordinal):
        return 0, ordinal + 1

    def cuCtxGetCurrent(self):
        return 0, getattr(self._thread, "context", 0)

    def cuCtxSetCurrent(self, context):
        self._thread.context = context
        return SUCCESS

    def cuCtxGetDevice(self):
        return 0, self._thread.context - 1

    def cuCtxSynchronize(self):
        self.log.append(("synchronize", "device"))
        return SUCCESS

    def cuThreadExchangeStreamCaptureMode(self, mode):
        return 0, mode

    def cuStreamIsCapturing(self, stream):
        return 0, int(stream) == self.capturing

    def cuStreamSynchronize(self, stream):
        self.log.append(("synchronize", stream))
        return SUCCESS

    def cuEventCreate(self, flags):
        return 0, next(self._numbers)

    def cuEventRecord(self, event, stream):
        self._recorded[event], self.marks[event] = stream, len(self.log)
        return SUCCESS

    def cuStreamWaitEvent(self, stream, event, flags):
        self.log.append(("order", self._recorded[event], stream))
        return SUCCESS

    def cuEventDestroy(self, event):
        del self._recorded[event]
        return SUCCESS

    def cuStreamCreate(self, flags):
        return 0, 1000 + next(self._numbers)

    def cuModuleLoadData(self, repair):
        self.repairs.append(repair)
        return 0, len(self.repairs)

    def cuModuleGetFunction(self, module, name):
        return 0, module

    def cuMemsetD8Async(self, address, value, size, stream):
        ctypes.memset(address, value, size)
        return SUCCESS

    def cuMemAlloc(self, size):
        return self.cuMemAllocFromPoolAsync(size, self.cuCtxGetDevice()[1], None)

    def cuMemFree(self, address):
        return self.cuMemFreeAsync(address, "at once")

    def cuMemPoolCreate(self, properties):
        assert self.attributes["SUPPORTED"]
        return 0, properties.location.id

    def cuMemPoolSetAttribute(self, *_):
        return SUCCESS

    def cuMemAllocFromPoolAsync(self, size, pool, stream):
        block = np.full(size + 256, 0xFF, np.uint8)  # NaN, until it is written
        address = -(-block.ctypes.data // 256) * 256
        self.allocations[address] = block, size, pool
        return 0, address

    def cuMemFreeAsync(self, address, stream):
        self.log.append(("free", stream))
        self.allocations.pop(address, None)
        return SUCCESS

    def cuMemcpyAsync(self, destination, source, size, stream):
        ctypes.memmove(destination, source, size)
        return SUCCESS

    def cuPointerGetAttribute(self, attribute, pointer):
        return 0, self.device_of(pointer, pointer + 1)

    def device_of(self, low, high):
        """The device of the one allocation that holds a range of addresses."""
        found = list(self.allocations.items())
        return next(pool for at, (_, size, pool) in found if at <= low and high <= at + size)


class Symbols:
    """The driver's functions that the wrapper calls through ctypes."""

    def __init__(self, driver, errors):
        self.driver, self.errors = driver, errors
        words = c_void_p, *[ctypes.c_uint] * 7, c_void_p, c_void_p, c_void_p
        self._callback = ctypes.CFUNCTYPE(ctypes.c_int, *words)(self._launch)
        self.cuLaunchKernel = ctypes.cast(self._callback, ctypes.CFUNCTYPE(ctypes.c_int))
        self.cuLaunchKernel.argtypes = None

    def _launch(self, kernel, blocks, *rest):
        *_, stream, arguments, _ = rest
        self.driver.log.append(("repair", stream or 0))
        try:
            self.driver.run_repair(self.driver.repairs[kernel - 1], blocks, c_void_p(arguments))
        except Exception as error:  # ctypes would only print it
            self.errors.append(error)
        return 0

    def cuCtxGetCurrent(self, context):
        context._obj.value = self.driver.cuCtxGetCurrent()[1]
        return 0

    def cuEventElapsedTime(self, result, start, end):
        """The cost, by `prices`, of the launches between two events."""
        launches = self.driver.log[self.driver.marks[start.value] : self.driver.marks[end.value]]
        result._obj.value = sum(self.driver.prices.get(entry[0], 0) for entry in launches)
        return 0

    def cuStreamGetCaptureInfo_v2(self, stream, status, number, *_):
        assert stream.value == self.driver.capturing
        number._obj.value = stream.value
        return 0

    def cuUserObjectCreate(self, token, pointer, destructor, *_):
        self.driver.graph_destructors.append(functools.partial(destructor, pointer))
        return 0

    def cuGraphRetainUserObject(self, *_):
        return 0


def borrowed(kind, pointer):
    """The wrapper's own reader for a descriptor that C was given."""
    descriptor = kind.__new__(kind)
    descriptor._pointer = c_void_p(pointer)
    descriptor._finalizer = type("Alive", (), {"alive": True})
    return descriptor


class RefusedError(Exception):
    pass


def refuse_unless(condition):
    if not condition:
        raise RefusedError


class Kernels(stand_in_norm.BatchNormKernels):
    """cuDNN's handle and compute functions."""

    def __init__(self, driver):
        self.driver, self.streams, self.devices, self.errors = driver, {}, {}, []
        self._numbers = itertools.count(1)

    def entry_point(self, name):
        def guarded(*arguments):
            try:
                with np.errstate(all="ignore"):
                    getattr(self, name)(*arguments)
            except RefusedError:
                return 3000
            except Exception as error:  # ctypes would only print it
                self.errors.append(error)
                return 5000
            return 0

        callback = ctypes.CFUNCTYPE(ctypes.c_int, *CHECKED[name])(guarded)
        function = ctypes.cast(callback, ctypes.CFUNCTYPE(ctypes.c_int))
        function.argtypes = None
        return function

    def cudnnCreate(self, handle):
        handle[0] = number = next(self._numbers)
        self.streams[number], self.devices[number] = 0, self.driver.cuCtxGetDevice()[1]

    def cudnnDestroy(self, handle):
        self.streams.pop(handle, None)

    def cudnnSetStream(self, handle, stream):
        self.streams[handle] = stream or 0

    def array(self, descriptor, pointer):
        return memory.unreadable_array(pointer, *borrowed(TensorDescriptor, descriptor)._read())

    def _unpack(self, name, handle, arguments):
        alpha, *tensors, beta, out_descriptor, out_pointer = arguments
        arrays = []
        pairs = [*zip(tensors[::2], tensors[1::2], strict=True), (out_descriptor, out_pointer)]
        for descriptor, pointer in pairs:
            view, dtype = borrowed(TensorDescriptor, descriptor)._read()
            low, high = (pointer + bound * dtype.itemsize for bound in view.bounds)
            device = self.driver.device_of(low, high)
            assert device == self.devices[handle] == self.driver.cuCtxGetDevice()[1]
            refuse_unless(view.ascending or name == "copy")
            refuse_unless(len(view.shape) <= 5 or view.is_packed() or name == "copy")
            arrays.append(memory.unreadable_array(pointer, view, dtype))
        self.driver.log.append((name, self.streams[handle]))
        scalar = c_double if dtype == np.float64 else c_float
        blend = {"alpha": scalar.from_address(alpha).value, "beta": scalar.from_address(beta).value}
        return arrays[:-1], {**blend, "out": arrays[-1]}

    def cudnnTransformTensor(self, handle, *arguments):
        (x,), blend = self._unpack("copy", handle, arguments)
        kernels.activation(x, "identity", **blend)

    def cudnnActivationForward(self, handle, descriptor, *arguments):
        (x,), blend = self._unpack("activation", handle, arguments)
        kernels.activation(x, **borrowed(ActivationDescriptor, descriptor)._settings(), **blend)

    def cudnnActivationBackward(self, handle, descriptor, *arguments):
        (y, dy, x), blend = self._unpack("activation", handle, arguments)
        refuse_unless(y.strides == dy.strides == x.strides == blend["out"].strides)
        settings = borrowed(ActivationDescriptor, descriptor)._settings()
        kernels.activation_backward(dy, x, y, **settings, **blend)

    def _pooling(self, descriptor, x):
        refuse_unless(x.ndim in (4, 5) and max(x.shape[:2]) <= 65535)
        settings = borrowed(PoolingDescriptor, descriptor)._settings()
        del settings["deterministic"]
        return settings

    def cudnnPoolingForward(self, handle, descriptor, *arguments):
        (x,), blend = self._unpack("pooling", handle, arguments)
        kernels.pool(x, **self._pooling(descriptor, x), **blend)

    def cudnnPoolingBackward(self, handle, descriptor, *arguments):
        (y, dy, x), blend = self._unpack("pooling", handle, arguments)
        refuse_unless(y.strides == dy.strides and x.strides == blend["out"].strides)
        settings = self._pooling(descriptor, x)
        del settings["nan"]
        kernels.pool_backward(dy, x, y, **settings, **blend)

    def _workspace_size(self, handle, *arguments):
        """The first two algorithms apply, and the second needs a workspace."""
        *_, algorithm, size = arguments
        refuse_unless(algorithm < 2)
        size[0] = 64 * algorithm

    cudnnGetConvolutionForwardWorkspaceSize = _workspace_size
    cudnnGetConvolutionBackwardDataWorkspaceSize = _workspace_size
    cudnnGetConvolutionBackwardFilterWorkspaceSize = _workspace_size

    def _convolution(self, names, handle, alpha, *arguments, **fused):
        *inputs, settings, algorithm, workspace, size, beta, out_descriptor, out = arguments
        refuse_unless(size >= 64 * algorithm)
        ctypes.memset(workspace, 0, size)
        pairs, ports = (inputs[:2], inputs[2:], (out_descriptor, out)), {}
        for name, (descriptor, pointer) in zip(names.split(), pairs, strict=True):
            kind = FilterDescriptor if "w" in name else TensorDescriptor
            view, dtype = borrowed(kind, descriptor)._read()
            ports[name] = memory.unreadable_array(pointer, view, dtype)
        self.driver.log.append(("convolution", self.streams[handle]))
        scalar = c_double if dtype == np.float64 else c_float
        blend = {"alpha": scalar.from_address(alpha).value, "beta": scalar.from_address(beta).value}
        geometry = borrowed(ConvolutionDescriptor, settings)._read()
        stand_in_graph.convolve(ports, *geometry[:4], **blend, **fused)

    cudnnConvolutionForward = functools.partialmethod(_convolution, "x w y")
    cudnnConvolutionBackwardData = functools.partialmethod(_convolution, "w dy dx")
    cudnnConvolutionBackwardFilter = functools.partialmethod(_convolution, "x dy dw")

    def cudnnConvolutionBiasActivationForward(self, *arguments):
        *plain, _, _, bias_descriptor, bias, activation, y_descriptor, y = arguments
        bias = self.array(bias_descriptor, bias)
        mode = ctypes.c_int()
        raw.cudnnGetActivationDescriptor(activation, mode, ctypes.c_int(), c_double())
        relu = "relu" if mode.value == raw.CUDNN_ACTIVATION_RELU else None
        self._convolution("x w y", *plain, y_descriptor, y, bias=bias, activation=relu)

    def cudnnBackendExecute(self, handle, plan, pack):
        self.driver.log.append(("graph", self.streams[handle]))
        stand_in_graph.execute(self.driver, plan, pack)

    def _softmax(self, function, handle, algorithm, mode, *arguments):
        inputs, blend = self._unpack("softmax", handle, arguments)
        refuse_unless(len({array.strides for array in (*inputs, blend["out"])}) == 1)
        axis = 1 if mode == raw.CUDNN_SOFTMAX_MODE_CHANNEL else tuple(range(1, inputs[0].ndim))
        (name,) = (name for name, code in ALGORITHMS.items() if code == algorithm)
        getattr(kernels, function)(*reversed(inputs), axis, algorithm=name, **blend)

    cudnnSoftmaxForward = functools.partialmethod(_softmax, "softmax")
    cudnnSoftmaxBackward = functools.partialmethod(_softmax, "softmax_backward")


def forget_plans():
    """Make the array functions plan anew, after a change of their limits."""
    dispatch._thread.clear()
    routes._first_plan.cache_clear()
    bind._chosen.cache_clear()


def forget_devices():
    """Drop all that the wrapper has cached about GPUs."""
    forget_plans()
    for cache in (
        leases._leases.lease,
        memory._pool,
        cuda.has_memory_pools,
        compiler.kernel,
        calls._outcome,
        choice._all_fit,
        calls._recent_graph,
        raw._declared,
        raw.undeclared,
    ):
        cache.cache_clear()
    leases._small_workspaces.clear()
    gc.collect()  # while the driver that made them is still in place
    leases._idle.clear()
    leases._all.clear()
    leases._private_streams.clear()
    captures._held.clear()
    memory._free_unused()
    memory._spares.clear()


def install(monkeypatch):
    driver = Driver()
    fake, find = Kernels(driver), raw._find
    forget_devices()
    monkeypatch.setattr(cuda, "_devices", {})
    monkeypatch.setattr(memory, "LARGEST_SPARE", 0)  # so that each block is exact, and poisoned
    monkeypatch.setattr(cuda, "symbol", functools.partial(getattr, Symbols(driver, fake.errors)))
    monkeypatch.setattr(compiler, "compiled", lambda source, capability: source)
    monkeypatch.setattr(VariantPack, "renew", stand_in_graph.remembering_renew)
    monkeypatch.setattr(engines, "Graph", stand_in_graph.Graph)
    monkeypatch.setattr(cuda, "_started_driver", functools.cache(lambda: driver))
    monkeypatch.setattr(
        raw, "_find", lambda n: fake.entry_point(n) if hasattr(fake, n) else find(n)
    )
    return fake
