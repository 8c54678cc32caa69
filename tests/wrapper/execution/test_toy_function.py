"""An array function with two outputs of different dtypes needs no edit to the shared code."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest
import stand_in as stand_ins
from numpy.testing import assert_array_equal

import cudnn_ctypes as cudnn
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._execution.dispatch import dispatch
from cudnn_ctypes._execution.function import ArrayFunction
from cudnn_ctypes._internal.calls import Blend, BlendedForm, Tensor, View

pytestmark = pytest.mark.usefixtures("any_gpu")
X = np.arange(35, dtype=np.float32).reshape(5, 7)


@dataclass(frozen=True, kw_only=True)
class Copies(tasks.Task):
    factor: float

    def splits(self):
        return [{"x": 0, "scaled": 0, "turned": 1}, {"x": 1, "scaled": 1, "turned": 0}]

    def staging(self):
        return {name: (0, 1) for name, view in self.views.items() if not view.ascending}

    def calls(self):
        tensors = self.legacy_tensors({**self.views, "turned": self.views["turned"].select((1, 0))})
        for output, alpha in ("scaled", self.factor), ("turned", 1.0):
            yield BlendedForm("cudnnTransformTensor", ("x", output)).call((), tensors, Blend(alpha))


class Options(NamedTuple):
    factor: float


class TwoCopies(ArrayFunction):
    options_type = Options

    def results(self, inputs, options):
        view, dtype = inputs["x"]
        turned = Tensor(View.packed(view.shape[::-1]), np.dtype("float16"))
        return {"scaled": Tensor(View.packed(view.shape), dtype), "turned": turned}

    def candidates(self, placement, options, bound):
        yield Copies(factor=options.factor, **vars(placement))


TWO_COPIES = TwoCopies("forward", ["x"], ["scaled", "turned"], in_place={})


@TWO_COPIES.public
def two_copies(x, factor, *, out=None, stream=None):
    arrays = dispatch(TWO_COPIES, (factor,), [x, *TWO_COPIES.unpacked(out)], stream)
    return TWO_COPIES.returned(arrays[1:])


def check(outputs, host):
    assert_array_equal(outputs[0].numpy(), 3 * host, strict=True)
    assert_array_equal(outputs[1].numpy(), host.T.astype("float16"), strict=True)


def test_one_shot_and_bound():
    x = cudnn.to_device(X)
    check(two_copies(x, 3.0), X)
    check(cudnn.bind(two_copies, x, 3.0)(), X)


def test_each_tensor_is_staged_and_cut_in_its_own_way(monkeypatch):
    monkeypatch.setattr(tasks, "MAX_STAGED", 6)
    turned = cudnn.DeviceArray((7, 5), "float16")[::-1]
    outputs = two_copies(cudnn.to_device(X)[:, ::-1], 3.0, out=(None, turned))
    stand_ins.forget_plans()
    assert outputs[1] is turned
    check(outputs, X[:, ::-1])


def test_each_output_is_checked():
    x = cudnn.to_device(X)
    with pytest.raises(TypeError, match="turned is float32, but the result is float16"):
        two_copies(x, 3.0, out=(None, cudnn.DeviceArray((7, 5), "float32")))
    with pytest.raises(ValueError, match="scaled cannot be computed in place of x"):
        two_copies(x, 3.0, out=(x, None))
    with pytest.raises(TypeError, match="out must be a tuple of scaled, turned"):
        two_copies(x, 3.0, out=x)
