"""The normalization functions. On the stand-in, this tests all but cuDNN's own arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from stand_in import forget_devices

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.cases import catalog
from cudnn_ctypes._execution import tasks
from cudnn_ctypes._operations.norm import tasks as norm_tasks

MODES = ["batch", "instance", "layer", "rms"]
X = np.random.default_rng(0).normal(3, 2, (3, 8, 8)).astype(np.float32)
SCALE = np.linspace(0.5, 2, 8, dtype=np.float32)


def small_cases(pattern="norm/*"):
    """One for each problem."""
    sizes = catalog.select([pattern])
    plain = [key for key in sizes if "data=" not in key and "epsilon=" not in key]
    return [key for key in plain if sizes[key] < 30_000]


def not_passed(case_ids, target_name):
    target = targets.load(target_name)
    results = [catalog.run(case_id, target) for case_id in case_ids]
    assert len(results) > 10
    return {r.id: r.message for r in results if r.status != "pass"}


def parameters(mode):
    return [cudnn.to_device(SCALE), *[cudnn.to_device(-SCALE)] * (mode != "rms")]


@pytest.mark.parametrize("target", ["cudnn-arrays", "cudnn-bind"])
def test_every_problem_is_computed_on_aligned_tensors(stand_in, target):
    stand_in.is_strict = True
    assert not_passed(small_cases(), target) == {}


@pytest.mark.parametrize(
    ("target", "reasons"),
    [
        ("cudnn", ("no engine takes this case", "cuDNN takes only positive strides")),
        ("cudnn-graph", "the graph API has no"),
    ],
)
def test_the_other_targets_decline_only_what_cudnn_lacks(stand_in, target, reasons):
    declined = not_passed(small_cases(), target)
    assert {key: text for key, text in declined.items() if not text.startswith(reasons)} == {}


def test_divided_work_adds_up(any_gpu, monkeypatch):
    monkeypatch.setattr(tasks, "MAX_SPAN", 200)
    monkeypatch.setattr(tasks, "MAX_STAGED", 150)
    monkeypatch.setattr(norm_tasks, "MOST_IMAGES", 2)
    forget_devices()
    found = not_passed(small_cases("norm/*/float32/3x[58]x*"), "cudnn-arrays")
    forget_devices()
    assert found == {}


@pytest.mark.parametrize("mode", MODES)
def test_statistics_are_optional_in_both_directions(any_gpu, mode):
    x, dy, given = cudnn.to_device(X), cudnn.to_device(X[::-1].copy()), parameters(mode)
    y, *statistics = cudnn.norm(x, mode, *given, training=True)
    shape = {"batch": (8,), "instance": (3, 8)}.get(mode, (3, 8, 1))
    assert [array.shape for array in statistics] == [shape] * (1 if mode == "rms" else 2)
    assert_allclose(cudnn.norm(x, mode, *given).numpy(), y.numpy(), atol=1e-5)
    saved = {"inverse_std": statistics[-1], "mean": None if mode == "rms" else statistics[0]}
    expected = cudnn.norm_backward(dy, x, mode, given[0], **saved)
    step = cudnn.bind(cudnn.norm_backward, dy, x, mode, given[0])
    for gradients in cudnn.norm_backward(dy, x, mode, given[0]), step():
        for actual, wanted in zip(gradients, expected, strict=True):
            assert_allclose(actual.numpy(), wanted.numpy(), atol=1e-4)


def test_only_a_step_moves_the_running_statistics_and_it_does_not_return_them(any_gpu):
    storage = cudnn.to_device(np.zeros((8, 2), np.float32))
    running = {"running_mean": storage[:, 0], "running_var": storage[:, 1], "momentum": 0.5}
    arguments = cudnn.to_device(X), "batch", *parameters("batch")
    step = cudnn.bind(cudnn.norm, *arguments, training=True, **running)
    assert not storage.numpy().any()
    assert len(step()) == len(cudnn.norm(*arguments, training=True, **running)) == 3
    moments = X.mean((0, 2)), X.var((0, 2), ddof=1)
    assert_allclose(storage.numpy().T, 0.75 * np.array(moments), rtol=1e-5)


def test_a_new_result_is_channels_last_if_x_is(any_gpu):
    x = cudnn.to_device(X).transpose(0, 2, 1)
    assert cudnn.norm(x, "batch", *parameters("batch")).strides == x.strides
    assert cudnn.norm(x, "layer", *parameters("layer")).strides == X.strides


def test_no_rows_give_no_result(any_gpu):
    y = cudnn.norm(cudnn.to_device(X)[:0], "layer", *parameters("layer"))
    assert_array_equal(y.numpy(), X[:0], strict=True)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mode": "group"}, "mode must be one of batch, instance, layer, rms"),
        ({"mode": "rms"}, "the rms norm has no bias"),
        ({"bias": None}, "the batch norm needs a bias"),
        ({"bias": SCALE[:7]}, r"bias has shape \(7,\), but needs \(8,\)"),
        ({"scale": SCALE.astype("float16")}, "scale is float16, but here it must be float32"),
        ({"mode": "layer", "scale": X[:2, 0]}, "not the end of x's"),
        ({"x": X.astype("int8")}, "needs a float dtype"),
        ({"x": SCALE}, "x must have N, C"),
        ({"x": X[:0], "training": True}, "no statistics"),
        ({"epsilon": -1}, "epsilon must be finite and not negative"),
        ({"momentum": 2}, "momentum must be from 0 to 1"),
        ({"training": "yes"}, "training must be True or False"),
        ({"training": True, "out": X}, "out must be a tuple of y, mean, inverse_std"),
        ({"running_mean": SCALE}, "go together"),
        (
            {"x": X[:1, 0], "training": True, "running_mean": SCALE, "running_var": SCALE},
            "more than one value for each channel",
        ),
        ({"engine": "legacy_fft"}, "algorithm must be one of spatial"),
        ({"engine": "legacy_per_activation"}, "images with one pixel"),
        ({"mode": "layer", "engine": "legacy"}, "the legacy calls have no layer norm"),
        (
            {"mode": "rms", "x": X.astype(float), "scale": SCALE.astype(float), "bias": None},
            "no float64 rms norm",
        ),
    ],
)
def test_bad_arguments_are_named(any_gpu, changes, message):
    given = {"x": X, "mode": "batch", "scale": SCALE, "bias": SCALE} | changes
    given = {k: cudnn.to_device(v) if isinstance(v, np.ndarray) else v for k, v in given.items()}
    for call in cudnn.norm, lambda **keywords: cudnn.bind(cudnn.norm, **keywords):
        with pytest.raises(cudnn.Error, match=message):
            call(**given)


def test_the_gradient_takes_all_its_statistics_or_none(any_gpu):
    x, scale = cudnn.to_device(X), cudnn.to_device(SCALE)
    with pytest.raises(cudnn.ArgumentError, match="takes mean and inverse_std, or no statistics"):
        cudnn.norm_backward(x, x, "batch", scale, scale)
