"""The signatures of cuDNN's functions, under their C names."""

from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

_object = _data = c_void_p
_enum = c_int
_new_object = POINTER(c_void_p)
_ints = POINTER(c_int)
_tensor = (_object, _data)


def _compute(*settings: Any, inputs: int) -> tuple[Any, ...]:
    """The handle, the settings, alpha, the inputs, beta and the output."""
    return (_object, *settings, _data, *_tensor * inputs, _data, *_tensor)


# The argument types of the functions that return a cudnnStatus_t.
CHECKED: dict[str, tuple[Any, ...]] = {
    "cudnnCreate": (_new_object,),
    "cudnnDestroy": (_object,),
    "cudnnSetStream": (_object, _object),
    "cudnnGetStream": (_object, _new_object),
    "cudnnCreateTensorDescriptor": (_new_object,),
    "cudnnDestroyTensorDescriptor": (_object,),
    "cudnnSetTensor4dDescriptor": (_object, _enum, _enum, *[c_int] * 4),
    "cudnnSetTensor4dDescriptorEx": (_object, _enum, *[c_int] * 8),
    "cudnnGetTensor4dDescriptor": (_object, *[_ints] * 9),
    "cudnnSetTensorNdDescriptor": (_object, _enum, c_int, _ints, _ints),
    "cudnnGetTensorNdDescriptor": (_object, c_int, *[_ints] * 4),
    "cudnnGetTensorSizeInBytes": (_object, POINTER(c_size_t)),
    "cudnnTransformTensor": _compute(inputs=1),
    "cudnnCreateActivationDescriptor": (_new_object,),
    "cudnnDestroyActivationDescriptor": (_object,),
    "cudnnSetActivationDescriptor": (_object, _enum, _enum, c_double),
    "cudnnGetActivationDescriptor": (_object, _ints, _ints, POINTER(c_double)),
    "cudnnSetActivationDescriptorSwishBeta": (_object, c_double),
    "cudnnGetActivationDescriptorSwishBeta": (_object, POINTER(c_double)),
    "cudnnActivationForward": _compute(_object, inputs=1),
    "cudnnActivationBackward": _compute(_object, inputs=3),
    "cudnnCreatePoolingDescriptor": (_new_object,),
    "cudnnDestroyPoolingDescriptor": (_object,),
    "cudnnSetPooling2dDescriptor": (_object, _enum, _enum, *[c_int] * 6),
    "cudnnGetPooling2dDescriptor": (_object, *[_ints] * 8),
    "cudnnSetPoolingNdDescriptor": (_object, _enum, _enum, c_int, _ints, _ints, _ints),
    "cudnnGetPoolingNdDescriptor": (_object, c_int, *[_ints] * 6),
    "cudnnGetPooling2dForwardOutputDim": (_object, _object, *[_ints] * 4),
    "cudnnGetPoolingNdForwardOutputDim": (_object, _object, c_int, _ints),
    "cudnnPoolingForward": _compute(_object, inputs=1),
    "cudnnPoolingBackward": _compute(_object, inputs=3),
    "cudnnSoftmaxForward": _compute(_enum, _enum, inputs=1),
    "cudnnSoftmaxBackward": _compute(_enum, _enum, inputs=2),
    "cudnnBackendCreateDescriptor": (_enum, _new_object),
    "cudnnBackendDestroyDescriptor": (_object,),
    "cudnnBackendSetAttribute": (_object, _enum, _enum, c_int64, _data),
    "cudnnBackendGetAttribute": (_object, _enum, _enum, c_int64, POINTER(c_int64), _data),
    "cudnnBackendFinalize": (_object,),
    "cudnnBackendExecute": (_object, _object, _object),
}

# The result type and the argument types of the others.
PLAIN: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "cudnnGetVersion": (c_size_t, ()),
    "cudnnGetCudartVersion": (c_size_t, ()),
    "cudnnGetMaxDeviceVersion": (c_size_t, ()),
    "cudnnGetErrorString": (c_char_p, (_enum,)),
    "cudnnGetLastErrorString": (None, (c_char_p, c_size_t)),
}
