"""Diagnoses that need a GPU or a hang to occur, from facts that are fed in."""

import pytest
from installations import installed_wheel

from conformance.diagnosis import children, examine, inventory
from conformance.diagnosis.examine import report_of
from conformance.errors import SuiteError

NOT_INITIALIZED = {"error": "cudnnCreate returned CUDNN_STATUS_NOT_INITIALIZED"}
EXECUTION_FAILED = {"error": "cudnnActivationForward returned CUDNN_STATUS_EXECUTION_FAILED"}
PASSED = {"wrong": None}


def report_on(probe, *, version=91900, cuda=13010, driver_cuda=13000, capability="9.0", **more):
    gpu = {"ordinal": 0, "name": "GPU", "compute_capability": capability, "memory": 2**36}
    library = {"path": "/lib/libcudnn.so.9", "build": [version, cuda, 1210], **more}
    return report_of({}, [], [], library, {"driver_cuda": driver_cuda, "gpus": [gpu]}, [probe])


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
    report = report_of({}, [], [], {"build": [91900, 13010, 1210]}, driver, [])
    assert report["exit"] == code and words in str([report["verdict"], report["problems"]])


@pytest.mark.parametrize(
    ("cuda", "driver_cuda", "kinds"),
    [(12090, 11080, ["old-driver"]), (11080, 11080, []), (13000, 12040, []), (13000, None, [])],
)
def test_a_driver_that_does_not_start(cuda, driver_cuda, kinds):
    driver = {"no_device": "the true reason", "driver_cuda": driver_cuda}
    report = report_of({}, [], [], {"build": [91000, cuda, 900]}, driver, [])
    assert [problem["kind"] for problem in report["problems"]] == kinds
    assert kinds or (report["exit"] == 3 and "the true reason" in report["verdict"])


@pytest.mark.parametrize(
    ("capability", "words"), [("12.0", "too old"), ("7.0", "too new"), ("9.0", None)]
)
def test_an_nvrtc_that_does_not_suit_the_gpu(capability, words):
    nvrtc = {"nvrtc": "libnvrtc.so.12", "nvrtc_architectures": [75, 80, 90]}
    report = report_on(PASSED, version=91000, capability=capability, **nvrtc)
    assert report["exit"] == 0 and ("cannot run" in report["verdict"]) == bool(words)
    assert [f"{words} for compute capability {capability}" in n for n in report["notes"]] == (
        [True] if words else []
    )


def test_a_gpu_is_given_up_before_it_is_tried_with_another_library(monkeypatch):
    events = []

    class Child:
        def __init__(self, *arguments):
            self.name = arguments[0]

        def __enter__(self):
            events.append(f"start {self.name}")
            return self

        def __exit__(self, *_):
            events.append(f"end {self.name}")

        def wait_for(self, key=None):
            gpus = [{"ordinal": 0, "compute_capability": "9.0"}]
            return {"gpus": gpus, "driver_cuda": 13000, "path": __file__, "build": [91900, 0, 0]}

    monkeypatch.setattr(examine, "Child", Child)
    examine.examine()
    assert [event for event in events if "0" in event] == ["start 0", "end 0"] * 2


def test_a_library_that_kills_its_process_is_broken():
    report = report_of({}, [], [], {"death": "was killed by SIGSEGV"}, {"no_device": "none"}, [])
    assert (report["exit"], report["problems"][0]["kind"]) == (1, "crash")


def test_a_child_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(children, "TIMEOUT", 0.2)
    monkeypatch.setattr(children, "_START", "import time; time.sleep(100)")
    with children.Child() as child:
        assert child.wait_for()["death"] == "hung for 0.2 s while starting"


@pytest.mark.parametrize(
    ("code", "error"),
    [("import os; os.kill(os.getpid(), 9)", SuiteError), ("raise MemoryError", MemoryError)],
)
def test_a_child_that_is_stopped_from_outside_condemns_nothing(monkeypatch, code, error):
    monkeypatch.setattr(children, "_START", code)
    with children.Child() as child, pytest.raises(error):
        child.wait_for()


def test_files_of_another_version_than_pip_lists():
    real = installed_wheel()
    wheel = inventory.Wheel(real.name, "9.99.0.1", real.folder, [])
    [(_, problem)] = inventory.wheel_problems([wheel])
    assert problem.kind == "overwritten-wheel" and f"are cuDNN {real.version}" in problem.cause
