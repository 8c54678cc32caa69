"""Which engines and algorithms compute a normalization, and in what order they are tried."""

import math
from collections.abc import Iterator
from dataclasses import replace

from cudnn_ctypes._execution.tasks import LAUNCH_BOUND
from cudnn_ctypes._graph.engines import Engine
from cudnn_ctypes._operations.norm.calls import BY_CHANNEL
from cudnn_ctypes._operations.norm.tasks import Norm

# The graph's configurations that are tried. Each is compiled at run time.
TRIED_IF_SMALL, TRIED_IF_LARGE = 3, 6


def tasks_for(task: Norm, engine: int | str | None) -> Iterator[Norm]:
    """The task on each engine that a user's `engine` stands for, the default first."""
    is_large = task.views["x"].size >= LAUNCH_BOUND
    graphs = [
        replace(task, engine=nth) for nth in range(TRIED_IF_LARGE if is_large else TRIED_IF_SMALL)
    ]
    legacy = [replace(task, engine=algorithm) for algorithm in _algorithms(task)]
    if engine is None and task.mode == "batch":  # the legacy calls need no compiling
        yield from legacy
        yield from (replace(graph, last_resort=not is_large) for graph in graphs)
    elif engine is None:
        yield from graphs
        if task.mode in BY_CHANNEL:  # it takes a launch for each image
            yield replace(legacy[0], last_resort=True)
    elif engine in ("graph", "legacy"):
        yield from graphs if engine == "graph" else legacy
    elif isinstance(engine, str) and engine.startswith("legacy_"):
        yield replace(task, engine=engine.removeprefix("legacy_"))
    else:
        yield replace(task, engine=Engine.named(engine))


def _algorithms(task: Norm) -> list[str]:
    """PyTorch's choice comes first."""
    found = ["spatial"]
    if task.is_channels_last and "inverse_std" in task.views:
        found.insert(0, "spatial_persistent")
    if math.prod(task.views["x"].shape[2:]) == 1 and not task.has_many_images:
        found.insert(0, "per_activation")
    return found
