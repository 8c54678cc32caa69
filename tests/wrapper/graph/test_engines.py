"""Listing a graph's engines, and running each by its identity."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cudnn_ctypes as cudnn
from cudnn_ctypes._graph import engines
from cudnn_ctypes._graph.backend import Descriptor
from cudnn_ctypes._internal.calls import Blend, Tensor, View, Windows, execute, pooling


@pytest.mark.gpu
def test_every_engine_of_an_average_has_an_identity_and_runs():
    host = np.random.default_rng(0).normal(size=(2, 6, 6, 32)).astype(np.float32)
    handle, x = cudnn.Handle(), cudnn.to_device(host)
    views = (View.packed((2, 32, n, n), (0, 2, 3, 1)) for n in (6, 3))
    tensors = {
        name: Tensor(view._replace(buffer=index), host.dtype)
        for index, (name, view) in enumerate(zip(("x", "out"), views, strict=True))
    }
    settings = pooling.Settings("average_include_padding", Windows((2, 2), (2, 2), (0, 0)))
    call = pooling.graph_call("forward", settings, tensors, Blend(), channels_last=True)
    offered, by_index = list(dict.fromkeys(call.offered())), list(call.graph().by_index())
    assert {engine.number for engine in by_index} >= {engine.number for engine in offered}
    assert any("RUNTIME_COMPILATION" in engine.behavior_notes for engine in offered)
    assert any(engine.knobs for engine in offered)
    for engine in offered:
        ranges = call.graph().knob_ranges(engine)
        assert all(value in ranges[knob] for knob, value in engine.knobs)
    for engine in offered[:3] + by_index:
        y = cudnn.to_device(np.full((2, 3, 3, 32), np.nan, np.float32))
        try:
            execute(call._replace(engine=engine), handle, [x.pointer, y.pointer])
        except cudnn.UnsupportedError:  # an engine can know a graph, and have no plan for it
            assert engine.number not in {other.number for other in offered[:3]}
            continue
        assert_allclose(y.numpy(), host.reshape(2, 3, 2, 3, 2, 32).mean((2, 4)), atol=1e-6)


def test_a_knob_newer_than_the_headers_goes_by_its_number():
    choice = Descriptor("KNOB_CHOICE", knob_type=engines._knob_type("TILE_SIZE"), knob_value=2)
    assert engines._knob_name(choice, "knob_type") == "TILE_SIZE"
    assert engines._knob_name(SimpleNamespace(value=lambda *_: 999), "knob_type") == "999"
    assert engines._knob_type("999") == 999
