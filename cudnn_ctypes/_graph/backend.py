"""The backend API's descriptors, and graphs of them as data."""

import ctypes
import functools
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DATA_TYPES, DType, Ints
from cudnn_ctypes._device.tensors import ALIGNMENT, Tensor
from cudnn_ctypes._legacy.handle import BaseHandle
from cudnn_ctypes._legacy.resource import Resource


class Descriptor(Resource):
    """A backend descriptor, finalized if it is given attributes.

    `Descriptor("TENSOR", unique_id=1)` makes a CUDNN_BACKEND_TENSOR_DESCRIPTOR and sets its
    CUDNN_ATTR_TENSOR_UNIQUE_ID. An attribute's C type follows from its Python type.
    """

    def __init__(self, kind: str, **attributes: Any) -> None:
        code = getattr(raw, f"CUDNN_BACKEND_{kind}_DESCRIPTOR")
        create = functools.partial(raw.cudnnBackendCreateDescriptor, code)
        super().__init__(create, raw.cudnnBackendDestroyDescriptor)
        self._kind = kind
        self._attributes = attributes  # cuDNN may keep pointers to these
        for name, value in attributes.items():
            if values := value if isinstance(value, tuple | list) else [value]:
                python_type: type = type(values[0])
                code, c_type = attribute_type(python_type)
                items = [item.pointer if isinstance(item, Resource) else item for item in values]
                array = (c_type * len(items))(*items)
                raw.cudnnBackendSetAttribute(
                    self.pointer, self._name(name), code, len(array), array
                )
        if attributes:
            raw.cudnnBackendFinalize(self.pointer)

    def _name(self, name: str) -> Any:
        return attribute_name(self._kind, name)

    def _read(self, name: str, kind: type, array: Any = None) -> int:
        """Fill `array`, and return the number of values. With no array, only count them."""
        code, count = attribute_type(kind)[0], ctypes.c_int64()
        size = 0 if array is None else len(array)
        raw.cudnnBackendGetAttribute(self.pointer, self._name(name), code, size, count, array)
        return count.value

    def value(self, name: str, kind: type = int) -> int:
        return self.values(name, kind, 1)[0]

    def values(self, name: str, kind: type, most: int) -> list[int]:
        """Read an attribute that holds integers, or members of the enum `kind`."""
        array = (attribute_type(kind)[1] * most)()
        return list(array[: self._read(name, kind, array)])

    def descriptors(self, name: str, kind: str, most: int | None = None) -> list["Descriptor"]:
        """Read an attribute that holds descriptors: up to `most`, or as many as cuDNN counts."""
        count = most or self._read(name, Descriptor)
        return self.filled(name, [Descriptor(kind) for _ in range(count)])

    def filled(self, name: str, blanks: list["Descriptor"]) -> list["Descriptor"]:
        """Read an attribute that holds descriptors into the first of `blanks`."""
        array = (ctypes.c_void_p * len(blanks))(*(blank.pointer for blank in blanks))
        return blanks[: self._read(name, Descriptor, array)] if blanks else []


class Float32(float):
    """For an attribute that must be a C float. cuDNN would read half of a double as one."""


_PLAIN_TYPES: dict[type, tuple[str, Any]] = {
    bool: ("BOOLEAN", ctypes.c_bool),
    int: ("INT64", ctypes.c_int64),
    float: ("DOUBLE", ctypes.c_double),
    Float32: ("FLOAT", ctypes.c_float),
    ctypes.c_void_p: ("VOID_PTR", ctypes.c_void_p),
    BaseHandle: ("HANDLE", ctypes.c_void_p),
    Descriptor: ("BACKEND_DESCRIPTOR", ctypes.c_void_p),
}


@functools.cache
def attribute_name(kind: str, name: str) -> Any:
    """Some attributes abbreviate their descriptor's name."""
    short = kind.replace("NORM_FORWARD", "NORM_FWD").replace("NORM_BACKWARD", "NORM_BWD")
    return getattr(raw, f"CUDNN_ATTR_{short.replace('BACKWARD_', 'BWD_')}_{name.upper()}")


@functools.cache
def attribute_type(kind: type) -> tuple[int, Any]:
    """cuDNN's code for a Python type, and the C type. An enum goes by its name."""
    words = [word for word in re.findall("[A-Z][a-z]*", kind.__name__) if word != "Backend"]
    enum_name = "_".join(words).upper().replace("PROPAGATION", "PROPOGATION")  # sic
    enum_name = enum_name.replace("REDUCE_TENSOR_OP", "REDUCTION_OPERATOR_TYPE")
    name, c_type = _PLAIN_TYPES.get(kind, (enum_name, ctypes.c_int))
    return getattr(raw, f"CUDNN_TYPE_{name}"), c_type


class Node(NamedTuple):
    """A descriptor as data. An attribute may be another node."""

    kind: str
    attributes: tuple[tuple[str, Any], ...]


def node(kind: str, **attributes: Any) -> Node:
    return Node(kind, tuple(attributes.items()))


class TensorLayout(NamedTuple):
    """What a plan knows of a tensor."""

    shape: Ints
    strides: Ints
    dtype: DType
    alignment: int = ALIGNMENT

    @staticmethod
    def of(tensor: Tensor) -> "TensorLayout":
        view, dtype = tensor
        return TensorLayout(view.shape, view.strides, dtype, tensor.alignment)

    def node(self, uid: int, **flags: bool) -> Node:
        return node(
            "TENSOR",
            unique_id=uid,
            data_type=DATA_TYPES[self.dtype],
            dimensions=self.shape,
            strides=self.strides,
            byte_alignment=self.alignment,
            **flags,
        )


def realised(nodes: Iterable[Node]) -> list[Descriptor]:
    """Make the nodes' descriptors. Equal nodes, such as a tensor's, share one."""

    @functools.cache
    def make(item: Node) -> Descriptor:
        pairs = item.attributes
        return Descriptor(item.kind, **{k: make(v) if isinstance(v, Node) else v for k, v in pairs})

    return [make(item) for item in nodes]
