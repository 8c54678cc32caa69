"""Faults in the arithmetic and the conventions of each operation."""

import math

import numpy as np
from planted_faults import BOTH, FLOATS, HALVES, load, planted, through

WIDE = "{float32,float64}"
AVERAGES = "pool/average_{include,exclude}_padding"


def summed_in(dtype, terms, axis):
    return load(terms.astype(dtype).cumsum(axis, dtype).take([-1], axis))


def flipped(array):
    return np.flip(array, tuple(range(2, array.ndim)))


@planted(f"activation/{{sigmoid,swish,softplus,gelu,gelu_tanh}}/forward/{FLOATS}/*")
def tail_flushed_to_zero(call):
    return np.where(load(call.x) < (-4 if "gelu" in call.mode else -12), 0, call.result())


@planted("activation/{sigmoid,swish}/forward/{bfloat16,float32}/*")
def sigmoid_whose_exponential_overflows(call):
    return np.where(np.isinf(np.exp(-load(call.x))), 0, call.result())


@planted(f"activation/{{sigmoid,tanh,elu,swish}}/forward/{WIDE}/*")
def sixteen_ulp_in_one_binade(call):
    y = call.result()
    return np.where((call.x <= -(2.0**-20)) & (call.x > -(2.0**-19)), y + 16 * np.spacing(y), y)


@planted(f"activation/{{relu,clipped_relu,abs,identity}}/{BOTH}/{WIDE}/*", "pool/max/*/float32/*")
def one_ulp_off_where_exact(call):
    y = call.result()
    return np.where(y > 0, np.nextafter(y, 0), y)


@planted(f"activation/elu/forward/{FLOATS}/*")
def elu_from_exp_minus_one(call):
    x = load(call.x)
    return np.where(x < 0, call.coef * (np.exp(x) - 1), x)


@planted(f"activation/tanh/forward/{FLOATS}/*")
def tanh_from_the_sigmoid(call):
    return 2 / (1 + np.exp(-2 * load(call.x))) - 1


@planted(f"activation/tanh/forward/{FLOATS}/*")
def tanh_whose_quotient_overflows(call):
    grown = np.expm1(2 * load(call.x))
    return grown / (grown + 2)


@planted("activation/tanh/forward/float32/*")
def tanh_saturates_early(call):
    return np.where(abs(call.x) > 7, np.sign(call.x), call.result())


@planted(f"activation/softplus/forward/{FLOATS}/*")
def softplus_from_log_of_one_plus(call):
    x = load(call.x)
    return np.maximum(x, 0) + np.log(1 + np.exp(-abs(x)))


@planted(f"activation/gelu/forward/{FLOATS}/*")
def gelu_by_its_tanh_approximation(call):
    x = load(call.x)
    return x / (1 + np.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


@planted(f"activation/gelu_tanh/{BOTH}/{FLOATS}/*")
def exact_gelu_for_its_tanh_form(call):
    call.run(mode="gelu")


@planted(f"activation/gelu_tanh/forward/{FLOATS}/*")
def gelu_from_one_plus_tanh(call):
    x = load(call.x)
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@planted(f"activation/gelu_tanh/forward/{WIDE}/*")
def gelu_with_a_constant_of_five_digits(call):
    x = np.maximum(load(call.x), -9)
    y = x / (1 + np.exp(-2 * 0.79788 * (x + 0.044715 * x**3)))
    return np.where(x > -9, y, call.result())


@planted("activation/gelu_tanh/backward/{bfloat16,float32,float64}/*")
def gelu_gradient_whose_cube_overflows(call):
    return call.result() + 0 * load(call.x) ** 3


@planted(f"activation/{{sigmoid,swish}}/forward/{HALVES}/*")
def sigmoid_in_16_bit_arithmetic(call):
    one = np.ones_like(call.x)
    return load((call.x if call.mode == "swish" else one) / (one + np.exp(-call.x)))


@planted(f"activation/{{swish,elu,clipped_relu}}/{BOTH}/float32/*")
def coefficient_ignored(call):
    call.run(coef=6.0 if call.mode == "clipped_relu" else 1.0)


@planted(f"activation/{{swish,elu,leaky_relu}}/{BOTH}/float64/*")
def float_coefficient_for_float64(call):
    call.run(coef=float(np.float32(call.coef)))


@planted(f"{{activation/relu,activation/clipped_relu,pool/max}}/forward/{FLOATS}/*nan*")
def nan_never_propagates(call):
    call.run(nan="ignore")


@planted(f"{{activation/relu,activation/clipped_relu,pool/max}}/forward/{FLOATS}/*nan*")
def nan_always_propagates(call):
    call.run(nan="propagate")


@planted(f"activation/{{sigmoid,tanh,swish,softplus,gelu,gelu_tanh}}/{BOTH}/float32/*")
def nan_lost_in_a_clamp(call):
    cleaned = {"y": np.nan_to_num(call.y)} if hasattr(call, "y") else {}
    call.run(x=np.where(np.isnan(call.x), np.float32(-100), call.x), **cleaned)


@planted(f"activation/relu/forward/{FLOATS}/*")
def relu_by_multiplying(call):
    return load(call.x) * (load(call.x) > 0)


@planted(f"activation/{{relu,clipped_relu,leaky_relu,abs}}/backward/{FLOATS}/*")
def gradient_of_one_at_zero(call):
    return np.where(call.x == 0, load(call.dy), call.result())


@planted(f"activation/clipped_relu/backward/{FLOATS}/*")
def no_gradient_at_the_ceiling(call):
    return np.where(load(call.x) == call.coef, 0, call.result())


@planted(f"activation/elu/backward/{FLOATS}/*")
def elu_gradient_from_the_left_at_zero(call):
    return np.where(call.x == 0, call.coef * load(call.dy), call.result())


@planted("activation/elu/backward/float32/*")
def elu_gradient_branches_on_y(call):
    call.run(x=call.y)


@planted(f"activation/swish/backward/{FLOATS}/*")
def swish_gradient_flat_too_soon(call):
    return np.where(load(call.x) * call.coef > 7, load(call.dy), call.result())


@planted(
    f"activation/{{sigmoid,tanh,elu,swish,softplus,exp,gelu,gelu_tanh,power}}/backward/{WIDE}/*"
)
def gradient_64_ulp_off(call):
    dx = call.result()
    return dx + 64 * np.spacing(dx)


@planted(f"pool/{{max,average_include_padding}}/{BOTH}/{{float32,float16}}/*padding=?x?")
def padding_swapped_between_axes(call):
    fits = all(p < n for p, n in zip(call.padding[::-1], call.window, strict=True))
    call.run(padding=call.padding[::-1] if fits else call.padding)


@planted("pool/{max,average_include_padding}/forward/float32/*")
def windows_laid_from_the_far_end(call):
    return flipped(call.result(x=flipped(call.x)))


@planted(f"pool/max/forward/{FLOATS}/*", "pool/max/forward/int8/*")
def maximum_padded_with_zeros(call):
    padded = np.pad(load(call.x), [(p, p) for p in (0, 0, *call.padding)])
    return call.result(x=padded, padding=(0,) * len(call.padding))


@planted(f"pool/max/forward/{FLOATS}/*")
def maximum_starts_from_the_lowest_finite_value(call):
    return np.maximum(call.result(), -call.format.largest)


@planted("pool/max/forward/{bfloat16,float32,float64}/*")
def maximum_starts_from_a_large_negative_constant(call):
    y = call.result()
    return np.where(np.isinf(y), y, np.maximum(y, -1e30))


@planted("pool/{max,average_exclude_padding}/forward/float32/*")
def window_limited_to_256(call):
    call.run(window=tuple(min(n, 256) for n in call.window))


@planted(f"{AVERAGES}/{BOTH}/{FLOATS}/*")
def the_other_kind_of_average(call):
    call.run(mode=f"average_{'ex' if 'include' in call.mode else 'in'}clude_padding")


@planted(f"pool/average_include_padding/forward/{FLOATS}/*ceil*")
def overhang_counted_in_the_average(call):
    return call.result(x=np.pad(load(call.x), [(0, n) for n in (0, 0, *call.window)]))


@planted(f"{AVERAGES}/forward/{HALVES}/*")
def average_with_a_16_bit_accumulator(call):
    if call.x.shape[2:] != call.window:
        return call.run()
    total = summed_in(call.x.dtype, call.x.reshape(*call.x.shape[:2], -1), 2)
    return total.reshape(call.out.shape) / math.prod(call.window)


@planted(f"{AVERAGES}/forward/{FLOATS}/*data=huge*")
def average_whose_sum_overflows(call):
    y = call.result()
    return np.where(y > call.format.largest / 2, np.inf, y)


@planted(f"pool/average_include_padding/{BOTH}/float64/*")
def average_by_a_float_reciprocal(call):
    n = math.prod(call.window)
    return call.result() * (n * float(np.float32(1 / n)))


@planted(f"{AVERAGES}/forward/int8/*")
def int8_average_truncated(call):
    return np.trunc(call.result())


@planted(f"pool/{{max,max_plain}}/backward/{FLOATS}/*data=ties")
def gradient_to_the_last_of_tied_maxima(call):
    rising = np.linspace(0, 1e-3, call.x.size).reshape(call.x.shape)
    return call.result(x=load(call.x) + rising)


@planted(f"pool/{{max,average_include_padding}}/backward/{FLOATS}/*", kind="unwritten")
def gradient_not_cleared_outside_the_windows(call):
    reached = call.result(dy=np.ones_like(call.dy)) > 0
    np.copyto(call.out, call.result().astype(call.out.dtype), where=reached)


@planted(f"pool/{{max,average_include_padding}}/backward/{HALVES}/*")
def gradient_accumulated_in_16_bits(call):
    total = 0
    for row in range(call.dy.shape[2]):
        dy = np.zeros_like(call.dy)
        dy[:, :, row] = call.dy[:, :, row]
        total = through(call.out.dtype, total + call.result(dy=dy))
    return total


@planted(f"softmax/{{accurate,log}}/forward/{FLOATS}/*")
def softmax_without_the_maximum(call):
    x = load(call.x)
    total = np.exp(x).sum(call.axis, keepdims=True)
    return x - np.log(total) if call.algorithm == "log" else np.exp(x) / total


@planted(f"softmax/accurate/forward/{FLOATS}/*")
def softmax_with_the_maximum_of_the_whole_tensor(call):
    return call.result(x=load(call.x) - np.nanmax(load(call.x)), algorithm="fast")


@planted(f"softmax/accurate/forward/{FLOATS}/*")
def softmax_whose_maximum_starts_at_zero(call):
    top = load(call.x).max(call.axis, keepdims=True, initial=0)
    return call.result(x=load(call.x) - top, algorithm="fast")


@planted(f"softmax/log/forward/{FLOATS}/*")
def log_of_the_softmax(call):
    return np.log(call.result(algorithm="accurate"))


@planted(f"softmax/{{accurate,fast}}/forward/{HALVES}/*")
def softmax_with_a_16_bit_accumulator(call):
    y = call.result()
    return y / summed_in(call.x.dtype, y, call.axis)


@planted(f"softmax/{{accurate,fast}}/forward/{FLOATS}/*x{{1025,2049}}*")
def softmax_sum_misses_the_last_of_a_long_row(call):
    y = call.result()
    return y / (1 - y.take([-1], call.axis))


@planted("softmax/fast/forward/{float32,float64}/*")
def epsilon_in_the_denominator(call):
    terms = np.exp(load(call.x))
    return terms / (terms.sum(call.axis, keepdims=True) + 1e-6)


@planted(f"softmax/accurate/forward/{FLOATS}/*masked*")
def masked_logits_clamped(call):
    call.run(x=np.maximum(load(call.x), -1e4))


@planted(f"softmax/{{accurate,log}}/{BOTH}/float32/*axis=?")
def softmax_always_over_channels(call):
    call.run(axis=1)


@planted(f"softmax/log/backward/{FLOATS}/*")
def log_gradient_with_the_plain_formula(call):
    call.run(algorithm="accurate", y=np.exp(load(call.y)))


@planted(f"softmax/accurate/backward/{HALVES}/*")
def softmax_gradient_with_16_bit_products(call):
    y, dy = load(call.y), load(call.dy)
    return y * (dy - through(call.y.dtype, y * dy).sum(call.axis, keepdims=True))


@planted("softmax/accurate/forward/float32/*")
def short_rows_padded_with_the_lowest_float(call):
    x = np.moveaxis(load(call.x), call.axis, 0)
    padding = np.full_like(x[:1], np.finfo(x.dtype).min)
    padded = np.concatenate([x, padding] if 64 < len(x) < 128 else [x])
    y = call.result(x=padded, axis=0, out=padded.copy())[: len(x)]
    return np.moveaxis(y, 0, call.axis)


@planted(f"softmax/accurate/forward/{FLOATS}/*")
def online_softmax_that_starts_on_a_masked_block(call):
    block = np.moveaxis(load(call.x), call.axis, -1)[..., :256]
    is_spoiled = (block == -np.inf).all(-1) & (block.shape[-1] == 256)
    return np.where(np.expand_dims(is_spoiled, call.axis), np.nan, call.result())


@planted(f"activation/scaled_tanh/{BOTH}/{FLOATS}/*")
def scaled_tanh_with_its_coefficients_swapped(call):
    call.run(coef=call.coef[::-1])
