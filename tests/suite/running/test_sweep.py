"""What makes a sweep quick must not change what it finds."""

import ctypes
import mmap
import types

import numpy as np
import pytest
from cuda.bindings.driver import CUresult

from conformance import targets
from conformance.cases import catalog
from conformance.operations.activation import BOX, reference
from conformance.running import sweep
from conformance.targets import numpy as sound
from conformance.targets.base import ModuleTarget


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda right, old: np.nextafter(right, np.inf), "wrong"),
        (lambda right, old: np.nan, "wrong"),
        (lambda right, old: old, "unwritten"),
    ],
)
def test_one_fault_in_a_box_of_exact_outputs_is_found(spoil, kind):
    def activation(x, mode, *, out, **keywords):
        old = out[-7]
        sound.activation(x, mode, out=out, **keywords)
        out[-7] = spoil(out[-7], old)

    target = ModuleTarget("mine", types.SimpleNamespace(activation=activation))
    result = catalog.run(f"activation/relu/forward/float32/{3 * BOX}", target)
    assert result.kinds == (kind,) and f"1 of {3 * BOX:,} outputs" in result.message


@pytest.mark.parametrize(
    "x", [[751, np.inf], [-751, -np.inf], [751, 709], [-751, -745], [751, -751], [751, np.nan]]
)
def test_the_exponential_beyond_its_range_is_numpys(x):
    x = np.array(x, float)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(reference.function("exp", x, ()), np.exp(x))


@pytest.mark.parametrize("status", [CUresult.CUDA_SUCCESS, CUresult.CUDA_ERROR_NOT_SUPPORTED])
def test_each_sweeps_memory_is_locked_once_if_it_can_be(stand_in, monkeypatch, status):
    locked, released = [], []

    def register(address, size, flags):
        locked.append(address)
        return (status,)

    def unregister(address):
        released.append(address)
        return (CUresult.CUDA_SUCCESS,)

    def fill(address, value, count):
        (ctypes.c_uint16 * count).from_address(address)[:] = [value] * count
        return (CUresult.CUDA_SUCCESS,)

    calls = {"cuMemHostRegister": register, "cuMemHostUnregister": unregister, "cuMemsetD16": fill}
    vars(stand_in.driver).update(calls)
    target = targets.load("cudnn")
    monkeypatch.setattr(sweep, "worker_target", lambda name: target)
    for mode in "tanh", "relu":
        for binade in 14, 15:
            part = sweep.check_binade("cudnn", (sweep.sweep_case(mode, "float16", None).id, binade))
            assert (part.judged, part.findings) == (1024, [])
    assert [address % mmap.PAGESIZE for address in locked] == [0, 0]
    assert released == ([] if status else locked[:1])
