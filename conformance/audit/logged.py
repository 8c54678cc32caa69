"""A logged call, and what each operation's `from_log` needs to make a case of it.

`from_log.read(call)` returns a `Reading`, or None if the call is another operation's. It raises
`NoCaseError` for a call of its own that no id describes.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from conformance.audit.fields import Field, NoCaseError, parsed
from conformance.cases.blended import OUT
from conformance.cases.case import Case
from conformance.cases.layouts import MISALIGNED, PACKED, strided, view_of
from conformance.cases.numerics import FORMATS, Ints
from conformance.cases.operation import Operation
from cudnn_ctypes._internal.calls import Engine, Tensor, Tensors, View
from cudnn_ctypes._internal.graphs import ALIGNMENT

_DTYPES = {"half": "float16", "float": "float32", "double": "float64"}
_UNSET = -1  # as a knob's value
USUAL_LAYOUTS = (*PACKED, *MISALIGNED)
_KNOB, _NODE = "CUDNN_KNOB_TYPE_", "CUDNN_BACKEND_OPERATION_"


class Reading(NamedTuple):
    case: Case  # with `engine=` only for a legacy algorithm, which is the program's own choice
    assumed: tuple[str, ...] = ()  # what the log does not say


class LoggedTensor(NamedTuple):
    view: View  # its offset only gives it its alignment
    dtype: str
    address: int = 0

    @staticmethod
    def of(
        shape: Ints, strides: Ints, type_name: str, address: int, declared: int
    ) -> "LoggedTensor":
        """`declared` is the alignment that cuDNN was told of, which may be less than the real."""
        if len(shape) != len(strides) or min(shape, default=0) < 1 or min(strides) < 0:
            raise NoCaseError("it has an empty tensor, or a negative stride")
        name = type_name.removeprefix("CUDNN_DATA_").lower()
        dtype = _DTYPES.get(name, name)
        if dtype not in FORMATS:
            raise NoCaseError(f"it has {dtype} data")
        alignment = min(declared, address & -address or ALIGNMENT)
        offset = alignment // FORMATS[dtype].dtype.itemsize if alignment < ALIGNMENT else 0
        return LoggedTensor(View(shape, strides, offset), dtype, address)

    @property
    def shape(self) -> Ints:
        return self.view.shape


@dataclass
class LoggedCall:
    function: str
    text: str | None  # None where cuDNN cut the record off
    json_text: str = ""  # of the graph, which the engines that compile at run time add

    @cached_property
    def fields(self) -> Field:
        if self.text is None:
            raise NoCaseError("its record is cut off")
        return parsed(self.text)

    @cached_property
    def json(self) -> Any:
        return json.loads(parsed(self.json_text)["apiLog"].text) if self.json_text else None

    @cached_property
    def _engine(self) -> Field | None:
        plan = self.fields.get("executionPlan")
        return plan["engcfg"]["engine"] if plan else None

    @property
    def nodes(self) -> list[Field]:
        """A graph's operations. A legacy call has none."""
        children = self._engine["opGraph"].children if self._engine else []
        return [child for child in children if child.type.startswith(_NODE)]

    @property
    def kinds(self) -> list[str]:
        """Of the nodes, such as CONVOLUTION_FORWARD."""
        return [kind_of(node.type) for node in self.nodes]

    @property
    def engine(self) -> str | None:
        """As `engine=` has it."""
        if self.text is None and self.json:
            number, knobs = self.json["engine"]["engineId"], self.json["engine"]["knobChoices"]
        elif self._engine:
            number, given = self._engine.number("engine_id"), self._engine.get("knobDesc")
            knobs = {knob.name: knob.text for knob in (given.children if given else ())}
        else:
            return None
        pairs = ((name.removeprefix(_KNOB), int(value)) for name, value in knobs.items())
        return str(Engine(int(number), tuple(sorted(pair for pair in pairs if pair[1] != _UNSET))))

    def has_note(self, note: str) -> bool:
        notes = self._engine and self._engine.get("numericalNotes")
        return bool(notes and notes.get(f"CUDNN_NUMERICAL_NOTE_{note}"))

    @property
    def architecture(self) -> str | None:
        """The GPU's compute capability, such as 9.0."""
        handle = self.fields.get("handle") if self.text else None
        device = handle and handle.get("deviceProp")
        if not (device and device.get("deviceVer")):
            return None
        major, minor = divmod(int(device.number("deviceVer")) // 10, 10)
        return f"{major}.{minor}"

    def address(self, name: str) -> int:
        """Of a legacy call's argument. It is 0 for a null pointer."""
        found = self.fields.get(name)
        return int(found.text, 16) if found else 0

    def address_of(self, uid: str) -> int:
        pack = self.fields.get("variantPack") if self.text else None
        found = pack and pack.get(f"Uid={uid}")
        return int(found.text, 16) if found else 0

    def operand(self, descriptor: Field) -> LoggedTensor:
        """A graph's tensor."""
        sizes = descriptor.ints("dimA"), descriptor.ints("strideA")
        address = self.address_of(descriptor["uid"].text)
        alignment = int(descriptor.number("alignmentInBytes"))
        return LoggedTensor.of(*sizes, descriptor.word("type", "DATA_"), address, alignment)

    def argument(self, name: str, data: str = "") -> LoggedTensor:
        """A legacy call's tensor: NAMEDesc, with its memory at NAMEData unless `data` is given."""
        descriptor, address = self.fields[f"{name}Desc"], self.address(data or f"{name}Data")
        shape = descriptor.ints("dimA")
        if descriptor.get("format"):  # a filter
            last = descriptor.word("format", "TENSOR_") == "nhwc"
            strides = view_of("nhwc" if last else "nchw", shape).strides
        else:
            strides = descriptor.ints("strideA")
        dtype = descriptor.word("dataType", "DATA_")
        return LoggedTensor.of(shape, strides, dtype, address, ALIGNMENT)


def kind_of(type_name: str) -> str:
    return type_name.removeprefix(_NODE).removesuffix("_DESCRIPTOR")


def is_virtual(descriptor: Field) -> bool:
    return descriptor["isVirtual"].text == "true"


def blend_in(fields: Field) -> dict[str, float]:
    return {name: fields.number(name) + 0.0 for name in ("alpha", "beta")}


def nan_option(settings: Field, name: str) -> str:
    return "propagate" if settings.word(name, "") == "propagate_nan" else "ignore"


def laid_out(
    case: Case, tensors: Mapping[str, LoggedTensor], choices: Mapping[str, Iterable[str]]
) -> Case:
    """Give a case the strides and alignment of the logged tensors.

    Each option of `choices` gets the value that fits most of them, and `strides=` has the rest.
    """
    case = case.operation.normalized(case)
    views = {name: _view_in(case, name, tensor) for name, tensor in tensors.items()}

    def fit(other: Case) -> tuple[int, int]:
        pairs = [(_view_of(other, name), view) for name, view in views.items()]
        return sum(_is_alike(*pair) for pair in pairs), sum(a == b for a, b in pairs)

    for name, values in choices.items():
        case = max([case, *(case.but(None, **{name: value}) for value in values)], key=fit)
    unlike = {n: view for n, view in views.items() if not _is_alike(_view_of(case, n), view)}
    return with_strides(case, unlike)


def blended_case(
    operation: Operation,
    mode: str,
    tensors: Mapping[str, LoggedTensor],
    options: Mapping[str, Any],
    shape: Ints | None = None,
) -> Case:
    """The case of a call with one output, which has the shape of the case unless that is given."""
    first, out = next(iter(tensors.values())), tensors[OUT]
    direction = operation.directions["dy" in tensors]
    case = Case(operation, mode, direction, out.dtype, shape or out.shape, options)
    case = laid_out(case, tensors, dict.fromkeys(("in", "out"), USUAL_LAYOUTS))
    return case.but(inplace=first == out and bool(out.address) and case["in"] == case["out"])


def tensors_of(case: Case) -> Tensors:
    """As the suite would submit them, each in memory of its own."""
    return {
        name: Tensor(view_of(tensor.layout, tensor.shape), tensor.format.dtype)
        for name, tensor in case.tensors.items()
    }


def with_strides(case: Case, views: Mapping[str, View]) -> Case:
    entries = [f"{name}:{strided(view)}" for name, view in views.items()]
    return case.but(strides=",".join(filter(None, [case["strides"], *entries])) or None)


def _view_in(case: Case, name: str, tensor: LoggedTensor) -> View:
    """A packed tensor may have more axes of length 1 in the log than in the case."""
    if name not in case.tensors:
        raise NoCaseError(f"no such case has a tensor {name}")
    (shape, format, *_), view = case.tensors[name], tensor.view
    if tensor.dtype != format.name:
        raise NoCaseError(f"its {name} is {tensor.dtype}, where a case has {format.name}")
    if view.shape == shape:
        return view
    is_packed = view.is_packed(range(len(view.shape)))
    if not is_packed or [n for n in view.shape if n > 1] != [n for n in shape if n > 1]:
        raise NoCaseError(f"its {name} has another shape than in a case")
    return view.reshape(shape)


def _view_of(case: Case, name: str) -> View:
    tensor = case.tensors[name]
    view = view_of(tensor.layout, tensor.shape)
    return view._replace(offset=view.offset % (ALIGNMENT // tensor.format.dtype.itemsize))


def _is_alike(one: View, other: View) -> bool:
    return (one.steps, one.offset) == (other.steps, other.offset)
