"""The generated declarations agree with the installed wheel's headers, whichever 9.x it is."""

import ast
import re
from ctypes import POINTER, c_float, c_int, c_int64, c_size_t, c_void_p

import pytest

from cudnn_ctypes._bindings import enums
from cudnn_ctypes._bindings.prototypes import CHECKED, PLAIN
from cudnn_ctypes._graph import backend

pytest.importorskip("clang.cindex")
import generate_bindings
from generate_bindings import BINDINGS, STATUS, Header

COMMITTED = Header(
    re.search(r"cuDNN (\d+\.\d+\.\d+)", enums.__doc__)[1],
    enums.ENUMS,
    {name: (STATUS, arguments) for name, arguments in CHECKED.items()} | PLAIN,
)
# These end an enum with its length, which grows from one version to the next.
LENGTH = re.compile(r"\w+_(TYPE|MODES|ALGO)_COUNTS?")


@pytest.fixture(scope="module")
def header():
    return generate_bindings.read(generate_bindings.installed_headers())


def meanings(header):
    members = {
        name: (enum, None if LENGTH.fullmatch(name) else value)
        for enum, values in header.enums.items()
        for name, value in values.items()
    }
    return dict.fromkeys(header.enums) | members | header.functions


def disagreements(one, other):
    one, other = meanings(one), meanings(other)
    return [name for name in one if name in other and one[name] != other[name]]


def names_in_use():
    """The names that the package spells out, or has `Descriptor` put together."""
    names = set()
    for path in BINDINGS.parent.rglob("*.py"):
        if path.parent == BINDINGS:
            continue
        text = path.read_text()
        names.update(re.findall(r"raw\.((?:CUDNN_|cudnn)\w+)", text))
        names.update(re.findall(r'"(cudnn[A-Z]\w+)"', text))
        for node in ast.walk(ast.parse(text)):
            match node:
                case ast.Call(ast.Name("Descriptor" | "node"), [ast.Constant(kind)]):
                    names.add(f"CUDNN_BACKEND_{kind}_DESCRIPTOR")
                    given = (word.arg.upper() for word in node.keywords if word.arg)
                    names.update(backend.attribute_name(kind, name).name for name in given)
    return names


def test_what_both_have_agrees(header):
    assert disagreements(header, COMMITTED) == []


def test_both_have_what_the_package_uses(header):
    names = names_in_use()
    assert {"cudnnCreate", "CUDNN_PROPAGATE_NAN", "CUDNN_ATTR_TENSOR_UNIQUE_ID"} <= names
    assert names - meanings(COMMITTED).keys() == set()
    assert names - meanings(header).keys() == set()


def test_the_same_version_generates_the_same_files(header):
    if header.version != COMMITTED.version:
        pytest.skip(f"generated from cuDNN {COMMITTED.version}, not {header.version}")
    for name, source in generate_bindings.sources(header).items():
        assert (BINDINGS / name).read_text() == source


@pytest.mark.parametrize(
    ("name", "result", "arguments"),
    [
        ("cudnnSetActivationDescriptorSwishBeta", STATUS, (c_void_p, c_float)),
        ("cudnnGetTensorSizeInBytes", STATUS, (c_void_p, POINTER(c_int))),
        ("cudnnGetTensorSizeInBytes", STATUS, (c_void_p, POINTER(c_int64))),
        ("cudnnSetStream", STATUS, (c_void_p,)),
        ("cudnnSetStream", STATUS, (c_void_p, c_size_t)),
        ("cudnnCreate", STATUS, (c_void_p,)),
        ("cudnnGetVersion", STATUS, ()),
        ("cudnnGetVersion", c_int, ()),
    ],
)
def test_a_wrong_prototype_is_caught(header, name, result, arguments):
    assert disagreements(Header("", {}, {name: (result, arguments)}), header) == [name]


def test_a_wrong_value_and_a_member_of_another_enum_are_caught(header):
    members = {"CUDNN_TENSOR_NHWC": 1, "CUDNN_TENSOR_NCHW": 2, "CUDNN_DATA_FLOAT": 0}
    wrong = Header("", {"cudnnTensorFormat_t": members}, {})
    assert disagreements(wrong, header) == ["CUDNN_TENSOR_NCHW", "CUDNN_DATA_FLOAT"]


def test_a_later_version_may_add_members_and_functions(header):
    knobs = {"CUDNN_KNOB_TYPE_NEW": 998, "CUDNN_KNOB_TYPE_COUNTS": 999}
    later = Header("", {"cudnnBackendKnobType_t": knobs}, {"cudnnNew": (STATUS, ())})
    assert disagreements(later, header) == []


def test_callbacks_and_the_adv_header_are_left_out(header):
    assert "cudnnConvolutionForward" in header.functions
    assert not {"cudnnSetCallback", "cudnnRNNForward", "cudnnRNNMode_t"} & meanings(header).keys()
