"""Diagnoses that need a GPU or a hang to occur, from facts that are fed in."""

import pytest
from installations import installed_wheel

from conformance.diagnosis import children, inventory
from conformance.diagnosis.examine import conclude

NOT_INITIALIZED = {"error": "cudnnCreate returned CUDNN_STATUS_NOT_INITIALIZED"}
EXECUTION_FAILED = {"error": "cudnnActivationForward returned CUDNN_STATUS_EXECUTION_FAILED"}
PASSED = {"wrong": None}


def report_on(probe, *, version=91900, cuda=13010, driver_cuda=13000, capability="9.0"):
    gpu = {"ordinal": 0, "name": "GPU", "compute_capability": capability, "memory": 2**36}
    library = {"path": "/lib/libcudnn.so.9", "build": [version, cuda, 1210]}
    return conclude({}, [], [], library, {"driver_cuda": driver_cuda, "gpus": [gpu]}, [probe])


@pytest.mark.parametrize(
    ("probe", "facts", "kind"),
    [
        (EXECUTION_FAILED, {"capability": "6.1", "cuda": 12090}, "old-gpu"),
        (PASSED, {"capability": "7.0", "cuda": 12090}, "old-gpu"),
        (EXECUTION_FAILED, {"capability": "13.0"}, "new-gpu"),
        (NOT_INITIALIZED, {"driver_cuda": 12040}, "old-driver"),
        (NOT_INITIALIZED | {"free_memory": 2**20}, {}, "full-memory"),
        (
            {"error": "cuDevicePrimaryCtxRetain returned CUDA_ERROR_OUT_OF_MEMORY"},
            {},
            "full-memory",
        ),
        ({"error": "CUDA_ERROR_DEVICE_UNAVAILABLE"}, {}, "busy-gpu"),
        (NOT_INITIALIZED | {"free_memory": 2**35}, {}, "failed-operation"),
    ],
)
def test_a_cause_on_the_gpu(probe, facts, kind):
    report = report_on(probe, **facts)
    [problem] = report["problems"]
    assert (report["exit"], problem["kind"]) == (1, kind)
    assert problem["cause"].startswith("GPU 0: ") and probe.get("error", "") in problem["cause"]


@pytest.mark.parametrize(
    "facts",
    [
        {"cuda": 13010, "driver_cuda": 13000},
        {"cuda": 12090, "driver_cuda": 13000},
        {"version": 91002, "capability": "5.0"},
        {"cuda": 0, "capability": "5.0"},
    ],
)
def test_sound_pairings(facts):
    assert report_on(PASSED | {"free_memory": 2**20}, **facts)["exit"] == 0


@pytest.mark.parametrize(
    ("driver", "code", "words"),
    [
        ({"no_device": "CUDA_VISIBLE_DEVICES is ''"}, 3, "CUDA_VISIBLE_DEVICES is ''"),
        ({"error": "cuInit returned CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"}, 1, "DRIVER_MISMATCH"),
        ({"death": "hung for 60 s while starting the driver"}, 1, "hung"),
    ],
)
def test_a_driver_that_lists_no_gpu(driver, code, words):
    report = conclude({}, [], [], {"build": [91900, 13010, 1210]}, driver, [])
    assert report["exit"] == code and words in str([report["verdict"], report["problems"]])


def test_a_library_that_kills_its_process_is_broken():
    report = conclude({}, [], [], {"death": "was killed by SIGSEGV"}, {"no_device": "none"}, [])
    assert (report["exit"], report["problems"][0]["kind"]) == (1, "crash")


def test_a_child_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(children, "TIMEOUT", 0.2)
    monkeypatch.setattr(children, "_START", "import time; time.sleep(100)")
    with children.Child() as child:
        assert child.wait_for()["death"] == "hung for 0.2 s while starting"


def test_files_of_another_version_than_pip_lists():
    real = installed_wheel()
    wheel = inventory.Wheel(real.name, "9.99.0.1", real.folder, [])
    [(_, problem)] = inventory.wheel_problems([wheel])
    assert problem.kind == "overwritten-wheel" and f"are cuDNN {real.version}" in problem.cause
