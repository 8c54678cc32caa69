"""Calls that cuDNN accepts and then gets wrong, or dies on. docs/defects.md has the evidence."""

import math
from collections.abc import Sequence

from cudnn_ctypes._arguments import INT_MAX, Ints
from cudnn_ctypes._views import View

WIDEST_GROUP = 256  # threads that share a window: one for each of its columns, up to this many


def pooling_overflows(window: Ints, *shapes: Ints) -> bool:
    """Whether a plane of one of `shapes`, times the threads per window, overflows cuDNN's int.

    The forward pass goes by the output's plane. The backward kernels go by either plane.
    """
    threads = min(window[-1], WIDEST_GROUP)
    # A plane is rounded up to whole blocks, so keep one block clear of the limit.
    return any((math.prod(shape[2:]) + 1024) * threads > INT_MAX for shape in shapes)


def softmax_garbles(views: Sequence[View], mode: str) -> bool:
    """Whether the tensors differ in strides, have gaps only between images, or are 5-D NHWC."""
    first = views[0]
    is_spaced = first.cut(0, 0, 1).is_packed() and not first.is_packed()
    is_5d_nhwc = len(first.shape) == 5 and first.strides[1] == 1 and max(first.shape[2:]) > 1
    is_mixed = len({view.steps for view in views}) > 1
    return is_mixed or is_spaced or (mode == "channel" and is_5d_nhwc)
