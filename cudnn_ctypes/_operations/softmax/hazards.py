"""Layouts that cuDNN's softmax accepts and may garble. docs/defects.md has the evidence."""

from collections.abc import Iterable

from cudnn_ctypes._device.views import View


def has_mixed_strides(views: Iterable[View]) -> bool:
    return len({view.steps for view in views}) > 1


def has_spaced_images(view: View) -> bool:
    """Whether there are gaps, but only between the images."""
    return view.cut(0, 0, 1).is_packed() and not view.is_packed()


def has_5d_channels_last(view: View) -> bool:
    return len(view.shape) == 5 and view.strides[1] == 1 and max(view.shape[2:]) > 1
