"""What operations share that have one output, `out = alpha * result + beta * out`, in one dtype."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cudnn_ctypes._arguments import DType, Ints, real
from cudnn_ctypes._device.views import View
from cudnn_ctypes._errors import ArgumentError
from cudnn_ctypes._execution.function import ArrayFunction, Options
from cudnn_ctypes._execution.repairs import Repair, RepairCall
from cudnn_ctypes._execution.tasks import Placement, Split, Task
from cudnn_ctypes._legacy.calls import Blend
from cudnn_ctypes._legacy.handle import Call

OUT = "out"


class BlendedFunction(ArrayFunction[Options]):
    """Its options include `alpha`, `beta` and `engine`."""

    def __init__(self, direction: str, inputs: Sequence[str], in_place: Sequence[str] = ()) -> None:
        super().__init__(direction, inputs, [OUT], dict.fromkeys(in_place, OUT))

    def updated(self, options: Any) -> Mapping[str, str]:
        return {OUT: "beta"} if real("beta", options.beta) else {}

    def task_fields(self, placement: Placement, options: Any) -> dict[str, Any]:
        """What each of this function's tasks is made with."""
        if options.engine not in (None, "legacy", "graph"):
            raise ArgumentError(f"engine must be 'legacy', 'graph' or None, not {options.engine!r}")
        return vars(placement) | {
            "direction": self.direction,
            "blend": Blend.checked(options.alpha, options.beta, placement.dtypes[OUT]),
            "is_repaired": options.engine is None,
        }


@dataclass(frozen=True, kw_only=True)
class BlendedTask(Task):
    direction: str
    blend: Blend
    is_repaired: bool  # otherwise the result is cuDNN's own

    @property
    def out(self) -> View:
        return self.views[OUT]

    @property
    def dtype(self) -> DType:
        return self.dtypes[OUT]

    @abstractmethod
    def cudnn_calls(self) -> Iterable[Call | Task]:
        """The calls that compute the output, rightly or not."""

    def repair(self) -> Repair | None:
        """What mends the outputs that those may get wrong."""
        return None

    def calls(self) -> Iterable[Call | Task]:
        calls = list(self.cudnn_calls())
        if self.is_repaired and (repair := self.repair()):
            old = self.snapshots.get(OUT, self.out)
            views = {**self.views, **dict.fromkeys(self.in_place if self.snapshots else (), old)}
            mend = RepairCall.of(repair, views, old, self.dtype, self.blend)
            calls.insert(0 if repair.runs_first else len(calls), mend)
        return calls

    def wanted_snapshots(self) -> Sequence[str]:
        """A repair may read memory that cuDNN has overwritten by then."""
        repair = self.repair() if self.is_repaired and (self.updated or self.in_place) else None
        return [OUT] if repair and not repair.runs_first else []

    def splits(self) -> Iterable[Split]:
        return map(self.along, range(len(self.out.shape)))

    def packed_like_out(self) -> dict[str, Ints]:
        """The staging that leaves all tensors packed, in the output's order."""
        order = self.out.order
        return {name: order for name, view in self.views.items() if not view.is_packed(order)}
