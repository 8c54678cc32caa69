"""The pooling descriptor, and the handle's methods that take it."""

from collections.abc import Sequence
from ctypes import c_int
from typing import Any

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import NAN_OPTIONS, Ints, key_of
from cudnn_ctypes._errors import ArgumentError, UnsupportedError
from cudnn_ctypes._legacy.descriptors import LegacyDescriptor, TensorDescriptor, int_buffers
from cudnn_ctypes._legacy.handle import (
    BaseHandle,
    check_same_shape,
    require,
    with_descriptors,
)
from cudnn_ctypes._operations.pooling import hazards
from cudnn_ctypes._operations.pooling.calls import FORMS, MODES, Settings
from cudnn_ctypes._operations.pooling.windows import Windows


class PoolingDescriptor(LegacyDescriptor):
    """A pooling over two or three spatial axes. `stride` defaults to `window`.

    Max pooling's gradient repeats bit for bit unless `deterministic` is false.
    """

    def __init__(
        self,
        mode: str,
        window: Sequence[int],
        *,
        stride: int | Sequence[int] | None = None,
        padding: int | Sequence[int] = 0,
        nan: str = "propagate",
        deterministic: bool = True,
    ) -> None:
        windows = Windows.checked(window, stride, padding, None)
        if len(windows.window) not in (2, 3):
            raise ArgumentError(f"window must have 2 or 3 values, not {window!r}")
        super().__init__(Settings(mode, windows, nan, deterministic).recipe())

    def _read(self) -> tuple[int, int, Windows]:
        code, nan, axes, window, padding, stride = c_int(), c_int(), c_int(), *int_buffers(3)
        raw.cudnnGetPoolingNdDescriptor(self.pointer, 3, code, nan, axes, window, padding, stride)
        windows = Windows(*(tuple(values[: axes.value]) for values in (window, stride, padding)))
        return code.value, nan.value, windows

    @property
    def mode(self) -> str:
        return key_of(self._read()[0], MODES) if self.deterministic else "max"

    @property
    def deterministic(self) -> bool:
        return bool(self._read()[0] != raw.CUDNN_POOLING_MAX)

    @property
    def nan(self) -> str:
        return key_of(self._read()[1], NAN_OPTIONS)

    @property
    def window(self) -> Ints:
        return self._read()[2].window

    @property
    def stride(self) -> Ints:
        return self._read()[2].stride

    @property
    def padding(self) -> Ints:
        return self._read()[2].padding

    def output_shape(self, x: TensorDescriptor, *, ceil_mode: bool = False) -> Ints:
        """The shape of the result of pooling `x`."""
        require("x", x, TensorDescriptor)
        return self._read()[2].output_shape(x.shape, ceil_mode)

    def _settings(self) -> dict[str, object]:
        names = ("mode", "window", "stride", "padding", "nan", "deterministic")
        return {name: getattr(self, name) for name in names}


class PoolingMethods(BaseHandle):
    def pooling_forward(
        self,
        pooling: PoolingDescriptor,
        x_desc: TensorDescriptor,
        x: Any,
        y_desc: TensorDescriptor,
        y: Any,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Pool `x`. `y` has the descriptor's `output_shape`, with or without ceil mode."""
        arrays = with_descriptors(x=(x_desc, x), y=(y_desc, y))
        _check_pooling(pooling, x_desc, y_desc, written=y_desc)
        self._run_blended(FORMS["forward"], [pooling], arrays, alpha, beta)

    def pooling_backward(
        self,
        pooling: PoolingDescriptor,
        y_desc: TensorDescriptor,
        y: Any,
        dy_desc: TensorDescriptor,
        dy: Any,
        x_desc: TensorDescriptor,
        x: Any,
        dx_desc: TensorDescriptor,
        dx: Any,
        *,
        alpha: float = 1.0,
        beta: float = 0.0,
    ) -> None:
        """Compute a pooling's gradient."""
        arrays = with_descriptors(y=(y_desc, y), dy=(dy_desc, dy), x=(x_desc, x), dx=(dx_desc, dx))
        check_same_shape(arrays, "y", "dy")
        check_same_shape(arrays, "x", "dx")
        _check_pooling(pooling, x_desc, y_desc, written=dx_desc)
        self._run_blended(FORMS["backward"], [pooling], arrays, alpha, beta)


def _check_pooling(
    pooling: PoolingDescriptor,
    x_desc: TensorDescriptor,
    y_desc: TensorDescriptor,
    written: TensorDescriptor,
) -> None:
    require("pooling", pooling, PoolingDescriptor)
    x, y = x_desc.shape, y_desc.shape
    if y != pooling.output_shape(x_desc, ceil_mode=True) and y != pooling.output_shape(x_desc):
        raise ArgumentError(f"y has shape {y}, but pooling gives {pooling.output_shape(x_desc)}")
    if hazards.overflows(pooling.window, y, written.shape):
        raise UnsupportedError(
            f"with window {pooling.window} on {x}, cuDNN leaves output unwritten or kills the "
            "process: use pool or pool_backward, which divide the work"
        )
