"""What the shared code needs to know of an array function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

from cudnn_ctypes._device.tensors import Tensors
from cudnn_ctypes._errors import ArgumentTypeError
from cudnn_ctypes._execution.tasks import Placement, Task

Options = TypeVar("Options", bound=tuple[Any, ...])  # a named tuple
Function = TypeVar("Function", bound=Callable[..., Any])

PUBLIC: dict[object, "ArrayFunction[Any]"] = {}  # by the function that users call


class ArrayFunction(ABC, Generic[Options]):
    """One direction of one operation.

    Its public function takes the inputs, the fields of `options_type`, `stream`, and `out`: the
    output, or a tuple of them. `in_place` gives each input that may be an output, with that output.
    """

    options_type: type[Options]
    is_elementwise = False  # on tensors of one shape and dtype. See `Task.flat_call`.

    def __init__(
        self,
        direction: str,
        inputs: Sequence[str],
        outputs: Sequence[str],
        in_place: Mapping[str, str],
    ) -> None:
        self.direction, self.in_place = direction, in_place
        self.inputs, self.outputs, self.names = tuple(inputs), tuple(outputs), (*inputs, *outputs)
        self.returned_names = self.outputs  # any others follow them, and are only updated

    def public(self, function: Function) -> Function:
        """Mark the function that users call, so that `bind` knows it."""
        PUBLIC[function] = self
        return function

    def called_with(self, given: dict[str, Any]) -> tuple["ArrayFunction[Options]", dict[str, Any]]:
        """For the public function's arguments: the function that runs, and its names for them.

        An optional input makes another function.
        """
        return self, given

    def unpacked(self, out: Any) -> tuple[Any, ...]:
        """The outputs that an `out` argument gives."""
        names = self.returned_names
        if len(names) == 1 or out is None:
            return (out,) * len(names)
        if not isinstance(out, tuple) or len(out) != len(names):
            raise ArgumentTypeError(f"out must be a tuple of {', '.join(names)}")
        return out

    def returned(self, outputs: Sequence[Any]) -> Any:
        """What the public function returns: one output, or a tuple of them."""
        count = len(self.returned_names)
        return tuple(outputs[:count]) if count > 1 else outputs[0]

    @abstractmethod
    def results(self, inputs: Tensors, options: Options) -> Tensors:
        """Check the inputs and options, and return the outputs as they are to be allocated."""

    @abstractmethod
    def candidates(self, placement: Placement, options: Options, bound: bool) -> Iterator[Task]:
        """The ways to do a checked call, the default first. `bind` times them all."""

    def updated(self, options: Options) -> Mapping[str, str]:
        """The outputs whose old contents count, each with the option that makes it so."""
        return {}
