import functools
import os
import shutil
import subprocess
import sys

import host_repairs
import pytest
import stand_in as stand_ins
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@functools.cache
def why_no_gpu():
    # In a child, so that tests which fork start from a process with no CUDA in it.
    code = "from cudnn_ctypes._device import cuda; cuda.device_infos()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    return done.stderr.strip().rpartition("Error: ")[2] if done.returncode else ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        stop = pytest.fail if os.environ.get("CUDNN_TEST_REQUIRE_GPU") else pytest.skip
        stop(f"needs a GPU: {reason}")


@pytest.fixture
def stand_in(monkeypatch):
    """Two pretend GPUs. Gives their kernels, whose `driver.log` records the work."""
    kernels = stand_ins.install(monkeypatch)
    yield kernels
    kernels.driver.capturing = None
    stand_ins.forget_devices()
    assert not kernels.errors


@pytest.fixture(params=["stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def any_gpu(request):
    """Runs a test on the stand-in, and on a real GPU where there is one."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return request.param


@pytest.fixture
def compiled_on_host(any_gpu, request):
    """On the stand-in, the package's own CUDA source runs on the CPU. There is no float16 then."""
    if any_gpu == "stand-in":
        if not shutil.which("c++"):
            pytest.skip("needs a C++ compiler")
        request.getfixturevalue("stand_in").driver.run_repair = host_repairs.run
    return any_gpu


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if not module.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return module


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")
