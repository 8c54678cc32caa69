"""`report` as a user runs it, on installations assembled from real wheels."""

import _ctypes
import json
import subprocess
import sys

import pytest
from installations import ROOT, Environment, link_libraries, other_wheel, replace, truncate

from conformance.system.environment import describe_cudnn, describe_host


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


def test_a_sound_installation_with_no_gpu(env):
    conda = link_libraries(env.wheel.folder, env.root / "conda/lib")
    report = env.report(CONDA_PREFIX=conda.parent, CUDNN_TOKEN="hunter2", CUDA_HOME="/a\x1b[31m")
    assert (report["exit"], report["problems"]) == (3, [])
    assert (report["cudnn"], report["cudnn_path"]) == (env.wheel.version, str(env.main))
    assert report["cudnn_cuda"].startswith(f"{env.wheel.cuda}.")
    copies = [(copy["source"], copy["chosen"]) for copy in report["copies"]]
    assert copies[:2] == [("wheel", True), ("CONDA_PREFIX", False)]
    parts = {(part["path"], part["version"], part["loaded"]) for part in report["sublibraries"]}
    real = env.wheel.folder.glob("libcudnn_*")
    assert parts == {(str(path.resolve()), env.wheel.version, True) for path in real}
    assert "libcudnn_ops_infer.so.8 needs cuDNN 8" in report["text"]
    assert "NVRTC" not in report["verdict"]
    assert "hunter2" not in str(report)
    assert "CUDA_HOME=/a\\x1b[31m" in report["text"]


def test_no_cudnn_at_all(env):
    env.uninstall()
    process = env.python("-m", "conformance", "report", "--json", "-")
    assert process.returncode == 3
    [problem] = json.loads(process.stdout)["problems"]
    assert "pip install" in problem["remedy"]


def test_a_sublibrary_that_only_other_programs_need_is_missed_too(env):
    env.remove("libcudnn_cnn.so.9")
    report = env.report()
    assert (report["exit"], report["kinds"]) == (1, ["incomplete-wheel", "missing-sublibrary"])
    assert f"cannot find libcudnn_cnn.so.9 (looked in {env.folder}" in report["text"]


def test_sublibraries_from_two_copies(env):
    other = other_wheel()
    report = env.report(LD_LIBRARY_PATH=other.folder)
    assert (report["exit"], report["kinds"]) == (1, ["mixed-copies"])
    [problem] = report["problems"]
    assert str(env.main) in problem["cause"] and other.version in problem["cause"]
    assert problem["remedy"].startswith(f"Take {other.folder} off")


def test_two_wheels_own_one_folder(env):
    second = f"nvidia_cudnn_cu{25 - env.wheel.cuda}-9.99.0.1.dist-info"
    (env.site / second).mkdir()
    report = env.report()
    assert (report["exit"], report["kinds"]) == (1, ["two-wheels"])
    assert f"the files there are cuDNN {env.wheel.version}" in report["text"]
    assert "pip uninstall nvidia-cudnn-cu12 nvidia-cudnn-cu13, then" in report["text"]


def test_pip_lists_a_cudnn_that_is_not_there(env):
    env.remove("libcudnn*")
    report = env.report()
    assert (report["exit"], report["kinds"]) == (1, ["incomplete-wheel"])
    assert f"--force-reinstall --no-deps {env.wheel.name}==" in report["text"]


def test_a_broken_wheel_does_not_condemn_the_library_that_was_named(env):
    env.remove("libcudnn*")
    report = env.report("--library", env.wheel.folder)
    assert (report["exit"], report["problems"]) == (3, [])
    assert "has no library" in report["notes"][0]


def test_only_cudnn_8(env):
    eight = env.main.read_bytes().replace(b"libcudnn.so.9", b"libcudnn.so.8")
    env.uninstall()
    replace(env.folder / "libcudnn.so.8", data=eight)
    report = env.report()
    assert (report["exit"], report["kinds"]) == (1, ["other-major"])
    assert "Major versions present: 8. A program that asks for libcudnn_ops.so.9" in report["text"]


def test_cublas_of_another_cuda_major_version(env):
    other = 25 - env.wheel.cuda
    env.remove("libcublas*")
    replace(env.folder / f"libcublasLt.so.{other}", link=_ctypes.__file__)
    report = env.report()
    assert (report["exit"], report["kinds"]) == (1, ["no-cublaslt"])
    assert f"needs libcublasLt.so.{env.wheel.cuda}" in report["text"]
    assert f"replace cuDNN with nvidia-cudnn-cu{other}" in report["text"]


def test_a_missing_nvrtc_is_only_a_note(env):
    env.remove("libnvrtc*")
    env.pretend_gpus("right")
    report = env.report()
    assert report["exit"] == 0 and "nvidia-cuda-nvrtc" in report["notes"][0]
    assert "softmax, pooling, ELU and swish cannot run" in report["verdict"]


@pytest.mark.parametrize("kind", ["no-such-file", "damaged-file", "not-cudnn"])
def test_a_bad_library_option(env, kind):
    path = env.root / "library.so"
    if kind != "no-such-file":
        replace(path, link=_ctypes.__file__ if kind == "not-cudnn" else env.main)
    if kind == "damaged-file":
        truncate(path)
    report = env.report("--library", path)
    assert (report["exit"], report["kinds"]) == (1, [kind])
    assert str(path) in report["problems"][0]["cause"]


def test_a_gpu_that_computes_right(env):
    env.pretend_gpus("right")
    report = env.report()
    assert (report["exit"], report["driver"]) == (0, "CUDA 13.0")
    assert "0  Pretend GPU  compute capability 9.0  64.0 GiB  tanh passed" in report["text"]


def test_each_gpu_is_judged_by_itself(env):
    env.pretend_gpus("abort", "right", "wrong", "unwritten")
    report = env.report()
    assert [gpu["operation"] for gpu in report["gpus"]] == ["failed", "passed", "failed", "failed"]
    assert report["exit"] == 1
    assert report["kinds"] == ["failed-operation", "wrong-result", "wrong-result"]
    assert "SIGABRT while running tanh, after printing: Invalid handle" in report["text"]
    assert "GPU 3: tanh(-4.0) gave nan" in report["text"]
    assert "\x1b" not in report["text"]


def test_what_a_gpu_lacks_is_only_shown(env):
    env.pretend_gpus("exclusive", "no-pools")
    report = env.report()
    assert report["exit"] == 0
    assert "passed  exclusive-process mode\n" in report["text"]
    assert "passed  no memory pools\n" in report["text"]


def test_a_cuda_11_driver_is_old_and_not_absent(env):
    env.pretend("install_cuda_11()")
    report = env.report()
    assert (report["exit"], report["kinds"]) == (1, ["old-driver"])
    assert "it supports CUDA 11.8" in report["problems"][0]["cause"]


def test_run_is_stopped_by_a_file_that_only_other_programs_need(env):
    truncate(env.folder / "libcudnn_cnn.so.9")
    assert env.problems() == env.report()["kinds"] == ["damaged-file"]
    assert env.problems(env.wheel.folder) == []


def test_run_is_stopped_by_an_old_gpu_without_making_a_context(env):
    env.pretend_gpus("right", "volta")
    assert (env.problems(device=0), env.problems()) == ([], ["old-gpu"])
    assert not list(env.root.glob("context-*"))


def test_no_cudnn_at_all_is_not_broken(env):
    env.uninstall()
    assert env.problems() == []


def test_descriptions_for_results_files_are_flat():
    facts = describe_host() | describe_cudnn(None)
    assert facts["cudnn"].startswith("9.") and facts["suite"][0].isdigit()
    assert all(isinstance(value, str) for value in facts.values())


@pytest.mark.gpu
def test_this_machine_is_sound():
    command = [sys.executable, "-m", "conformance", "report", "--json", "-"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    report, facts = json.loads(process.stdout), describe_cudnn(0)
    assert {gpu["operation"] for gpu in report["gpus"]} == {"passed"}
    assert (report["driver"], report["gpus"][0]["name"]) == (facts["driver"], facts["gpu"])


@pytest.mark.gpu
def test_an_empty_cuda_visible_devices_is_named():
    command = ["env", "CUDA_VISIBLE_DEVICES=", sys.executable, "-m", "conformance", "report"]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 3
    assert "CUDA_VISIBLE_DEVICES is ''" in process.stdout


@pytest.mark.parametrize("damage", ["truncated", "two wheels", None])
def test_a_run_fails_on_what_the_report_calls_broken(env, damage):
    if damage == "truncated":
        truncate(env.folder / "libcudnn_cnn.so.9")
    elif damage:
        (env.site / f"nvidia_cudnn_cu{25 - env.wheel.cuda}-9.99.0.1.dist-info").mkdir()
    process = env.python("-m", "conformance", "run", "example/sigmoid", "--allow-cpu")
    assert process.returncode == (1 if damage else 0), process.stdout + process.stderr
    for problem in env.report()["problems"]:
        assert problem["cause"] in process.stdout
