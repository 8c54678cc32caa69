"""Faults in how any operation loads, blends and stores."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import as_strided
from planted_faults import BOTH, FLOATS, HALVES, flushed, load, planted, through

KERNELS = "{activation/tanh,pool/max,pool/average_exclude_padding,softmax/accurate,softmax/log}"
EVERY = f"{KERNELS}/{BOTH}"


def last(array):
    return (-1,) * array.ndim


def past_the_end(array, distance):
    """The element that lies `distance` after the last one in memory."""
    final = array[(slice(-1, None),) * array.ndim]
    return as_strided(final, (distance + 1,), (array.itemsize,))[-1:]


@planted(f"{{activation/tanh,pool/average*,softmax/accurate,softmax/log}}/{BOTH}/{HALVES}/*")
def truncation_for_rounding(call):
    result = call.result()
    spacing = call.format.ulp(result.astype(float))
    return np.trunc(result / spacing) * spacing


@planted(f"{EVERY}/{HALVES}/*beta*")
def rounding_before_the_blend_as_well(call):
    return through(call.out.dtype, call.alpha * call.result()) / (call.alpha or 1)


@planted(f"{EVERY}/float64/*")
def float64_computed_in_float32(call):
    return through(np.float32, call.result())


@planted(f"{EVERY}/float32/*")
def float32_results_with_17_bits(call):
    return (call.result().view(np.uint32) + 64 & ~np.uint32(127)).view(np.float32)


@planted(f"{{activation/relu,activation/tanh,pool/max,pool/average*}}/forward/{FLOATS}/*")
def subnormal_inputs_flushed(call):
    return call.result(x=flushed(call.x, call.format))


@planted(f"{{activation/sigmoid,softmax/accurate}}/forward/{FLOATS}/*")
def subnormal_results_flushed(call):
    return flushed(call.result(), call.format)


@planted(f"activation/{{exp,power}}/forward/{FLOATS}/*")
def saturation_for_overflow(call):
    result = call.result()
    largest = call.format.largest
    return np.where(np.isfinite(load(call.x)), np.clip(result, -largest, largest), result)


@planted(f"{EVERY}/float64/*")
def float_alpha_for_float64(call):
    call.run(alpha=float(np.float32(call.alpha)))


@planted(f"{EVERY}/float64/*beta*")
def float_beta_for_float64(call):
    call.run(beta=float(np.float32(call.beta)))


@planted(f"{EVERY}/float16/*alpha*")
def half_alpha_for_float16(call):
    call.run(alpha=float(np.float16(call.alpha)))


@planted(f"{EVERY}/{FLOATS}/*")
def output_read_when_beta_is_zero(call):
    call.out[...] = call.alpha * call.result() + call.beta * load(call.out)


@planted(f"{EVERY}/float32/*beta*")
def beta_ignored(call):
    call.run(beta=0.0)


@planted(f"{EVERY}/float32/*beta*")
def alpha_scales_the_old_output_too(call):
    call.run(beta=call.alpha * call.beta)


@planted("activation/{relu,tanh}/{forward,backward}/float32/*alpha=0/*")
def zero_alpha_skips_the_input(call):
    return call.result() if call.alpha else np.zeros(call.out.shape, np.float32)


@planted("{activation/relu,pool/max}/forward/int8/*")
def int8_wraps_around(call):
    blended = call.alpha * call.result() + call.beta * load(call.out)
    call.out[...] = np.rint(blended).astype(int).astype(np.int8)


@planted("{activation/relu,pool/max}/forward/int8/*")
def int8_read_as_unsigned(call):
    return call.result(x=call.x.view(np.uint8))


@planted(f"{EVERY}/{FLOATS}/*", "{activation/relu,pool/max}/forward/int8/*", kind="unwritten")
def last_element_unwritten(call):
    old = call.out.copy()
    call.run()[last(old)] = old[last(old)]


@planted("{activation/relu,softmax/accurate}/{forward,backward}/float32/*", kind="unwritten")
def partial_vector_unwritten_after_a_full_block(call):
    old = call.out.copy()
    call.run()
    if old.size > 1024:
        call.out.flat[old.size // 4 * 4 :] = old.flat[old.size // 4 * 4 :]


@planted(
    "{activation/relu,pool/max,softmax/fast}/{forward,backward}/float32/6553*", kind="unwritten"
)
def batch_limited_by_the_grid(call):
    old = call.out.copy()
    call.run()[65535:] = old[65535:]


@planted(f"{{activation/tanh,pool/max,softmax/log}}/forward/{FLOATS}/*nan*", kind="unwritten")
def nan_results_not_stored(call):
    result = call.result()
    np.copyto(call.out, result.astype(call.out.dtype), where=~np.isnan(result))


@planted(f"{EVERY}/{FLOATS}/*", "pool/max/forward/int8/*", kind="stray-write")
def write_past_the_end(call):
    past_the_end(call.run(), 1)[:] = 0


@planted("activation/relu/forward/float32/*", kind="stray-write")
def write_a_block_past_the_end(call):
    past_the_end(call.run(), 256)[:] = 0


@planted(f"{EVERY}/float16/*offset*", kind="stray-write")
def store_rounded_down_to_an_aligned_address(call):
    if call.run().ctypes.data % 4:
        as_strided(call.out, (2,), (-call.out.itemsize,))[1] = 0


@planted(f"{EVERY}/float32/*sliced*", kind="stray-write")
def output_cleared_as_if_packed(call):
    result = call.result()
    as_strided(call.out, (call.out.size,), (call.out.itemsize,))[:] = 0
    return result


@planted("{activation/tanh,pool/max,softmax/fast}/forward/float32/*{nhwc,sliced,stepped}*")
def input_strides_ignored(call):
    packed = as_strided(call.x, (call.x.size,), (call.x.itemsize,))
    call.run(x=packed.reshape(call.x.shape))


@planted(f"{EVERY}/float32/*nhwc*")
def output_always_in_nchw_order(call):
    if not call.out.flags.c_contiguous:
        np.moveaxis(call.out, 1, -1).flat = call.result().ravel()
    else:
        call.run()


@planted("{activation/relu,pool/max,softmax/accurate}/forward/float32/*6553*")
def sixteen_bit_index(call):
    return call.result(x=np.resize(call.x.ravel()[:65536], call.x.shape))


@planted("{activation/tanh,softmax/accurate}/{forward,backward}/float32/*inplace*")
def output_cleared_before_the_input_is_read(call):
    if not call.beta:
        call.out[...] = 0
    call.run()


@planted(f"{KERNELS}/forward/{FLOATS}/*", kind="changed-input")
def input_used_as_scratch(call):
    call.run()
    call.x[last(call.x)] = 7


@planted(f"{KERNELS}/backward/float32/*", kind="changed-input")
def one_bit_of_y_changed(call):
    call.run()
    call.y.view(np.uint32)[last(call.y)] ^= 1


@planted(f"{KERNELS}/backward/float32/*alpha*", kind="changed-input")
def dy_scaled_in_place(call):
    call.dy *= np.float32(call.alpha)
    call.run(alpha=1.0)


_calls = itertools.count()


@planted(f"{EVERY}/{{float32,float64}}/*", kind="unrepeatable")
def last_bit_varies(call):
    call.run().view(call.format.bits)[last(call.out)] ^= next(_calls) % 2


@planted("pool/max/{forward,backward}/float32/*", kind="exception")
def exception_for_three_spatial_axes(call):
    if call.x.ndim == 5:
        raise IndexError("too many axes")
    call.run()
