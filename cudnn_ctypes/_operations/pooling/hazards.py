"""Poolings that cuDNN accepts and then gets wrong, or dies on. docs/defects.md has the evidence."""

import math

from cudnn_ctypes._arguments import INT_MAX, Ints

MAX_GRID = 65535  # images, and channels: cuDNN gives each an axis of the launch grid


def threads_per_window(window: Ints) -> int:
    """There is one for each of its columns, up to a whole block."""
    return min(window[-1], 256)


def overflows(window: Ints, *shapes: Ints) -> bool:
    """Whether a plane of one of `shapes`, times the threads per window, overflows cuDNN's int.

    The forward pass goes by the output's plane. The backward kernels go by either plane.
    """
    threads = threads_per_window(window)
    # A plane is rounded up to whole blocks, so keep one block clear of the limit.
    return any((math.prod(shape[2:]) + 1024) * threads > INT_MAX for shape in shapes)
