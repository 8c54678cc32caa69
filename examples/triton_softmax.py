"""A Triton softmax, and the lines that make it a target. From this folder:

cudnn-conformance run 'softmax/accurate/forward/*' --target triton_softmax
"""

import math

import triton
import triton.language as tl

ARRAYS = "torch"
DTYPES = ["float16", "bfloat16", "float32"]


def softmax(x, axis, *, out):
    launch(x, out, axis)


def launch(x, y, axis):
    """Set y to the softmax of x along an axis."""
    outer, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    try:
        x, y = x.view(outer, length, inner), y.view(outer, length, inner)
    except RuntimeError:
        raise NotImplementedError("the axes on each side of the row must merge into one") from None
    kernel[(outer * inner,)](x, y, length, inner, *x.stride(), *y.stride(), BLOCK=256)


@triton.jit
def load(row, step, columns, length):
    return tl.load(row + columns * step, columns < length, -float("inf")).to(tl.float32)


# The suite tries hundreds of shapes. This way the kernel compiles once for each dtype.
@triton.jit(do_not_specialize=range(10))
def kernel(
    x, y, length, inner, x_outer, x_step, x_inner, y_outer, y_step, y_inner, BLOCK: tl.constexpr
):
    row = tl.program_id(0).to(tl.int64)
    x += row // inner * x_outer + row % inner * x_inner
    y += row // inner * y_outer + row % inner * y_inner
    lanes = tl.arange(0, BLOCK).to(tl.int64)

    tops = tl.full([BLOCK], -float("inf"), tl.float32)
    for start in range(0, length, BLOCK):
        tops = tl.maximum(tops, load(x, x_step, start + lanes, length))
    top = tl.max(tops, 0)

    totals = tl.zeros([BLOCK], tl.float32)
    for start in range(0, length, BLOCK):
        totals += tl.exp(load(x, x_step, start + lanes, length) - top)
    total = tl.sum(totals, 0)

    for start in range(0, length, BLOCK):
        columns = start + lanes
        terms = tl.exp(load(x, x_step, columns, length) - top)
        # `/` is approximate.
        tl.store(y + columns * y_step, tl.div_rn(terms, total), columns < length)
