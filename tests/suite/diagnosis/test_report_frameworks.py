"""Frameworks that were built for a newer cuDNN than they would load."""

import pytest
from installations import MAIN, Environment, installed_wheel, link_libraries, other_wheel

from conformance.diagnosis import frameworks
from cudnn_ctypes._install import search

# The files and requirements of real releases, with {} for cuDNN's version. The ids of tests avoid
# PyTorch's name, which selects the environment that has no cuDNN.
PINNED = {
    "torch-2.11.0.dist-info/METADATA": (
        'Requires-Dist: nvidia-cudnn-cu13=={}.0.56; platform_system == "Linux"'
    ),
    "torch/version.py": "cuda: Optional[str] = '13.0'",
    "torch/__init__.py": "raise SystemExit('imported')",
    "torch/lib/libtorch_global_deps.so": None,
}
PLUGIN = {
    "jax_cuda12_plugin-0.10.2.dist-info/METADATA": (
        'Requires-Dist: nvidia-cudnn-cu12<10.0,>={}; extra == "with-cuda"'
    ),
    "jax_cuda12_plugin/_versions.so": None,
}
WITHOUT_EXTRA = {
    "tensorflow-2.22.1.dist-info/METADATA": (
        'Requires-Dist: nvidia-cuda-nvcc-cu12<13.0,>=12.5.82; extra == "and-cuda"\n'
        'Requires-Dist: nvidia-cudnn-cu12<10.0,>={}.2.21; extra == "and-cuda"'
    ),
    "tensorflow/python/platform/build_info.py": "OrderedDict([('is_cuda_build', True)])",
    "tensorflow/libtensorflow_framework.so.2": None,
}
WITH_EXTRA = WITHOUT_EXTRA | {
    "nvidia_cuda_nvcc_cu12-12.9.86.dist-info/METADATA": "",
    "nvidia_cudnn_cu12-9.1.0.70.dist-info/METADATA": "",
}


def install(site, files, built_for):
    """Write a framework. Its library is any one whose run path is its own folder."""
    for name, text in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            (site / name).symlink_to(installed_wheel().folder / MAIN)
        else:
            (site / name).write_text(text.format(built_for))


@pytest.fixture
def judge(tmp_path, monkeypatch):
    """Count problems and notes, with the installed wheel's cuDNN on the library path."""
    wheel = installed_wheel()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(wheel.folder))

    def judge(files, built_for="9.99", named=None):
        install(tmp_path, files, built_for)
        monkeypatch.setattr(search, "site_folders", lambda: [tmp_path])
        return tuple(map(len, frameworks.faults(frameworks.installed([]), named)))

    return judge


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (PINNED, (1, 0)),
        (PLUGIN, (1, 0)),
        (WITH_EXTRA, (1, 0)),
        (WITHOUT_EXTRA, (0, 1)),
        (PINNED | {"torch/version.py": "cuda: Optional[str] = None"}, (0, 0)),
        (
            WITH_EXTRA | {"tensorflow/python/platform/build_info.py": "'is_cuda_build', False"},
            (0, 0),
        ),
    ],
)
def test_an_older_cudnn_is_a_problem_for_a_gpu_build(judge, files, counts):
    assert judge(files) == counts


def test_a_later_patch_level_is_no_problem(judge):
    assert judge(WITH_EXTRA, installed_wheel().version.rpartition(".")[0]) == (0, 0)


def test_versions_compare_as_numbers(judge):
    assert judge(PLUGIN, "9.8") == (0, 0)


def test_a_check_that_was_turned_off_leaves_a_note(judge, monkeypatch):
    monkeypatch.setenv("PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK", "1")
    assert judge(PINNED) == (0, 1)


def test_a_named_copy_is_at_most_a_note(judge):
    assert judge(PINNED, "9.3", named="9.1.0") == (0, 1)


def test_a_bundled_cudnn_is_the_one_that_counts(judge, tmp_path, monkeypatch):
    link_libraries(installed_wheel().folder, tmp_path / "torch/lib")
    monkeypatch.delenv("LD_LIBRARY_PATH")
    assert judge(PINNED, "9.3") == (0, 0)
    assert frameworks.installed([])[0].cudnn_path == str(tmp_path / "torch/lib" / MAIN)


def test_an_older_cudnn_in_ld_preload(tmp_path):
    env, other = Environment(tmp_path), other_wheel()
    install(env.site, PINNED, env.wheel.version.rpartition(".")[0])
    env.lend_toolkit(other.cuda, env.site / "nvidia/lent/lib")
    report = env.report(LD_PRELOAD=other.folder / MAIN)
    assert (report["exit"], report["kinds"]) == (1, ["old-for-framework"])
    assert f"would load the older {other.version}" in report["text"]
    assert "Take that copy off LD_PRELOAD" in report["text"]
    assert f"LD_PRELOAD={other.folder / MAIN}" in report["text"]
