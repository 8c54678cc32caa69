"""Write cudnn_ctypes/_bindings from the installed wheel's headers, as Clang reads them.

python tests/support/generate_bindings.py
"""

import ctypes
import itertools
import re
import tempfile
from ctypes import POINTER, c_char_p, c_int, c_void_p
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from clang.cindex import CursorKind, Index, TypeKind

BINDINGS = Path(__file__).resolve().parents[2] / "cudnn_ctypes" / "_bindings"
WANTED_HEADERS = re.compile(r"cudnn_(graph|ops|cnn)(_v9)?\.h")
LINE_LENGTH = 100
STATUS = "status"  # as a result, to tell it from other integers

# All that cuDNN's headers take from libc and CUDA.
STUBS = {
    "stddef.h": "typedef __SIZE_TYPE__ size_t;",
    "stdint.h": "".join(
        f"typedef __INT{bits}_TYPE__ int{bits}_t; typedef __UINT{bits}_TYPE__ uint{bits}_t;"
        for bits in (8, 16, 32, 64)
    ),
    "library_types.h": "typedef enum { MAJOR_VERSION } libraryPropertyType;",
    "cuda_runtime_api.h": """
        #include <stddef.h>
        #include <library_types.h>
        typedef struct CUstream_st *cudaStream_t;
        typedef struct CUgraph_st *cudaGraph_t;
    """,
}
# The ctypes names, for 64-bit Linux.
SCALARS = {
    TypeKind.INT: "c_int",
    TypeKind.UINT: "c_uint",
    TypeKind.LONG: "c_int64",
    TypeKind.LONGLONG: "c_int64",
    TypeKind.ULONG: "c_size_t",
    TypeKind.ULONGLONG: "c_size_t",
    TypeKind.FLOAT: "c_float",
    TypeKind.DOUBLE: "c_double",
}
NAMES = {getattr(ctypes, name): name for name in (*SCALARS.values(), "c_char_p", "c_void_p")}


class Header(NamedTuple):
    version: str
    enums: dict[str, dict[str, int]]
    functions: dict[str, tuple[Any, tuple[Any, ...]]]  # the result and the arguments


class NotSimpleError(Exception):
    """A type that needs a declaration of its own, such as a callback or a struct by value."""


def installed_headers() -> Path:
    wheel, *_ = find_spec("nvidia.cudnn").submodule_search_locations
    return Path(wheel, "include")


def read(include: Path) -> Header:
    enums, functions = {}, {}
    for node in parse(include / "cudnn.h").cursor.get_children():
        if not WANTED_HEADERS.fullmatch(Path(node.location.file.name).name):
            continue
        if node.kind == CursorKind.TYPEDEF_DECL:
            declaration = node.underlying_typedef_type.get_canonical().get_declaration()
            if declaration.kind == CursorKind.ENUM_DECL:
                enums[node.spelling] = members(declaration)
        elif node.kind == CursorKind.FUNCTION_DECL:
            try:
                functions[node.spelling] = prototype(node)
            except NotSimpleError:
                continue
    text = (include / "cudnn_version.h").read_text()
    parts = re.findall(r"#define CUDNN_(?:MAJOR|MINOR|PATCHLEVEL) +(\d+)", text)
    return Header(".".join(parts), enums, functions)


def parse(path: Path) -> Any:
    with tempfile.TemporaryDirectory() as stubs:
        for name, text in STUBS.items():
            Path(stubs, name).write_text(f"#pragma once\n{text}\n")
        unit = Index.create().parse(path, ["-xc", "-nostdinc", f"-I{stubs}"])
    # After an error, Clang would go on with `int` for whatever it did not understand.
    if errors := [str(note) for note in unit.diagnostics if note.severity >= note.Error]:
        raise ValueError("\n".join(errors))
    return unit


def members(enum: Any) -> dict[str, int]:
    nodes = enum.get_children()
    return {node.spelling: node.enum_value for node in nodes if node.kind.is_declaration()}


def prototype(function: Any) -> tuple[Any, tuple[Any, ...]]:
    result = function.result_type
    arguments = tuple(as_ctypes(argument.type) for argument in function.get_arguments())
    return STATUS if result.spelling == "cudnnStatus_t" else as_ctypes(result), arguments


def as_ctypes(c_type: Any) -> Any:
    c_type = c_type.get_canonical()
    if c_type.kind == TypeKind.VOID:
        return None
    if c_type.kind in SCALARS:
        return getattr(ctypes, SCALARS[c_type.kind])
    if c_type.kind == TypeKind.ENUM and c_type.get_size() == ctypes.sizeof(c_int):
        return c_int
    if c_type.kind == TypeKind.INCOMPLETEARRAY:
        return POINTER(as_ctypes(c_type.element_type))
    if c_type.kind != TypeKind.POINTER:
        raise NotSimpleError(c_type.spelling)
    target = c_type.get_pointee()
    if target.kind in (TypeKind.VOID, TypeKind.RECORD):
        return c_void_p
    if target.kind in (TypeKind.CHAR_S, TypeKind.CHAR_U):
        return c_char_p
    return POINTER(as_ctypes(target))


def sources(header: Header) -> dict[str, str]:
    """The text of each generated file, by name, laid out as `ruff format` would."""
    notice = (
        f"Generated from the headers of cuDNN {header.version}. Do not edit; run\n"
        "`python tests/support/generate_bindings.py`."
    )
    files = {
        "enums.py": ("The values of cuDNN's enums", enum_lines(header)),
        "prototypes.py": ("The signatures of cuDNN's functions", prototype_lines(header)),
    }
    return {
        name: "\n".join([f'"""{title}, under their C names.\n\n{notice}\n"""', "", *lines, ""])
        for name, (title, lines) in files.items()
    }


def enum_lines(header: Header) -> list[str]:
    lines = ["ENUMS: dict[str, dict[str, int]] = {"]
    for name, values in header.enums.items():
        # Python names a value after the first of its aliases; the longest says most.
        ordered = sorted(values, key=lambda member: (values[member], -len(member)))
        lines += [f'    "{name}": {{', *(f'        "{m}": {values[m]},' for m in ordered), "    },"]
    return [*lines, "}"]


def prototype_lines(header: Header) -> list[str]:
    checked, plain, used = [], [], set()
    for name, (result, arguments) in header.functions.items():
        used |= {result, *arguments} - {STATUS, None}
        items = spelled_runs(arguments)
        if result == STATUS:
            checked += entry(name, items)
        else:
            plain += entry(name, [spelled(result), one_line(items)])
    pointers = used - NAMES.keys()
    imported = {NAMES[c_type if c_type in NAMES else c_type._type_] for c_type in used}
    return [
        f"from ctypes import POINTER, {', '.join(sorted(imported))}",
        "from typing import Any",
        "",
        *sorted(f"{spelled(pointer)} = POINTER({spelled(pointer._type_)})" for pointer in pointers),
        "",
        "# The argument types of the functions that return a cudnnStatus_t.",
        "CHECKED: dict[str, tuple[Any, ...]] = {",
        *checked,
        "}",
        "",
        "# The result type and the argument types of the others.",
        "PLAIN: dict[str, tuple[Any, tuple[Any, ...]]] = {",
        *plain,
        "}",
    ]


def spelled(c_type: Any) -> str:
    if c_type is None:
        return "None"
    return NAMES.get(c_type) or f"{spelled(c_type._type_).removeprefix('c')}_p"


def spelled_runs(c_types: tuple[Any, ...]) -> list[str]:
    items = []
    for name, run in itertools.groupby(map(spelled, c_types)):
        count = len(list(run))
        items += [f"*[{name}] * {count}"] if count > 2 else [name] * count
    return items


def one_line(items: list[str]) -> str:
    return f"({', '.join(items)}{',' if len(items) == 1 else ''})"


def entry(name: str, items: list[str]) -> list[str]:
    line = f'    "{name}": {one_line(items)},'
    if len(line) <= LINE_LENGTH:
        return [line]
    return [f'    "{name}": (', *(f"        {item}," for item in items), "    ),"]


if __name__ == "__main__":
    for file_name, source in sources(read(installed_headers())).items():
        (BINDINGS / file_name).write_text(source)
