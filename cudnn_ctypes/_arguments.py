"""Checks that turn a caller's values into ones that C takes whole."""

import ctypes
import functools
import math
import numbers
import operator
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import ml_dtypes
import numpy as np

from cudnn_ctypes import raw
from cudnn_ctypes._errors import ArgumentError, ArgumentTypeError

T = TypeVar("T")
DType: TypeAlias = np.dtype[Any]
Ints: TypeAlias = tuple[int, ...]

INT_MAX = 2**31 - 1

DATA_TYPES: dict[DType, int] = {
    np.dtype(np.float16): raw.CUDNN_DATA_HALF,
    np.dtype(ml_dtypes.bfloat16): raw.CUDNN_DATA_BFLOAT16,
    np.dtype(np.float32): raw.CUDNN_DATA_FLOAT,
    np.dtype(np.float64): raw.CUDNN_DATA_DOUBLE,
    np.dtype(np.int8): raw.CUDNN_DATA_INT8,
}
NAN_OPTIONS = {
    "propagate": raw.CUDNN_PROPAGATE_NAN,
    "ignore": raw.CUDNN_NOT_PROPAGATE_NAN,
}


def choice(name: str, value: Any, options: Mapping[str, T]) -> T:
    """Look up a named option."""
    if not isinstance(value, str) or value not in options:
        raise ArgumentError(f"{name} must be one of {', '.join(options)}, not {value!r}")
    return options[value]


def key_of(code: int, options: Mapping[T, int]) -> T:
    """Return the option that cuDNN reports as `code`."""
    return next(key for key, value in options.items() if value == code)


def data_type(value: Any) -> DType:
    """Return the NumPy dtype that `value` names, if cuDNN computes with it."""
    try:
        if value is not None and (dtype := np.dtype(value)) in DATA_TYPES:
            return dtype  # type: ignore[no-any-return]
    except (TypeError, ValueError, SyntaxError):
        pass
    raise ArgumentTypeError(f"dtype must be one of {', '.join(map(str, DATA_TYPES))}, not {value}")


def float_limits(dtype: DType) -> Any:
    """`numpy.finfo`, for bfloat16 too."""
    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise ArgumentTypeError(f"{name} must be an integer, not {value!r}") from None


def c_ints(name: str, values: Any, least: int, count: int | None = None) -> Ints:
    """Return integers that fit a C int. With `count`, a lone integer stands for that many."""
    if not np.iterable(values):
        values = (values,) * (count or 1)
    result = tuple(integer(name, value) for value in values)
    if count is not None and len(result) != count:
        raise ArgumentError(f"{name} must have {count} values, not {result}")
    if any(value < least for value in result):
        raise ArgumentError(f"{name} must be at least {least}, not {result}")
    if any(value > INT_MAX for value in result):
        raise ArgumentError(f"{name} {result} does not fit a C int (at most {INT_MAX})")
    return result


@functools.cache  # ctypes would let the type go, and make it again
def _int_array_type(length: int) -> "type[ctypes.Array[ctypes.c_int]]":
    return ctypes.c_int * length


def int_array(values: Ints) -> "ctypes.Array[ctypes.c_int]":
    return _int_array_type(len(values))(*values)


def real(name: str, value: Any, dtype: DType | None = None) -> float:
    """Return a number that keeps its size in the type that cuDNN uses beside `dtype` data."""
    if not isinstance(value, numbers.Real):
        raise ArgumentTypeError(f"{name} must be a real number, not {value!r}")
    if isinstance(value, int) and abs(value) >= 2**1023:
        raise ArgumentError(f"{name} does not fit a C double")
    number = float(value)
    received = number if dtype is None else scalar_type(dtype)(number).value
    if math.isnan(number):
        raise ArgumentError(f"{name} must not be NaN")
    if (math.isinf(received) or not received) and received != number:
        raise ArgumentError(f"{name} {number} does not fit the C float that goes with {dtype} data")
    return number


def working_type(dtype: DType) -> DType:
    """The type in which kernels compute, and in which they keep statistics."""
    return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)


def scalar_type(dtype: DType) -> type[ctypes.c_double] | type[ctypes.c_float]:
    """The C type of alpha and beta."""
    return ctypes.c_double if dtype == np.float64 else ctypes.c_float
