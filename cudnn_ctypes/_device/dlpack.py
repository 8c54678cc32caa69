"""DLPack capsules for GPU memory.

NumPy builds the capsule and its deleter, and two fields are then corrected: cuda.core's own
export has no bfloat16.
"""

import ctypes
from typing import Any

from numpy.typing import NDArray

CUDA_DEVICE = 2  # kDLCUDA
_TYPE_CODES = {"i": 0, "f": 2, "V": 4}  # kDLInt, kDLFloat, kDLBfloat, by NumPy's kind
_VERSIONED_HEADER = 32  # version, manager_ctx, deleter and flags come before the tensor


class _TensorStart(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def capsule(array: NDArray[Any], device: int, max_version: tuple[int, int] | None) -> Any:
    """Describe the GPU memory under an unreadable array, which the capsule keeps alive."""
    result = array.view(f"u{array.itemsize}").__dlpack__(max_version=max_version)
    if max_version and max_version[0] >= 1:
        address = _capsule_pointer(result, b"dltensor_versioned") + _VERSIONED_HEADER
    else:
        address = _capsule_pointer(result, b"dltensor")
    tensor = _TensorStart.from_address(address)
    tensor.device_type, tensor.device_id = CUDA_DEVICE, device
    tensor.type_code = _TYPE_CODES[array.dtype.kind]
    if not array.size:
        tensor.data = None
    return result
