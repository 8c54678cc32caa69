"""`report` judges a cuDNN as a program meets it that has none of the wrapper's help."""

import pytest
from installations import (
    MAIN,
    Environment,
    hide_own_folder,
    link_libraries,
    other_wheel,
    system_copy,
)


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


@pytest.fixture
def small(env):
    """The release whose files are quick to copy, with the CUDA libraries that it asks for."""
    wheel = other_wheel()
    folder = link_libraries(wheel.folder, env.root / "small")
    env.lend_toolkit(wheel.cuda, folder)
    return folder


def plain_program(env, main, function):
    """Whether a program can make its first call, which takes the address of a new descriptor."""
    code = f"import ctypes; ctypes.CDLL('{main}').{function}(ctypes.byref(ctypes.c_void_p()))"
    return env.python("-S", "-c", code).returncode == 0


def test_engines_that_the_graph_library_cannot_reach(env, small):
    hide_own_folder(small / "libcudnn_graph.so.9")
    report = env.report("--library", small)
    assert (report["exit"], report["kinds"]) == (1, ["unreachable-sublibrary"])
    assert "libcudnn_graph.so.9 does not find libcudnn_engines_pre" in report["text"]
    assert env.problems(small, LD_LIBRARY_PATH=small) == []  # the remedy works


@pytest.mark.parametrize(
    ("name", "function"),
    [
        (MAIN, "cudnnCreateTensorDescriptor"),
        ("libcudnn_cnn.so.9", "cudnnCreateConvolutionDescriptor"),
    ],
)
def test_a_plain_program_agrees(env, small, name, function):
    assert plain_program(env, small / MAIN, function)
    hide_own_folder(small / name)
    assert not plain_program(env, small / MAIN, function)
    assert env.problems(small) == ["unreachable-sublibrary"]


def test_a_named_copy_behind_another_gets_a_note(env):
    other = other_wheel()
    report = env.report("--library", env.folder, LD_LIBRARY_PATH=other.folder)
    assert report["problems"] == []
    assert f"another release from {other.folder} (LD_LIBRARY_PATH)" in report["notes"][0]


def test_a_named_system_copy_is_sound_beside_another(env):
    system = system_copy(env.wheel, env.root / "usr/lib")
    assert env.problems(system) == []
    assert env.problems(system, LD_LIBRARY_PATH=other_wheel().folder) == []


def test_hidden_cublas_breaks_only_a_copy_that_serves_every_program(env):
    system = system_copy(env.wheel, env.root / "usr/lib")
    env.uninstall()
    report = env.report("--library", system)
    assert report["problems"] == [] and "libcublasLt" in report["notes"][0]
    assert env.problems(LD_LIBRARY_PATH=system) == ["unreachable-cublaslt"]
    [blas] = env.site.glob("nvidia/*/lib/libcublasLt.so.*")
    assert env.problems(LD_LIBRARY_PATH=f"{system}:{blas.parent}") == []
