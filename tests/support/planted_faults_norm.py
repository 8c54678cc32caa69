"""Faults of normalization kernels."""

import numpy as np
from planted_faults import HALVES, planted, through

from conformance.targets.storage import load

CENTRED = "{batch,instance,layer}"
ALL = "{batch,instance,layer,rms}"


def axes_of(call):
    """Those that the statistics cover."""
    if call.mode in ("layer", "rms"):
        return tuple(range(call.x.ndim - call.scale.ndim, call.x.ndim))
    return (0,) * (call.mode == "batch") + tuple(range(2, call.x.ndim))


def average(call, values):
    return values.mean(axes_of(call), keepdims=True)


def count(call):
    return call.x.size // average(call, load(call.x)).size


def wide(call, parameter):
    """A scale or a bias that broadcasts against x."""
    ending = (1,) * (call.x.ndim - 2) if call.mode in ("batch", "instance") else ()
    return load(parameter).reshape(*parameter.shape, *ending)


def moments(call):
    x = load(call.x)
    mean = average(call, x) * (call.mode != "rms")
    return mean, average(call, np.square(x - mean))


def finish(call, mean, variance, inverse_std=None):
    """Run soundly, and then write the y and the statistics that follow from these moments."""
    call.run()
    if not call.training and call.mode == "batch":
        return
    inverse_std = 1 / np.sqrt(variance + call.epsilon) if inverse_std is None else inverse_std
    y = (load(call.x) - mean) * inverse_std * wide(call, call.scale)
    y += 0 if call.bias is None else wide(call, call.bias)
    results = [y, inverse_std] if call.mode == "rms" else [y, mean, inverse_std]
    for out, result in zip(call.out if call.training else [call.out], results, strict=False):
        out[...] = result.reshape(out.shape)


@planted(
    f"norm/{CENTRED}/forward/{{float16,float32}}/*large_mean*",
    "norm/batch/forward/{bfloat16,float64}/*large_mean*",
    "norm/layer/forward/*/9x768/*",
)
def variance_from_raw_moments(call):
    mean, _ = moments(call)
    finish(call, mean, np.maximum(average(call, np.square(load(call.x))) - mean * mean, 0))


@planted(f"norm/{ALL}/forward/{{float16,bfloat16,float32}}/*", "norm/layer/forward/*/9x768*")
def unbiased_variance(call):
    mean, variance = moments(call)
    finish(call, mean, variance * count(call) / max(1, count(call) - 1))


@planted(f"norm/{ALL}/forward/*data=small*")
def epsilon_outside_the_root(call):
    mean, variance = moments(call)
    finish(call, mean, variance, 1 / (np.sqrt(variance) + call.epsilon))


@planted(f"norm/{ALL}/forward/*epsilon=*")
def epsilon_is_fixed(call):
    call.run(epsilon=1e-5)


@planted(f"norm/{CENTRED}/forward/*data=constant*", "norm/batch/forward/*/1x8/*")
def zero_variance_gives_zero(call):
    mean, variance = moments(call)
    finish(call, mean, variance, np.where(variance, 1 / np.sqrt(variance + call.epsilon), 0))


@planted(f"norm/{ALL}/forward/*", "norm/{layer,rms}/forward/*/3x20011*", "norm/*/8x64x28x28*")
def last_element_is_lost(call):
    if hasattr(call, "dy"):
        return call.run()
    x, (mean, _) = load(call.x), moments(call)
    squares = np.square(x - mean)
    squares[tuple(-1 if axis in axes_of(call) else slice(None) for axis in range(x.ndim))] = 0
    return finish(call, mean, average(call, squares))


@planted(f"norm/{ALL}/forward/{HALVES}/*")
def squares_in_16_bits(call):
    mean, _ = moments(call)
    finish(call, mean, average(call, through(call.x.dtype, np.square(load(call.x) - mean))))


@planted("norm/rms/forward/*")
def rms_subtracts_the_mean(call):
    x = load(call.x)
    call.run(x=x - average(call, x))


@planted(f"norm/{ALL}/forward/*data=nan*")
def nan_variance_becomes_zero(call):
    mean, variance = moments(call)
    finish(call, mean, np.fmax(variance, 0))


@planted(f"norm/{ALL}/forward/*")
def saves_the_inverse_variance(call):
    call.run()
    if call.training:
        call.out[-1][...] **= 2


@planted(f"norm/{CENTRED}/forward/*", kind="unwritten")
def last_mean_is_not_saved(call):
    kept = call.out[1].flat[-1:].copy()
    call.run()
    call.out[1].flat[-1:] = kept


@planted("norm/batch/forward/{float16,bfloat16,float32,float64}/*running*")
def running_variance_is_biased(call):
    old = call.running_var.copy()
    call.run()
    call.running_var[...] = old + call.momentum * (moments(call)[1].ravel() - old)


@planted("norm/batch/forward/*running*")
def momentum_weighs_the_old_statistics(call):
    call.run(momentum=1 - call.momentum)


@planted("norm/batch/forward/*inference*")
def inference_measures_the_batch(call):
    call.run(running_mean=None, running_var=None)


@planted("norm/batch/forward/*inference*", kind="changed-input")
def inference_updates_the_running_mean(call):
    call.run()
    call.running_mean[...] *= 0.9


@planted(f"norm/{ALL}/forward/*misaligned=scale*")
def scale_is_read_from_an_aligned_address(call):
    call.run(scale=np.roll(call.scale, call.scale.ctypes.data % 16 // call.scale.itemsize))


@planted(f"norm/{ALL}/backward/{{float16,bfloat16,float32}}/*")
def gradient_takes_the_variance_for_constant(call):
    call.run()
    g = load(call.dy) * wide(call, call.scale)
    level = average(call, g)
    call.out[0][...] = (g - level * (call.mode != "rms")) * call.inverse_std.reshape(level.shape)


@planted(f"norm/{CENTRED}/backward/{HALVES}/*large_mean*")
def gradient_rounds_the_mean(call):
    call.run(mean=through(call.x.dtype, call.mean))


@planted(f"norm/{ALL}/backward/*")
def dscale_has_the_scale_in_it(call):
    call.run()
    call.out[1][...] *= call.scale


@planted(f"norm/{CENTRED}/backward/*", "norm/layer/backward/*/1031x24/*")
def dbias_loses_the_last_row(call):
    call.run()
    dy = load(call.dy)
    dy[-1] = 0
    call.run(dy=dy, out=(np.empty_like(dy), np.empty_like(call.out[1]), call.out[2]))
