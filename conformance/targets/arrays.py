"""A module whose functions take PyTorch's or CuPy's arrays, in a copy of the whole arena."""

import importlib
from abc import ABC, abstractmethod
from typing import Any

from conformance.cases.case import Case
from conformance.cases.numerics import Array
from conformance.errors import UsageError
from conformance.judging.arena import Arena
from conformance.targets.base import ArenaMemoryError, ModuleTarget, call
from conformance.targets.placement import tensor_in
from cudnn_ctypes._internal.calls import Tensor

LIBRARIES = ("numpy", "torch", "cupy")
_CACHED_BYTES = 2**25  # a larger arena goes back to the driver, since workers share the GPU


class Library(ABC):
    """An array library on one device. Its `memory` is an array of bytes."""

    facts: dict[str, Any]  # for the results file
    uses_gpu = True

    @abstractmethod
    def allocate(self, size: int) -> Any:
        """Get memory that is aligned as the device's allocations are, or raise MemoryError."""

    @abstractmethod
    def upload(self, host: Array, memory: Any) -> None: ...

    @abstractmethod
    def download(self, memory: Any, host: Array) -> None: ...

    @abstractmethod
    def view(self, memory: Any, tensor: Tensor) -> Any:
        """An array within `memory`, or NotImplementedError if the library has no such arrays."""

    @abstractmethod
    def synchronize(self) -> None:
        """Wait for the work on every stream."""

    @abstractmethod
    def empty_cache(self) -> None: ...


def library_named(name: object) -> Library | None:
    """Open what a module's ARRAYS names on the current GPU. NumPy needs no opening."""
    if not isinstance(name, str) or name not in LIBRARIES:
        raise UsageError(f"the target's ARRAYS is {name!r}: it takes one of {', '.join(LIBRARIES)}")
    if name == "numpy":
        return None
    library: Library = importlib.import_module(f"conformance.targets.{name}_arrays").on_gpu()
    return library


class ArrayTarget(ModuleTarget):
    """The guards and the inputs come back too, so the judge sees all that a kernel wrote."""

    def __init__(self, name: str, module: Any, library: Library) -> None:
        super().__init__(name, module)
        self._library, self.uses_gpu = library, library.uses_gpu

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._library.facts

    def _compute(self, case: Case, arena: Arena) -> None:
        copy = _ArenaCopy(arena, self._library)
        try:
            try:
                call(self._module, case, arena.arrays, copy.array, may_lack_keywords=True)
            finally:  # a kernel's fault must show in this case, even if it is then declined
                self._library.synchronize()
            self._library.download(copy.memory, arena.memory)
        finally:
            copy.release()


class _ArenaCopy:
    """It is made for the first array, so a case that a signature declines costs no transfer."""

    def __init__(self, arena: Arena, library: Library) -> None:
        self._arena, self._library = arena, library
        self._arrays: dict[Tensor, Any] = {}
        self.memory: Any = None

    def array(self, host: Array) -> Any:
        """The library's array for a view of the arena. Equal views give the same object."""
        if self.memory is None:
            self._upload()
        if (tensor := tensor_in(self._arena, host)) not in self._arrays:
            self._arrays[tensor] = self._library.view(self.memory, tensor)
        return self._arrays[tensor]

    def _upload(self) -> None:
        try:
            self.memory = self._library.allocate(self._arena.size)
        except MemoryError as error:
            raise ArenaMemoryError(f"the case's tensors do not fit: {error}") from None
        self._library.upload(self._arena.memory, self.memory)
        self._library.synchronize()  # the kernel may be on a stream that waits for no other

    def release(self) -> None:
        self.memory, self._arrays = None, {}
        if self._arena.size > _CACHED_BYTES:
            self._library.empty_cache()
