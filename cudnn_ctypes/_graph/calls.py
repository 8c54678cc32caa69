"""A graph's execution as data, and how it is planned and launched."""

import copy
import ctypes
import functools
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Self

from cudnn_ctypes import raw
from cudnn_ctypes._arguments import DType
from cudnn_ctypes._device import capabilities, cuda
from cudnn_ctypes._device.launches import Launch, as_pointer
from cudnn_ctypes._device.tensors import WORKSPACE, Tensor
from cudnn_ctypes._errors import MachineLimitError, StatusError, UnsupportedError
from cudnn_ctypes._graph import engines
from cudnn_ctypes._graph.backend import Node
from cudnn_ctypes._graph.engines import Engine, ExecutionPlan
from cudnn_ctypes._graph.variant_pack import VariantPack
from cudnn_ctypes._legacy.handle import BaseHandle
from cudnn_ctypes._legacy.leases import thread_lease

CACHED_PLANS = 256
_NO_ENGINE = "the graph API has no engine for these tensors"


class Int32(int):
    """A scalar that is not passed as a float."""


class GraphCall(NamedTuple):
    """One execution of a graph. Tensors and scalars go by their unique ids."""

    operations: tuple[Node, ...]
    tensors: Mapping[int, Tensor]
    scalars: Mapping[int, float]
    engine: Engine | None = None  # by default, the heuristics' first choice
    scratch: int = 0  # bytes at the workspace's start, for tensors that lie there

    def graph(self) -> engines.Graph:
        """The graph on the active device, which can list its engines."""
        return _graph(self.operations, cuda.device().ordinal)

    def offered(self) -> Iterator[Engine]:
        """The heuristics' choices, and then the fallback list."""
        for heuristic in engines.HEURISTICS:
            yield from self._cached(_offered, heuristic)

    def offered_once(self) -> Iterator[Engine]:
        """The same, and not cached. That is quicker for a caller that stops early."""
        for heuristic in engines.HEURISTICS:
            yield from self._cached(_offered_once, heuristic, _outcome.__wrapped__)

    def with_choice(self, nth: int = 0, avoided: Collection[int] = ()) -> Self:
        """This call on the nth configuration offered, not counting some engines."""
        choices = (engine for engine in self.offered() if engine.number not in avoided)
        for count, engine in enumerate(choices):
            if count == nth:
                return self._replace(engine=engine)
        raise _explained(UnsupportedError(_NO_ENGINE), self._dtypes(), cuda.device().ordinal)

    def build(self) -> "_Launchable":
        return _Launchable(self, self._cached(_plan, self.engine or self.with_choice().engine))

    def _dtypes(self) -> frozenset[DType]:
        return frozenset(tensor.dtype for tensor in self.tensors.values())

    def _cached(self, step: Callable[..., Any], argument: Hashable, find: Any = None) -> Any:
        request = step, self.operations, argument, self._dtypes(), cuda.device().ordinal
        outcome = (find or _outcome)(*request)
        if isinstance(outcome, UnsupportedError):
            raise copy.copy(outcome)  # or the cached one would gather tracebacks
        return outcome


def _graph(operations: tuple[Node, ...], device: int) -> engines.Graph:
    return _recent_graph(operations, thread_lease(device).handle)


@functools.lru_cache(8)  # a graph's engines are planned one after another
def _recent_graph(operations: tuple[Node, ...], handle: BaseHandle) -> engines.Graph:
    return engines.Graph(operations, handle)


def _offered(graph: engines.Graph, heuristic: str, _: BaseHandle) -> list[Engine]:
    return list(graph.offered(heuristic))


def _offered_once(graph: engines.Graph, heuristic: str, _: BaseHandle) -> Iterator[Engine]:
    return graph.offered(heuristic)


def _plan(graph: engines.Graph, engine: Engine, handle: BaseHandle) -> ExecutionPlan:
    return graph.plan(engine, handle)


@functools.lru_cache(2 * CACHED_PLANS)
def _outcome(
    step: Callable[..., Any],
    operations: tuple[Node, ...],
    argument: Hashable,
    dtypes: frozenset[DType],
    device: int,
) -> Any:
    """The result of a step of planning, or why cuDNN refused it. Either is slow to find."""
    try:
        with cuda.outside_capture():
            return step(_graph(operations, device), argument, thread_lease(device).handle)
    except (UnsupportedError, StatusError) as error:
        explained = _explained(error, dtypes, device)
        if not isinstance(explained, UnsupportedError):
            raise
        return copy.copy(explained)


def _explained(error: Exception, dtypes: Collection[DType], device: int) -> Exception:
    for dtype in dtypes:
        if reason := capabilities.of_graphs(dtype, device):
            return MachineLimitError(reason)
    if isinstance(error, StatusError) and "NOT_SUPPORTED" in error.status_name:
        return UnsupportedError(f"{_NO_ENGINE}: {error}")
    return error


class _Launchable(NamedTuple):
    call: GraphCall
    plan: ExecutionPlan
    function: str = "cudnnBackendExecute"

    @property
    def workspace(self) -> int:
        return self.call.scratch + self.plan.workspace

    def prepare(self, handle: BaseHandle) -> Launch:
        call, plan = self.call, self.plan
        scalars = {
            uid: ctypes.c_int32(value) if isinstance(value, Int32) else ctypes.c_float(value)
            for uid, value in call.scalars.items()
        }
        pack = VariantPack(list(call.tensors), scalars)
        slots = [(pack.slot(uid), *tensor.place) for uid, tensor in call.tensors.items()]
        slots.append((pack.workspace, WORKSPACE, call.scratch))
        owners = (as_pointer(item.pointer.value) for item in (handle, plan.descriptor))
        execute = functools.partial(raw.undeclared(self.function), *owners, pack.pointer)

        def start(_alive: object = pack) -> int:
            with plan.lock:
                return execute()  # type: ignore[no-any-return]

        return Launch(start, functools.partial(raw.check, self.function), slots, pack.renew, plan)
