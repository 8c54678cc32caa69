"""The descriptor that tells a plan where its tensors lie."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from typing import Any

from cudnn_ctypes import raw
from cudnn_ctypes._graph.backend import Descriptor, attribute_type


class VariantPack(Descriptor):
    """A finalized descriptor cannot change, so `renew` makes it again, as quickly as it can."""

    def __init__(self, tensors: Sequence[int], scalars: Mapping[int, Any]) -> None:
        """Tensors and scalars go by their unique ids. The scalars are C numbers."""
        super().__init__("VARIANT_PACK")
        self.uids, self._scalars = [*scalars, *tensors], scalars
        self.addresses = (ctypes.c_void_p * len(self.uids))(
            *map(ctypes.addressof, scalars.values())
        )
        self.workspace = ctypes.c_void_p()
        uids = (ctypes.c_int64 * len(self.uids))(*self.uids)
        kind = raw.CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR
        self._old = ctypes.c_void_p()
        self._destroy = _call("DestroyDescriptor", self._old)  # it only refuses a null pointer
        self._steps = [
            _call("CreateDescriptor", kind.value, ctypes.byref(self.pointer)),
            self._setter("unique_ids", int, uids, len(uids)),
            self._setter("data_pointers", ctypes.c_void_p, self.addresses, len(uids)),
            self._setter("workspace", ctypes.c_void_p, self.workspace, 1),
            _call("Finalize", self.pointer),
        ]

    def _setter(self, name: str, kind: type, values: Any, count: int) -> "functools.partial[int]":
        codes = (ctypes.c_int.from_param(c) for c in (self._name(name), attribute_type(kind)[0]))
        return _call(
            "SetAttribute", self.pointer, *codes, ctypes.c_int64(count), ctypes.byref(values)
        )

    def slot(self, uid: int) -> ctypes.c_void_p:
        """Where a tensor's address is to be written."""
        offset = self.uids.index(uid) * ctypes.sizeof(ctypes.c_void_p)
        return ctypes.c_void_p.from_buffer(self.addresses, offset)

    def renew(self) -> None:
        """Give cuDNN the addresses that have been written."""
        # It is disowned first, so that no failure or interrupt can have it freed twice.
        self._old.value, self._pointer.value = self._pointer.value, None
        self._destroy()
        for step in self._steps:
            if status := step():
                raw.check(step.func.__name__, status)


def _call(name: str, *arguments: Any) -> "functools.partial[int]":
    return functools.partial(raw.undeclared(f"cudnnBackend{name}"), *arguments)
