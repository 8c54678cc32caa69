"""Faults that convolution kernels have had, or could have."""

import numpy as np
from planted_faults import FLOATS, HALVES, load, planted, through

ANY = "convolution/plain/{forward,backward_data,backward_filter}"
FORWARD, DATA, FILTER = (
    f"convolution/plain/{direction}"
    for direction in ("forward", "backward_data", "backward_filter")
)


def inputs(call):
    return {name: load(vars(call)[name]) for name in ("dy", "x", "w") if name in vars(call)}


def without(array, index):
    array = load(array).copy()
    array[index] = 0
    return array


def spatial(array):
    return tuple(range(2, array.ndim))


def one_more(array, axis):
    """The element that lies behind an array's last one, in memory."""
    last = array[tuple(slice(n - 1, n) for n in array.shape)]
    return np.lib.stride_tricks.as_strided(last, (2,), (array.strides[axis],))[1:]


@planted(f"{{{FORWARD},{DATA}}}/{FLOATS}/*")
def window_flipped(call):
    return call.result(w=np.flip(call.w, spatial(call.w)))


@planted(f"{FILTER}/{FLOATS}/*")
def filter_gradient_flipped(call):
    return np.flip(call.result(), spatial(call.out))


@planted(f"{ANY}/{FLOATS}/*")
def one_element_lost(call):
    name, array = next(iter(inputs(call).items()))
    return call.result(**{name: without(array, tuple(n // 2 for n in array.shape))})


@planted(f"{FILTER}/{HALVES}/1x1x160000/*", f"{FILTER}/bfloat16/1x8x70000/*")
def one_term_lost_from_a_very_long_sum(call):
    return call.result(dy=without(call.dy, (0, 0, 7)))


@planted(f"{FORWARD}/{{int8,float16}}/*")
def channels_past_a_multiple_of_eight_lost(call):
    whole = call.w.shape[1] // 8 * 8
    return call.result(w=without(call.w, np.s_[:, whole:]) if whole else call.w)


@planted(f"{FILTER}/float32/*")
def images_past_32_lost(call):
    return call.result(dy=without(call.dy, np.s_[32:]))


@planted(f"{ANY}/float32/*")
def padding_of_the_ends_swapped(call):
    return call.result(padding=[pair[::-1] for pair in call.padding])


@planted(f"{DATA}/{{float16,bfloat16,float32}}/*")
def padding_past_16_loses_a_row(call):
    is_far = max(after for _, after in call.padding) > 16
    return without(call.result(), np.s_[..., -1]) if is_far else call.result()


@planted(f"{ANY}/float32/*")
def dilation_kept_in_a_byte(call):
    return call.result(dilation=[step % 256 or 1 for step in call.dilation])


@planted(f"{ANY}/float32/*")
def dilation_of_the_last_axis_ignored(call):
    return call.result(dilation=(*call.dilation[:-1], 1))


@planted(f"{FORWARD}/float32/*")
def stride_capped_at_eight(call):
    return call.result(stride=[min(step, 8) for step in call.stride])


@planted(f"{FORWARD}/float32/*")
def padding_repeats_the_edge(call):
    return call.result(x=np.pad(call.x, [(0, 0), (0, 0), *call.padding], "edge"), padding=0)


@planted(f"{FORWARD}/{FLOATS}/*groups=*")
def every_group_reads_the_first(call):
    first = call.x[:, : call.w.shape[1]]
    return call.result(x=np.concatenate([first] * call.groups, 1))


@planted(f"{FORWARD}/float32/*nhwc*")
def channels_last_filters_read_as_channels_first(call):
    return call.result(w=call.w.ravel("K").reshape(call.w.shape))


@planted(f"{ANY}/float32/*data=typical*")
def hidden_tf32(call):
    cut = {name: a.view(np.uint32) & np.uint32(0xFFFFE000) for name, a in inputs(call).items()}
    return call.result(**{name: bits.view(np.float32) for name, bits in cut.items()})


@planted(f"{ANY}/float64/*data=typical*")
def doubles_summed_as_floats(call):
    return through(np.float32, call.result())


@planted(f"{FORWARD}/{HALVES}/*data=positive*")
def sixteen_bit_accumulator(call):
    total = 0
    for start in range(0, call.w.shape[1], 8):
        part = call.result(x=call.x[:, start : start + 8], w=call.w[:, start : start + 8])
        total = through(call.out.dtype, total + part)
    return total


@planted(f"{FILTER}/{HALVES}/8x*data=positive*")
def split_sums_stored_in_sixteen_bits(call):
    halves = (np.s_[: len(call.x) // 2], np.s_[len(call.x) // 2 :])
    return sum(through(call.out.dtype, call.result(x=call.x[h], dy=call.dy[h])) for h in halves)


@planted(f"{FORWARD}/int8/*")
def int8_wraps(call):
    call.out[...] = call.result().astype(np.int32).astype(np.int8)


@planted(f"{ANY}/{{bfloat16,float32}}/*beta*")
def beta_ignored_by_a_convolution(call):
    call.run(beta=0.0)


@planted(f"{ANY}/float32/*")
def old_output_read_when_beta_is_zero(call):
    call.out[...] = call.alpha * call.result() + call.beta * load(call.out)


@planted(f"{FORWARD}/{FLOATS}/*bias*")
def bias_of_the_next_filter(call):
    return call.result(bias=np.roll(call.bias, 1))


@planted(f"{FORWARD}/{FLOATS}/*bias/activation*")
def bias_added_after_the_relu(call):
    return call.result(bias=None) + load(call.bias).reshape(-1, *[1] * (call.x.ndim - 2))


@planted(f"{FORWARD}/float32/*")
def reads_past_the_input_and_multiplies_by_zero(call):
    return call.result() + 0 * one_more(call.x, -1)


@planted(f"{DATA}/{{float16,float32}}/*window=1x1/stride=2x2*", kind="unwritten")
def inputs_that_no_window_meets_are_left(call):
    met = call.result(dy=np.ones_like(call.dy), w=np.ones_like(call.w)) != 0
    call.out[met] = call.result()[met]


@planted(f"{FILTER}/float16/*groups=5*", kind="stray-write")
def odd_groups_write_one_more(call):
    call.run()
    if call.groups % 2:
        one_more(call.out, -1)[...] = 0


@planted(f"{DATA}/float32/*", kind="changed-input")
def filters_flipped_in_place(call):
    call.run()
    call.w[...] = np.flip(call.w, spatial(call.w))
