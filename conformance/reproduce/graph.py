"""A graph's descriptors, plan and execution as C++."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

from conformance.cases.case import Case
from conformance.cases.engines import engine_of, has_engines, pins_one
from conformance.reproduce.calls import Calls
from conformance.reproduce.code import Code
from conformance.reproduce.literals import braced, literal
from cudnn_ctypes import raw
from cudnn_ctypes._internal.calls import Engine, GraphCall
from cudnn_ctypes._internal.graphs import (
    WORKSPACE,
    Float32,
    Int32,
    Node,
    attribute_name,
    attribute_type,
)

_IN_EVERY_TENSOR = ("unique_id", "data_type", "dimensions", "strides", "byte_alignment")
_PLAIN_TYPES = {bool: "bool", int: "int64_t", float: "double", Float32: "float"}
_ALWAYS_USED = {
    "Descriptor": "CUDNN_TYPE_BACKEND_DESCRIPTOR",
    "cudnnHandle_t": "CUDNN_TYPE_HANDLE",
    "char *": "CUDNN_TYPE_VOID_PTR",
    "int64_t": "CUDNN_TYPE_INT64",
    "cudnnDataType_t": "CUDNN_TYPE_DATA_TYPE",
}


class GraphPrinter:
    """`widening` has the numerical notes that the program's bounds do not allow for."""

    def __init__(self, case: Case, calls: Calls, code: Code, widening: Sequence[str]) -> None:
        self._case, self._calls, self._code, self._widening = case, calls, code, widening
        self._nodes: dict[Node, str] = {}
        self._stems: dict[int, str] = {}  # of the tensors' names, by unique id
        code.types |= _ALWAYS_USED

    def add(self, call: GraphCall) -> None:
        real = {uid: t for uid, t in call.tensors.items() if t.view.buffer != WORKSPACE}
        self._stems = {uid: f"{self._calls.owner(tensor)}_desc" for uid, tensor in real.items()}
        operations = ", ".join(map(self._node, call.operations))
        listed = f"std::vector<Descriptor>{{ {operations} }}"
        graph = self._describe("graph", "OPERATIONGRAPH", handle="handle", ops=listed)
        plan = self._plan(graph)
        size = self._code.new_name("bytes")
        self._code.setup += [
            f"int64_t {size};",
            f"get({plan}, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, &{size}, 1);",
        ]
        scratch = f" + {call.scratch}" * bool(call.scratch)
        workspace = self._code.workspace(size + scratch)
        places = {uid: self._scalar(uid, value) for uid, value in call.scalars.items()}
        for uid, tensor in call.tensors.items():
            in_scratch = f"{workspace}.data + {tensor.view.offset * tensor.dtype.itemsize}"
            places[uid] = self._calls.address(tensor) if uid in real else in_scratch
        pack = self._describe(
            "pack",
            "VARIANT_PACK",
            unique_ids=f"Ints{literal(tuple(places))}",
            data_pointers=f"std::vector<char *>{{ {', '.join(places.values())} }}",
            workspace=f"{workspace}.data{scratch}",
        )
        status, verdict = self._code.new_name("status"), "FAIL"
        if has_engines(self._case):  # some engines decline a problem only at its launch
            verdict = f"{status} / 1000 * 1000 == CUDNN_STATUS_NOT_SUPPORTED ? NO_VERDICT : FAIL"
        self._code.launches += [
            f"cudnnStatus_t {status} = cudnnBackendExecute(handle, {plan}, {pack});",
            f'check({status}, "cudnnBackendExecute", {verdict});',
        ]

    def _scalar(self, uid: int, value: float) -> str:
        name = self._code.new_name(f"scalar{uid}")
        c_type = "int32_t" if isinstance(value, Int32) else "float"
        self._code.setup.append(f"{c_type} {name} = {literal(value)};")
        return f"(char *)&{name}"

    def _plan(self, graph: str) -> str:
        case = self._case
        if has_engines(case) and pins_one(case):
            return self._pinned_plan(graph, Engine.parse(case["engine"]))
        plan, engine, index = map(self._code.new_name, ("plan", "engine", "engine_index"))
        tests = [f"!{self._declares(engine, self._widening)}"] if self._widening else []
        if has_engines(case):
            tests += [f"{index} == {engine_of(case)}"] * engine_of(case).isdigit()
            self._code.may_vary = self._declares(engine, ["NONDETERMINISTIC"])
        self._register(raw.CUDNN_HEUR_MODE_A)
        suits = f"[&] {{ return {' && '.join(tests) or 'true'}; }}"
        self._code.setup += [
            f"Descriptor {engine};",
            f"int64_t {index};",
            f"Descriptor {plan} = first_choice(handle, {graph}, {engine}, {index}, {suits});",
        ]
        return plan

    def _pinned_plan(self, graph: str, engine: Engine) -> str:
        index = self._value(engine.number)
        chosen = self._describe("engine", "ENGINE", operation_graph=graph, global_index=index)
        knobs = []
        for name, value in engine.knobs:
            self._code.types["cudnnBackendKnobType_t"] = "CUDNN_TYPE_KNOB_TYPE"
            knob = (
                f"cudnnBackendKnobType_t({name})" if name.isdigit() else f"CUDNN_KNOB_TYPE_{name}"
            )
            knobs.append(
                self._describe("knob", "KNOB_CHOICE", knob_type=knob, knob_value=self._value(value))
            )
        choices = {"knob_choices": f"std::vector<Descriptor>{braced(knobs)}"} if knobs else {}
        config = self._describe("config", "ENGINECFG", engine=chosen, **choices)
        if self._widening:
            self._code.has_other_bounds = self._declares(chosen, self._widening)
        self._code.may_vary = self._declares(chosen, ["NONDETERMINISTIC"])
        return self._describe("plan", "EXECUTION_PLAN", handle="handle", engine_config=config)

    def _declares(self, engine: str, notes: Sequence[str]) -> str:
        members = [self._value(getattr(raw, f"CUDNN_NUMERICAL_NOTE_{note}")) for note in notes]
        return f"declares({engine}, {{ {', '.join(members)} }})"

    def _node(self, node: Node) -> str:
        """Equal nodes share one descriptor, as they do in the wrapper."""
        if node not in self._nodes:
            given = dict(node.attributes)
            if node.kind == "TENSOR":
                self._nodes[node] = self._tensor(given)
            else:
                values = {name: self._value(value) for name, value in given.items() if value != ()}
                is_operation = node.kind.startswith("OPERATION_")
                stem = "op" if is_operation else f"{node.kind.lower()}_desc"
                self._nodes[node] = self._describe(stem, node.kind, **values)
        return self._nodes[node]

    def _tensor(self, given: dict[str, Any]) -> str:
        uid = given["unique_id"]
        arguments = [literal(given.pop(name)) for name in _IN_EVERY_TENSOR]
        if given:
            arguments.append(_attributes("TENSOR", {k: self._value(v) for k, v in given.items()}))
        name = self._code.new_name(self._stems.get(uid, f"t{uid}"))
        self._code.setup.append(f"Descriptor {name} = tensor({', '.join(arguments)});")
        return name

    def _describe(self, stem: str, kind: str, /, **values: str) -> str:
        name, listed = self._code.new_name(stem), _attributes(kind, values)
        line = f"Descriptor {name} = describe(CUDNN_BACKEND_{kind}_DESCRIPTOR, {listed});"
        self._code.setup.append(line)
        return name

    def _value(self, value: Any) -> str:
        """An expression whose C type selects the attribute type that the wrapper would pass."""
        if isinstance(value, Node):
            return self._node(value)
        if isinstance(value, tuple) or type(value) is int:
            return f"Ints{literal(value if isinstance(value, tuple) else (value,))}"
        c_type = self._register(value)
        is_typed = isinstance(value, Enum | bool)
        return literal(value) if is_typed else f"{c_type}({literal(value)})"

    def _register(self, value: Any) -> str:
        kind: type = type(value)
        c_type = _PLAIN_TYPES.get(kind, kind.__name__)
        self._code.types[c_type] = literal(attribute_type(kind)[0])
        return c_type


def _attributes(kind: str, values: dict[str, str]) -> str:
    pairs = ((literal(attribute_name(kind, name)), value) for name, value in values.items())
    # Only a long list of values may be broken.
    texts = (f"{{{n}, {value}}}" if "{ " in value else braced([n, value]) for n, value in pairs)
    return f"{{ {', '.join(texts)} }}"
