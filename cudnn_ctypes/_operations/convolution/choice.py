"""Which engines and algorithms may compute a convolution by default."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

from cudnn_ctypes._device import cuda
from cudnn_ctypes._errors import StatusError, UnsupportedError
from cudnn_ctypes._execution.tasks import LAUNCH_BOUND
from cudnn_ctypes._graph.calls import GraphCall
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._legacy.calls import LegacyCall
from cudnn_ctypes._legacy.handle import BaseHandle
from cudnn_ctypes._operations.convolution import hazards
from cudnn_ctypes._operations.convolution.algorithms import legacy_call, uses_tensor_cores
from cudnn_ctypes._operations.convolution.calls import Problem, graph_call, keeps_precision

MOST_WORKSPACE = 2**30  # bytes
_UNWANTED_NOTES = ("NONDETERMINISTIC", "REDUCED_PRECISION_REDUCTION", "FFT", "WINOGRAD")
# Plain sums that repeat, the faster first.
_ALGORITHMS = {
    "forward": ("implicit_precomp_gemm", "implicit_gemm"),
    "backward_data": ("algo_1",),
    "backward_filter": ("algo_1",),
}


def nth_graph_call(problem: Problem, tf32: bool, nth: int) -> GraphCall:
    """The problem on one of the engines that are fit for it, in the heuristics' order."""
    call = graph_call(problem)
    if nth:
        engines = _all_fit(problem, tf32, cuda.device())
    else:
        with cuda.outside_capture():
            engines = list(itertools.islice(_fit(problem, tf32, GraphCall.offered_once), 1))
    if nth < len(engines):
        return call._replace(engine=engines[nth])
    if not engines:
        call.with_choice().build()  # it raises any reason of this machine's
    raise UnsupportedError(
        "cuDNN has no engine for this convolution that repeats, keeps its precision "
        f"and needs at most {MOST_WORKSPACE >> 30} GiB of workspace"
    )


@functools.lru_cache(8)  # `bind` asks for one after another
def _all_fit(problem: Problem, tf32: bool, _: cuda.Device) -> list[Engine]:
    return list(_fit(problem, tf32, GraphCall.offered))


def _fit(
    problem: Problem, tf32: bool, offered: Callable[[GraphCall], Iterator[Engine]]
) -> Iterator[Engine]:
    call, seen = graph_call(problem), set()
    for engine in itertools.chain(offered(call), _by_index(call)):
        if engine not in seen and _is_fit(engine, problem, tf32):
            seen.add(engine)
            with contextlib.suppress(UnsupportedError, StatusError):
                if call._replace(engine=engine).build().workspace <= MOST_WORKSPACE:
                    yield engine


def _by_index(call: GraphCall) -> Iterator[Engine]:
    """Lazily, as the first that is offered mostly serves."""
    with cuda.outside_capture():
        engines = list(call.graph().by_index())
    yield from (engine for engine in engines if not engine.is_compiled)


def _is_worth_compiling(engine: Engine, problem: Problem) -> bool:
    """Such depthwise engines are several times the fastest. Those on tensor cores have defects."""
    is_large = max(problem.tensors[part].view.size for part in "xy") >= LAUNCH_BOUND
    is_ordinary = problem.geometry.before == problem.geometry.after
    return is_large and is_ordinary and "TENSOR_CORE" not in engine.numerical_notes


def _is_fit(engine: Engine, problem: Problem, tf32: bool) -> bool:
    return (
        (not engine.is_compiled or _is_worth_compiling(engine, problem))
        and not any(note.startswith(_UNWANTED_NOTES) for note in engine.numerical_notes)
        and keeps_precision(engine, problem.dtype, tf32)
        and not hazards.avoids(problem, str(engine.number), engine.numerical_notes)
    )


def safe_legacy_call(
    problem: Problem, algorithm: str | None, tf32: bool, handle: BaseHandle
) -> LegacyCall:
    """The call with a user's algorithm, or else with a plain sum that repeats."""

    def call_with(name: str) -> LegacyCall:
        # An algorithm picks its own engine, and only some on the tensor cores are hazards.
        is_safe = not hazards.avoids(problem, f"legacy_{name}", ["TENSOR_CORE"])
        return legacy_call(
            problem, name, is_safe and uses_tensor_cores(problem.dtype, tf32), handle
        )

    if algorithm is not None:
        return call_with(algorithm)
    reasons = []
    for name in _ALGORITHMS[problem.direction]:
        try:
            if (call := call_with(name)).build().workspace <= MOST_WORKSPACE:
                return call
            reasons.append(f"{name} needs a workspace of over {MOST_WORKSPACE >> 30} GiB")
        except StatusError as error:
            reasons.append(f"{name}: {error}")
    raise UnsupportedError(f"no default algorithm takes these tensors: {'; '.join(reasons)}")
