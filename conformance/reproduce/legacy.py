"""A legacy call as C++."""

import itertools
from typing import Any

from conformance.reproduce.calls import Calls
from conformance.reproduce.code import Code
from conformance.reproduce.literals import literal
from cudnn_ctypes._internal.calls import LegacyCall, Recipe, Scalar, Tensor, Workspace


class LegacyPrinter:
    def __init__(self, calls: Calls, code: Code) -> None:
        self._calls, self._code = calls, code
        self._descriptors: dict[Recipe, str] = {}

    def add(self, call: LegacyCall) -> None:
        for recipe, following in itertools.pairwise(call.arguments):
            if isinstance(recipe, Recipe) and isinstance(following, Tensor):
                is_its_own = recipe.kind in ("Tensor", "Filter")
                self._descriptor(recipe, self._calls.owner(following) if is_its_own else "")
        self._code.launches += [
            f"cudnnStatus_t status = {call.function}({self._arguments(call)});",
            f'check(status, "{call.function}", FAIL);',
        ]

    def _arguments(self, call: LegacyCall) -> str:
        return ", ".join(["handle", *map(self._argument, call.arguments)])

    def _argument(self, argument: Any) -> str:
        if argument is None:
            return "nullptr"
        if isinstance(argument, Recipe):
            return self._descriptor(argument)
        if isinstance(argument, Tensor):
            return self._calls.address(argument)
        if isinstance(argument, Workspace):
            return self._workspace(argument)
        if isinstance(argument, Scalar):
            name = self._code.new_name("factor")
            c_type = "double" if argument.dtype.itemsize == 8 else "float"
            self._code.setup.append(f"const {c_type} {name} = {literal(argument.value)};")
            return f"&{name}"
        return literal(argument)

    def _descriptor(self, recipe: Recipe, stem: str = "") -> str:
        if recipe not in self._descriptors:
            name = self._code.new_name(f"{stem or recipe.kind.lower()}_desc")
            self._descriptors[recipe] = name
            self._code.setup += [
                f"cudnn{recipe.kind}Descriptor_t {name};",
                f"CHECK(cudnnCreate{recipe.kind}Descriptor(&{name}));",
            ]
            for function, arguments in recipe.setters:
                values = ", ".join(map(_setting, arguments))
                self._code.setup.append(f"CHECK({function}({name}, {values}));")
        return self._descriptors[recipe]

    def _workspace(self, workspace: Workspace) -> str:
        """The program asks for the size itself, since it varies with the release and the GPU."""
        size = str(workspace.size)
        if query := workspace.query:
            size, arguments = self._code.new_name("bytes"), self._arguments(query)
            self._code.setup += f"size_t {size};", f"CHECK({query.function}({arguments}, &{size}));"
        name = self._code.workspace(size)
        return f"{name}.data, {name}.size"


def _setting(value: Any) -> str:
    return (
        f"std::vector<int>{literal(value)}.data()" if isinstance(value, tuple) else literal(value)
    )
