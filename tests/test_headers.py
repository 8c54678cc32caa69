"""The ctypes declarations agree with the installed wheel's headers, as Clang reads them."""

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_int64, c_size_t, c_void_p
from enum import IntEnum
from importlib.util import find_spec
from pathlib import Path

import pytest

from cudnn_ctypes import _enums
from cudnn_ctypes._prototypes import CHECKED, PLAIN

cindex = pytest.importorskip("clang.cindex")
Kind = cindex.TypeKind

ENUMS = [value for value in vars(_enums).values() if value in IntEnum.__subclasses__()]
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
SCALARS = {
    Kind.VOID: None,
    Kind.INT: c_int,
    Kind.LONG: ctypes.c_long,
    Kind.ULONG: ctypes.c_ulong,
    Kind.FLOAT: c_float,
    Kind.DOUBLE: c_double,
}


@pytest.fixture(scope="module")
def header(tmp_path_factory):
    """The top-level declarations of cudnn.h, by name."""
    stubs = tmp_path_factory.mktemp("stubs")
    for name, text in STUBS.items():
        (stubs / name).write_text(f"#pragma once\n{text}\n")
    (wheel,) = find_spec("nvidia.cudnn").submodule_search_locations
    path = Path(wheel, "include", "cudnn.h")
    unit = cindex.Index.create().parse(path, ["-xc", "-nostdinc", f"-I{stubs}"])
    # After an error, Clang would go on with `int` for whatever it did not understand.
    assert [str(note) for note in unit.diagnostics if note.severity >= note.Error] == []
    return {node.spelling: node for node in unit.cursor.get_children()}


def as_ctypes(c_type):
    c_type = c_type.get_canonical()
    if c_type.kind == Kind.ENUM:
        assert c_type.get_size() == ctypes.sizeof(c_int)
        return c_int
    if c_type.kind == Kind.INCOMPLETEARRAY:
        return POINTER(as_ctypes(c_type.element_type))
    if c_type.kind != Kind.POINTER:
        return SCALARS[c_type.kind]
    target = c_type.get_pointee()
    if target.kind in (Kind.VOID, Kind.RECORD):
        return c_void_p
    return c_char_p if target.kind in (Kind.CHAR_S, Kind.CHAR_U) else POINTER(as_ctypes(target))


def prototype(function):
    """The result and the arguments, with a status told apart from other integers."""
    result = function.result_type
    arguments = tuple(as_ctypes(argument.type) for argument in function.get_arguments())
    return "status" if result.spelling == "cudnnStatus_t" else as_ctypes(result), arguments


def wrong_functions(header, checked, plain):
    declared = {name: ("status", arguments) for name, arguments in checked.items()} | plain
    return [
        name for name in declared if name not in header or prototype(header[name]) != declared[name]
    ]


def wrong_members(header, enum):
    members = header[enum.__name__].underlying_typedef_type.get_declaration().get_children()
    values = {node.spelling: node.enum_value for node in members if node.kind.is_declaration()}
    return [name for name, value in enum.__members__.items() if values.get(name) != value]


def test_every_prototype(header):
    assert "cudnnPoolingBackward" in CHECKED
    assert wrong_functions(header, CHECKED, PLAIN) == []


def test_every_enum_value(header):
    assert _enums.cudnnStatus_t in ENUMS
    assert [name for enum in ENUMS for name in wrong_members(header, enum)] == []


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("cudnnSetActivationDescriptorSwishBeta", (c_void_p, c_float)),
        ("cudnnGetTensorSizeInBytes", (c_void_p, POINTER(c_int))),
        ("cudnnGetTensorSizeInBytes", (c_void_p, POINTER(c_int64))),
        ("cudnnSetStream", (c_void_p,)),
        ("cudnnSetStream", (c_void_p, c_size_t)),
        ("cudnnCreate", (c_void_p,)),
        ("cudnnGetVersion", ()),  # which returns no status
        ("cudnnMisspelled", ()),
    ],
)
def test_a_wrong_prototype_is_caught(header, name, arguments):
    assert wrong_functions(header, {name: arguments}, {}) == [name]


def test_a_wrong_result_is_caught(header):
    assert wrong_functions(header, {}, {"cudnnGetVersion": (c_int, ())}) == ["cudnnGetVersion"]


def test_a_wrong_value_and_a_member_of_another_enum_are_caught(header):
    members = {"CUDNN_TENSOR_NHWC": 1, "CUDNN_TENSOR_NCHW": 2, "CUDNN_DATA_FLOAT": 0}
    wrong = wrong_members(header, IntEnum("cudnnTensorFormat_t", members))
    assert wrong == ["CUDNN_TENSOR_NCHW", "CUDNN_DATA_FLOAT"]
