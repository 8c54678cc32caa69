"""The stand-in's normalization: the legacy batch-norm calls, and the graph's two nodes."""

import ctypes
import math

import numpy as np

from conformance.targets import numpy as kernels
from cudnn_ctypes import raw
from cudnn_ctypes._arguments import key_of, scalar_type
from cudnn_ctypes._operations.norm.calls import BY_CHANNEL, MODES

WORKSPACE, RESERVE = 100, 24  # bytes


class BatchNormKernels:
    """Part of the stand-in's `Kernels`. They die on misaligned tensors only if `is_strict`."""

    is_strict = False

    def _arrays(self, descriptor, *pointers):
        assert not (self.is_strict and any(pointer % 16 for pointer in filter(None, pointers)))
        return [pointer and self.array(descriptor, pointer) for pointer in pointers]

    def _channels(self, descriptor, *pointers):
        arrays = self._arrays(descriptor, *pointers)
        return [None if array is None else array.reshape(-1, copy=False) for array in arrays]

    def _begin(self, handle, mode, x, scalars, scratch=()):
        """Check what every call has, and return its blending factors."""
        assert mode != raw.CUDNN_BATCHNORM_PER_ACTIVATION or math.prod(x.shape[2:]) == 1
        self.driver.log.append(("batch norm", self.streams[handle]))
        if scratch:
            workspace, size, reserve, reserved = scratch
            assert (size, reserved) == (WORKSPACE, RESERVE)
            assert reserve >= workspace + size
            self.driver.device_of(workspace, reserve + reserved)
            ctypes.memset(workspace, 0, size)
        return [scalar_type(x.dtype).from_address(pointer).value for pointer in scalars]

    def cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(self, *arguments):
        arguments[-1][0] = WORKSPACE

    def cudnnGetBatchNormalizationBackwardExWorkspaceSize(self, *arguments):
        arguments[-1][0] = WORKSPACE

    def cudnnGetBatchNormalizationTrainingExReserveSpaceSize(self, *arguments):
        arguments[-1][0] = RESERVE

    def cudnnBatchNormalizationForwardInference(self, handle, mode, alpha, beta, *rest):
        (x,), (y,) = self._arrays(*rest[:2]), self._arrays(*rest[2:4])
        scale, bias, mean, variance = self._channels(*rest[4:9])
        assert self._begin(handle, mode, x, [alpha, beta]) == [1, 0]
        running = {"running_mean": mean, "running_var": variance}
        kernels.norm(x, "batch", scale, bias, epsilon=rest[9], **running, out=y)

    def cudnnBatchNormalizationForwardTrainingEx(self, handle, mode, _, alpha, beta, *rest):
        (x,), (y,) = self._arrays(*rest[:2]), self._arrays(*rest[4:6])
        channels, scale, bias, momentum, mean, variance, epsilon, *saved, _ = rest[6:-4]
        scale, bias, mean, variance, *saved = self._channels(
            channels, scale, bias, mean, variance, *saved
        )
        assert self._begin(handle, mode, x, [alpha, beta], rest[-4:]) == [1, 0]
        running = {"running_mean": mean, "running_var": variance, "momentum": momentum}
        kernels.norm(
            x, "batch", scale, bias, epsilon=epsilon, training=True, **running, out=(y, *saved)
        )

    def cudnnBatchNormalizationBackwardEx(self, handle, mode, _, *rest):
        (x,), (dy,), (dx,) = (self._arrays(*rest[at : at + 2]) for at in (4, 8, 12))
        channels, scale, _, dscale, dbias, _, *saved, _ = rest[14:-4]
        scale, dscale, dbias, *saved = self._channels(channels, scale, dscale, dbias, *saved)
        *plain, beta = self._begin(handle, mode, x, rest[:4], rest[-4:])
        assert plain == [1, 0, 1]
        sums = np.empty_like(dscale), np.empty_like(dbias)
        kernels.norm_backward(dy, x, "batch", scale, *saved, out=(dx, *sums))
        for total, share in zip((dscale, dbias), sums, strict=True):
            total[...] = share + beta * total if beta else share


def run_node(given, ports):
    """`ports` has an array for each of the node's tensors."""
    mode, x = key_of(given["mode"], MODES), ports["xdesc"]
    scale, saved = ports["scale_desc"], [ports.get(f"{n}_desc") for n in ("mean", "inv_variance")]
    assert all(array.ndim == x.ndim >= 4 for array in ports.values())
    if mode not in BY_CHANNEL:
        first = next((axis for axis, n in enumerate(scale.shape) if n > 1), x.ndim - 1)
        scale = scale.reshape(scale.shape[first:])
    if "dydesc" in ports:
        out = tuple(
            ports[port] for port in ("dxdesc", "dscale_desc", "dbias_desc") if port in ports
        )
        kernels.norm_backward(ports["dydesc"], x, mode, scale, *saved, out=out)
        return
    training, y = given["phase"] == raw.CUDNN_NORM_FWD_TRAINING, ports["ydesc"]
    assert training == (saved[1] is not None) or mode == "batch"
    if mode == "batch" and not training:
        y[...] = (x.astype(np.float32) - saved[0]) * saved[1] * scale + ports["bias_desc"]
        return
    keywords = {"epsilon": ports["epsilon_desc"].item(), "training": training}
    if "exp_avg_factor_desc" in ports:
        keywords["momentum"] = ports["exp_avg_factor_desc"].item()
        for name in "running_mean", "running_var":
            ports[f"output_{name}_desc"][...] = ports[f"input_{name}_desc"]
            keywords[name] = ports[f"output_{name}_desc"].reshape(-1, copy=False)
    out = (y, *(array for array in saved if array is not None))
    kernels.norm(x, mode, scale, ports.get("bias_desc"), **keywords, out=out)
