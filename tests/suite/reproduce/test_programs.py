"""Printed programs, built and run on a pretend GPU whose outputs the tests choose."""

import collections
import ctypes
import functools
import shutil

import numpy as np
import pytest
from reproducers import PretendGpu, Reproducer

from conformance.cases.case import Role
from conformance.judging.checks import prepared
from conformance.reproduce.calls import calls_of
from conformance.reproduce.fills import fills_of
from conformance.reproduce.search import LENGTHS
from cudnn_ctypes import raw
from cudnn_ctypes._graph.backend import realised

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

ELU = "activation/elu/forward/float64/2x3x2x4/inplace/alpha=-1.7/beta=0.6"
POOL = "pool/max/backward/float16/2x3x41x37/window=3x3/stride=2x2/padding=1x1/ceil/in=sliced"
CONVOLUTION = (
    "convolution/plain/backward_filter/bfloat16/4x8x20x20/filters=8/window=3/engine=1,default"
)
NORM = "norm/batch/backward/float32/4x8x5x5/engine=legacy_spatial"
ATTENTION = "attention/plain/backward/bfloat16/2x1x32x64/lengths=32x9/data=very_negative"
DROPOUT = "attention/plain/forward/float16/1x1x64x64/dropout=0.25"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    gpu = PretendGpu(tmp_path_factory.mktemp("gpu"))
    return functools.cache(lambda word: Reproducer(gpu, tmp_path_factory.mktemp("bug"), word))


def shows(done, text, code=1):
    assert done.returncode == code, done.stdout + done.stderr
    return text in done.stdout


@pytest.mark.parametrize("word", [ELU, POOL, CONVOLUTION, NORM, ATTENTION])
def test_it_makes_the_inputs_that_were_judged_and_passes_on_right_outputs(built, word):
    program = built(word)
    case, arrays = program.case, prepared(program.case).arrays
    read = {n: arrays[n] for n, tensor in case.tensors.items() if Role.IN in tensor.role}
    inputs = {name: fill.array for name, fill in fills_of(case, read, LENGTHS[0]).items()}
    assert np.array_equal(program.found().memory, prepared(case, inputs).memory)
    assert shows(program.run(program.right_answer()), "PASS", 0)
    assert shows(program.run(), "WRONG")  # nothing was written


def test_a_legacy_call_gets_each_tensor_in_its_place(built):
    program = built(NORM)
    program.run()
    calls = calls_of(program.case, "cudnn")
    names = "x", "dy", "dx", "scale", "dscale", "dbias", "mean", "inverse_std"
    assert program.calls() == [(calls.start(name),) for name in names]


@pytest.mark.parametrize("word", [CONVOLUTION, ATTENTION])
def test_a_graph_gets_the_attributes_that_the_wrapper_sets(built, word, monkeypatch):
    program, wanted = built(word), collections.Counter()
    (call,) = calls_of(program.case, "cudnn").records
    real = raw.cudnnBackendSetAttribute

    def record(descriptor, name, kind, count, array):
        wanted[name, kind, *(0 if array._type_ is ctypes.c_void_p else v for v in array)] += 1
        real(descriptor, name, kind, count, array)

    monkeypatch.setattr(raw, "cudnnBackendSetAttribute", record, raising=False)
    realised(call.operations)
    program.run()
    assert wanted and not wanted - collections.Counter(program.calls())
    lists = {line[0]: line[2:] for line in program.calls()}
    uids = lists[raw.CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS]
    places = dict(zip(uids, lists[raw.CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS], strict=True))
    assert places == dict.fromkeys(call.scalars, -1) | {
        uid: -1 if tensor.view.buffer else tensor.place[1] for uid, tensor in call.tensors.items()
    }


def test_a_value_just_beyond_its_bound_is_printed(built):
    answer = (program := built(ELU)).right_answer()
    answer.arrays["out"][1, 2, 1, 2] *= 1 + 2.0**-40
    done = program.run(answer)
    assert shows(done, "compared 48 of 48 elements, and 1 are wrong")
    assert shows(done, "out[46]: expected")
    assert shows(done, f"actual {answer.arrays['out'][1, 2, 1, 2]:.17g}")


def test_the_checksum_sees_what_no_witness_does(built):
    answer = (program := built(CONVOLUTION)).right_answer()
    out = answer.arrays["out"].reshape(-1)
    out[next(i for i in range(100, out.size) if f"{{{i}, " not in program.text)] += 2
    assert shows(program.run(answer), "and 0 are wrong")


@pytest.mark.parametrize(
    ("bits", "text"), [(0x7D5A, "1 elements were not written"), (0x7E00, "1 elements are NaN")]
)
def test_every_element_must_be_written_and_a_number(built, bits, text):
    answer = (program := built(POOL)).right_answer()
    answer.arrays["out"].view(np.uint16)[1, 1, 20, 7] = bits
    assert shows(program.run(answer), text)


def test_rows_past_a_sequences_end_need_not_be_written(built):
    answer, found = (program := built(ATTENTION)).right_answer(), program.found()
    answer.arrays["dq"][1, :, 9:] = found.arrays["dq"][1, :, 9:]
    assert shows(program.run(answer), "PASS", 0)
    answer.arrays["dq"][1, :, 8] = found.arrays["dq"][1, :, 8]
    assert shows(program.run(answer), "dq: 64 elements were not written")


@pytest.mark.parametrize("place", ["guard", "gap", "input"])
def test_a_write_outside_the_outputs(built, place):
    answer = (program := built(POOL)).right_answer()
    first = 2 * answer.offset(answer.arrays["dy"])
    answer.memory[{"guard": -1, "gap": first - 1, "input": first}[place]] ^= 1
    assert shows(program.run(answer), "1 bytes outside the outputs")


def test_a_second_run_must_give_the_same_values(built):
    answer = (program := built(NORM)).right_answer()
    second = answer.copy()
    second.arrays["dx"].view(np.uint32)[1, 2, 3, 4] ^= 1
    assert shows(program.run(answer, second), "other values than the first")


@pytest.mark.parametrize(
    ("word", "fault", "text", "code"),
    [
        (NORM, "status", "CUDNN_STATUS_EXECUTION_FAILED", 1),
        (POOL, "declined", "CUDNN_STATUS_NOT_SUPPORTED", 1),
        (POOL, "signal", "FAIL: the process got signal 8", 1),
        (NORM, "workspace", "1 guard bytes were changed", 1),
        (CONVOLUTION, "workspace", "1 guard bytes were changed", 1),
        (CONVOLUTION, "status", "CUDNN_STATUS_EXECUTION_FAILED", 1),
        (CONVOLUTION, "address", "cudaErrorIllegalAddress", 1),
        (CONVOLUTION, "declined", "NO VERDICT", 3),
    ],
)
def test_a_launch_that_goes_wrong(built, word, fault, text, code):
    program = built(word)
    assert shows(program.run(program.right_answer(), fault=fault), text, code)


def test_an_engine_is_not_blamed_for_what_its_notes_allow(built):
    answer = (program := built(CONVOLUTION)).right_answer()
    answer.arrays["out"][0, 0, 0, 0] += 2
    assert shows(program.run(answer), "FAIL")
    assert shows(program.run(answer, fault="fft"), "NO VERDICT", 3)


def test_with_an_unknown_mask_it_can_fail_and_cannot_pass(built):
    program = built(DROPOUT)
    assert shows(program.run(program.right_answer()), "no value could be compared", 3)
    assert shows(program.run(), "were not written")
