"""What the shared code needs to know of an operation."""

import importlib
import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from conformance.cases.case import Arrays, Case, Option, TensorSpec
from conformance.cases.numerics import Array, Estimate, Ints
from conformance.cases.options import read_all, sizes
from conformance.cases.shapes import Box, lessened

if TYPE_CHECKING:
    from conformance.judging.defect import Defect
    from conformance.judging.finding import Finding

Compute = Callable[[Case, Arrays], Arrays]  # the target's outputs for a case on some inputs


class Arguments(NamedTuple):
    """A call of the function that a target defines for a case."""

    arrays: Arrays  # the case's tensors, or other views of them
    positional: tuple[Any, ...]  # after the inputs
    keywords: Mapping[str, Any]  # but for `out`; an optional input goes here, and not in `arrays`


class Chain(NamedTuple):
    """A call that the target makes first, to give a case some of its inputs."""

    case: Case
    inputs: Arrays
    feeds: Mapping[str, str]  # each of the later case's inputs, with the output that becomes it


class Operation(ABC):
    """All that the suite knows about one operation.

    Its package names it `OPERATION`, and may have the modules that `part` lists.
    """

    name: str
    modes: Sequence[str]
    directions: Sequence[str]  # the forward one first
    options: Mapping[str, Option]
    auxiliary: Collection[str] = ()  # tensors that `in=` and `out=` do not lay out
    is_elementwise = False  # then it has no sums, and `sweep` can check its forward direction
    hunts_large_cases = False  # whether `hunt` should favour it among the largest sizes
    hunt_share = 1.0  # of its turns that it takes among others, if each case needs a compiler
    is_screened = False  # whether its results are mostly exact, so that the GPU can clear engines
    remedy = "The array functions of cudnn_ctypes avoid its known defects."  # for an audit's user

    @abstractmethod
    def normalized(self, case: Case) -> Case:
        """Fill in what an id may leave out, and raise ValueError if it makes no sense."""

    @abstractmethod
    def tensors(self, case: Case) -> dict[str, TensorSpec]:
        """The inputs, in the order in which a target's function takes them, then the outputs."""

    @abstractmethod
    def inputs(self, case: Case) -> dict[str, Array]:
        """Generate the inputs. An output that is also read gets typical values unless given."""

    @abstractmethod
    def arguments(self, case: Case, arrays: Arrays) -> Arguments: ...

    @abstractmethod
    def boxes(self, case: Case, output: str) -> Iterator[Box]:
        """Divide an output into boxes that are cheap to judge one at a time."""

    @abstractmethod
    def estimate(self, case: Case, inputs: Arrays, box: Box, output: str) -> Estimate:
        """The exact result in a box of an output, with its error bound."""

    @abstractmethod
    def cases(self) -> Iterator[Case]:
        """The cases of the default run. Those that share a kernel stand together."""

    @abstractmethod
    def random_case(self, chance: random.Random, dtype: str, direction: str, size: int) -> Case:
        """A case with about `size` elements, for `hunt`."""

    def case(self, mode: str, direction: str, dtype: str, shape: str, *parts: str) -> Case:
        """The case that the parts of an id name, before it is normalized."""
        return Case(self, mode, direction, dtype, sizes(shape), read_all(self.options, parts))

    def neutral_keywords(self, case: Case) -> dict[str, Any]:
        """The value that each keyword is taken to have by a function that lacks it."""
        return {}

    def reference_share(self, case: Case) -> float:
        """Where a reference can take minutes: its cost, as a share of the most that is allowed."""
        return 0

    def large_cases(self) -> Iterator[Case]:
        """The cases that need many GiB."""
        return iter(())

    def varied(self, chance: random.Random, case: Case, is_small: bool) -> Case:
        """A random case with random layouts and data."""
        return case

    def simpler(self, case: Case) -> Iterator[Case]:
        """Cases that may fail in the same way, for `hunt` to shrink one. They need not be valid."""
        yield replace(case, dtype="float32")
        yield from map(case.but, lessened(case.shape, 1))

    def stored(self, case: Case, estimate: Estimate, old: Array) -> Estimate:
        """What an output must hold, given the result and its old contents."""
        return estimate

    def inputs_with(self, case: Case, compute: Compute) -> Arrays:
        """The inputs, where some depend on what the target chooses, such as a random mask."""
        return self.inputs(case)

    def faults_of_choices(self, case: Case, inputs: Arrays) -> Iterator["Finding"]:
        """What is wrong with the inputs that the target chose."""
        return iter(())

    def chain(self, case: Case) -> Chain | None:
        return None

    def group(self, case: Case) -> Ints:
        """The extents of a box of the main input that holds a whole row or window."""
        return (*[1] * (len(case.shape) - 1), 32)  # a warp's worth

    def is_broadcast(self, case: Case, name: str) -> bool:
        """Whether all images of a tensor must have the same values."""
        return case.tensors[name].layout == "broadcast"

    def sources(self, case: Case, index: Ints, output: str) -> dict[str, Any]:
        """For a failure's message: the index of the inputs on which one element depends."""
        shape = case.tensors[output].shape
        inputs = (name for name in case.tensors if name not in case.outputs)
        return {name: index if case.tensors[name].shape == shape else ... for name in inputs}

    def is_repeatable(self, case: Case) -> bool:
        return "NONDETERMINISTIC" not in case.notes

    def tolerance(self, case: Case) -> float | None:
        """One absolute bound that holds for every output, if each exact result is representable.

        With it, the GPU can tell that an engine is right. Without it, the CPU judges each
        engine whose result is not the correctly rounded one.
        """
        return None

    def audit_data(self, case: Case) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The values of `data=` for a program's call: ordinary ones, and extreme ones."""
        return ("typical",), ("huge" if case.format.is_integer else "special",)

    def errata_name(self, case: Case) -> str | None:
        """The name in an errata rule, if PyTorch submits such a graph and applies rules to it."""
        return None

    def function(self, direction: str) -> str:
        """The name of the function that a target defines for a direction."""
        return self.name if direction == self.directions[0] else f"{self.name}_{direction}"

    def part(self, name: str) -> ModuleType | None:
        """One of the operation's own modules, if it has that one.

        `defects` has DEFECTS, and `named` has CASES. `with_numpy` and `with_torch` have the
        targets' functions, `with_cudnn` has `call_for`, and `from_log` has `read`.
        """
        if name not in self._parts:
            path = f"{type(self).__module__}.{name}"
            self._parts[name] = importlib.import_module(path) if find_spec(path) else None
        return self._parts[name]

    @cached_property
    def _parts(self) -> dict[str, ModuleType | None]:
        return {}

    @property
    def defects(self) -> Sequence["Defect"]:
        return getattr(self.part("defects"), "DEFECTS", ())
