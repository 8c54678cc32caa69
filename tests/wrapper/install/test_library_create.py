"""Why `cudnnCreate` failed. These causes need a GPU to occur, so the facts are fed in."""

import contextlib
import types

import pytest
from installations import Environment

from cudnn_ctypes import DeviceError, StatusError
from cudnn_ctypes._device import cuda
from cudnn_ctypes._install import loader
from cudnn_ctypes._install.hardware import Build

FAILURE = StatusError("cudnnCreate", 1001, "CUDNN_STATUS_NOT_INITIALIZED", "")


def explain(monkeypatch, *, version=91900, driver=13000, capability="9.0", free=2**34):
    library = loader.load()._replace(build=Build(version, 13010, 1210))
    device = types.SimpleNamespace(ordinal=0, active=contextlib.nullcontext)
    answers = {"cuDriverGetVersion": driver, "cuMemGetInfo": [free, 2**36]}
    monkeypatch.setattr(loader, "load", lambda: library)
    monkeypatch.setattr(cuda, "device", lambda ordinal: device)
    monkeypatch.setattr(cuda, "call", answers.get)
    monkeypatch.setattr(cuda, "device_infos", lambda: [cuda.DeviceInfo(0, "", capability, 1)])
    return loader.explain_failed_create(FAILURE, 0)


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"driver": 12080}, "release 580 or later), or replace cuDNN with nvidia-cudnn-cu12"),
        ({"capability": "7.0", "version": 91100}, "Stay on 9.10"),
        ({"capability": "13.0"}, "Upgrade cuDNN"),
        ({"free": 3 * 2**20}, "memory is full: 3 MiB"),
    ],
)
def test_the_cause_is_named(monkeypatch, facts, words):
    error = explain(monkeypatch, **facts)
    assert isinstance(error, DeviceError)
    assert words in str(error) and str(FAILURE) in str(error)


@pytest.mark.parametrize(
    "facts", [{}, {"capability": "7.5"}, {"capability": "7.0", "version": 91002}]
)
def test_no_cause_is_made_up(monkeypatch, facts):
    assert explain(monkeypatch, **facts) is FAILURE


def test_a_fork_is_named(tmp_path):
    code = (
        "from cudnn_ctypes import StatusError;"
        "from cudnn_ctypes._internal.machine import cuda, loader; cuda.forked = True;"
        "print(loader.explain_failed_create(StatusError('cudnnCreate', 1001, '', '')))"
    )
    assert "forked after CUDA started" in Environment(tmp_path).python("-c", code).stdout
