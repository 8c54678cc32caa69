"""An activation through the legacy call."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields

from cudnn_ctypes._arguments import Ints
from cudnn_ctypes._device.views import simplified
from cudnn_ctypes._execution.blended import BlendedTask
from cudnn_ctypes._execution.repairs import Repair
from cudnn_ctypes._execution.tasks import Task, flattened, power_of_two_within
from cudnn_ctypes._legacy.calls import LegacyCall
from cudnn_ctypes._legacy.flat import FlatCall
from cudnn_ctypes._legacy.handle import Call
from cudnn_ctypes._operations.activation.calls import FORMS, recipe
from cudnn_ctypes._operations.activation.expressions import Expression
from cudnn_ctypes._operations.activation.graph import GraphActivation
from cudnn_ctypes._operations.activation.hazards import gives_wrong_values

LEAST_FOR_FORMULA = 2**22  # elements


@dataclass(frozen=True, kw_only=True)
class LegacyActivation(BlendedTask):
    mode: str
    coef: tuple[float, ...]
    nan: str
    # On large arrays this is cheaper than a repair. Its plans are compiled for one size each, so
    # it gets only the powers of two, of which there are few.
    formula: Expression | None = None

    def staging(self) -> Mapping[str, Ints]:
        views = simplified(list(self.views.values()))
        # The gradient takes one layout for all four tensors, and strides work up to rank 5.
        alike = self.direction == "forward" or len({view.strides for view in views}) == 1
        if alike and len(views[0].shape) <= 5 and all(view.ascending for view in views):
            return {}
        return self.packed_like_out()

    def parts(self) -> Sequence[Task]:
        is_flat = all(view.strides == (1,) for view in self.views.values())
        if not (self.formula and is_flat and self.out.size >= LEAST_FOR_FORMULA):
            return super().parts()
        head, rest = self.divided(self.along(0), power_of_two_within(self.out.size))
        shared = {field.name: getattr(head, field.name) for field in fields(BlendedTask)}
        return [GraphActivation(formula=self.formula, tiled=False, **shared), rest]

    def cudnn_calls(self) -> Iterable[LegacyCall]:
        settings, tensors = recipe(self.mode, self.coef, self.nan), flattened(self.views)
        yield FORMS[self.direction].call([settings], self.legacy_tensors(tensors), self.blend)

    def flat_call(self) -> Call | None:
        (call,) = self.cudnn_calls()
        return None if self.is_repaired and self.repair() else FlatCall(call)

    def repair(self) -> Repair | None:
        if not gives_wrong_values(self.mode, self.direction):
            return None
        return Repair(__package__, f"{self.mode}_{self.direction}", "x", self.coef, simplified)
