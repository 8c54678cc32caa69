"""The loader, in fresh processes, on sound and broken installations."""

import _ctypes
import pickle

import pytest
from installations import MAIN, Environment, link_libraries, other_wheel, replace, truncate

from cudnn_ctypes import LibraryError
from cudnn_ctypes._install import elf, files, toolkit
from cudnn_ctypes._install.problem import Problem

GRAPH, OPS, HEURISTIC = map(files.file_name, ("graph", "ops", "heuristic"))


@pytest.fixture
def env(tmp_path):
    return Environment(tmp_path)


def test_the_wheel_loads_without_its_engines(env):
    found = env.load()
    major, minor, patch = map(int, env.wheel.version.split("."))
    assert (found["path"], found["version"]) == (str(env.main), major * 10000 + minor * 100 + patch)
    assert {path.rpartition("/")[2] for path in found["loaded"]} == {MAIN, GRAPH, OPS}


def test_importing_loads_nothing(env):
    code = "import cudnn_ctypes._install.loader; print(open('/proc/self/maps').read())"
    maps = env.python("-c", code).stdout
    assert "libc." in maps or "libc-" in maps
    assert not [name for name in ("libcudnn", "libcuda.so", "libcublas") if name in maps]


@pytest.mark.parametrize("name", ["copy", f"copy/{MAIN}"])
def test_the_override_is_a_file_or_its_folder(env, name):
    copy = link_libraries(env.wheel.folder, env.root / "copy")
    assert env.load(CUDNN_CTYPES_LIBRARY=name)["path"] == str(copy / MAIN)


def test_a_build_that_is_no_dispatcher_needs_no_sublibraries(env):
    # The ops library implements its functions itself, and reaches the rest by linking.
    found = env.load(CUDNN_CTYPES_LIBRARY=env.wheel.folder / OPS)
    assert found["path"] == str(env.wheel.folder / OPS)


@pytest.mark.parametrize("variable", ["CONDA_PREFIX", "LD_LIBRARY_PATH", "CUDNN_PATH"])
def test_copies_outside_wheels_are_found_and_checked_first(env, variable):
    env.uninstall()
    folder = link_libraries(env.wheel.folder, env.root / "elsewhere/lib")
    setting = {variable: folder if variable == "LD_LIBRARY_PATH" else folder.parent}
    assert env.load(**setting)["path"] == str(folder / MAIN)
    truncate(folder / MAIN)
    assert f"{folder / MAIN} is truncated" in env.load(**setting)["message"]


def test_no_cudnn(env):
    env.uninstall()
    found = env.load()
    assert found["type"] == "LibraryNotFoundError"
    assert str(env.folder) in found["message"] and "pip install" in found["message"]


def test_an_override_that_is_not_there_is_not_passed_over(env):
    found = env.load(CUDNN_CTYPES_LIBRARY=env.root / "absent.so")
    assert found["type"] == "LibraryNotFoundError" and "absent.so" in found["message"]


def test_only_cudnn_8(env):
    eight = env.main.read_bytes().replace(b"libcudnn.so.9", b"libcudnn.so.8")
    env.uninstall()
    replace(env.folder / "libcudnn.so.8", data=eight)
    found = env.load()
    assert found["type"] == "LibraryError" and "only cuDNN 8 at" in found["message"]
    assert files.main_problem(env.main).kind == "other-major"
    replace(env.main, data=eight)  # the usual wrong cure: giving it the other name
    assert files.main_problem(env.main).kind == "other-major"


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"", "is empty"), (b"INPUT(x)", "not a 64-bit"), (b"\x7fELF\x02\x01", "is truncated")],
)
def test_a_file_that_is_no_library(tmp_path, data, words):
    (tmp_path / MAIN).write_bytes(data)
    assert words in files.main_problem(tmp_path / MAIN).cause


def test_no_cut_of_a_library_passes_for_whole(env):
    whole = env.main.read_bytes()
    for size in [*range(7, len(whole), 4999), len(whole) - 1]:
        replace(env.main, data=whole[:size])
        assert "is truncated" in files.damage(env.main).cause


def for_another_processor(path):
    data = bytearray(path.read_bytes())
    data[18] = 21
    replace(path, data=data)


def test_a_library_for_another_processor(env):
    for_another_processor(env.main)
    found = env.load()
    assert found["kind"] == "other-processor" and "ppc64le, and this is" in found["message"]


def test_the_linker_passes_over_a_library_for_another_processor(env):
    cross = env.root / "cross"
    cross.mkdir()
    replace(cross / HEURISTIC, link=env.main)
    for_another_processor(cross / HEURISTIC)
    assert env.load(LD_LIBRARY_PATH=cross)["path"] == str(env.main)


@pytest.mark.parametrize(("version", "is_missed"), [("9.20.0", False), ("9.21.0", True)])
def test_the_engine_that_9_20_asks_for_and_never_had(env, monkeypatch, version, is_missed):
    env.remove(files.file_name("engines_tensor_ir"))
    monkeypatch.setattr(files, "full_release", lambda main: version)
    monkeypatch.setattr(elf, "sublibrary_names", lambda path: ("engines_tensor_ir",))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    assert any(not part.path for part in files.every_sublibrary(env.main, [])) == is_missed


def test_a_large_dispatcher_is_checked_too(env):
    replace(env.main, data=env.main.read_bytes() + bytes(2**23))
    env.remove(HEURISTIC)
    assert env.load()["kind"] == "missing-sublibrary"
    assert [p.name for p in env.folder.iterdir() if files.is_dispatcher(p)] == [MAIN]


@pytest.mark.parametrize("name", [MAIN, OPS])
def test_nvrtc_lists_its_architectures(env, name):
    code = "from cudnn_ctypes._install import loader; print(*loader.nvrtc_architectures())"
    process = env.python("-c", code, CUDNN_CTYPES_LIBRARY=env.folder / name)
    assert {"75", "90"} <= set(process.stdout.split())
    env.remove("libnvrtc*")
    process = env.python("-c", code, CUDNN_CTYPES_LIBRARY=env.folder / name)
    assert "LibraryError" in process.stderr and "nvidia-cuda-nvrtc" in process.stderr


def test_cuda_11_has_an_odd_name_for_nvrtc(env):
    replace(env.folder / "libnvrtc.so.11.2", link=_ctypes.__file__)
    found = toolkit.find("nvrtc", 11080, env.folder / GRAPH)
    assert found == (env.folder / "libnvrtc.so.11.2", False, None)


def test_a_library_that_is_not_cudnn(env):
    assert env.load(CUDNN_CTYPES_LIBRARY=_ctypes.__file__)["kind"] == "not-cudnn"


@pytest.mark.parametrize("pattern", [MAIN, OPS, HEURISTIC, "libcublasLt.so.*"])
def test_a_truncated_file_does_not_kill_the_interpreter(env, pattern):
    [path] = env.site.glob(f"nvidia/*/lib/{pattern}")
    truncate(path)
    assert f"{path} is truncated" in env.load()["message"]


def test_an_engine_of_a_later_release_is_checked_too(env):
    path = env.folder / files.file_name("engines_new")
    replace(path, link=env.wheel.folder / HEURISTIC)
    truncate(path)
    assert f"{path} is truncated" in env.load()["message"]


@pytest.mark.parametrize("pattern", ["libcudnn_*", HEURISTIC])
def test_a_missing_sublibrary_is_named_with_the_folders_searched(env, pattern):
    env.remove(pattern)
    found = env.load(LD_LIBRARY_PATH="/opt/searched")
    assert found["kind"] == "missing-sublibrary"
    assert all(part in found["message"] for part in (HEURISTIC, str(env.folder), "/opt/searched"))


@pytest.mark.parametrize("name", [MAIN, GRAPH, OPS, HEURISTIC])
def test_one_file_of_another_release(env, name):
    other = other_wheel()
    replace(env.folder / name, link=other.folder / name)
    found = env.load()
    assert found["kind"] == "mixed-copies"
    for wheel in other, env.wheel:
        assert f"cuDNN {wheel.version.rpartition('.')[0]}" in found["message"]


def test_a_stray_engine_is_known_by_its_undefined_symbols(env):
    name = files.file_name("engines_runtime_compiled")
    replace(env.folder / name, data=(other_wheel().folder / name).read_bytes())
    assert f"{env.folder / name} is from another release" in env.load()["message"]


def test_another_release_on_the_library_path_is_refused(env):
    other = other_wheel()
    found = env.load(LD_LIBRARY_PATH=other.folder)
    assert f"Take {other.folder} off LD_LIBRARY_PATH" in found["message"]


def test_the_same_release_on_the_library_path_is_harmless(env):
    assert env.load(LD_LIBRARY_PATH=env.wheel.folder)["path"] == str(env.main)


def test_the_override_keeps_its_own_sublibraries(env):
    found = env.load(CUDNN_CTYPES_LIBRARY=env.folder, LD_LIBRARY_PATH=other_wheel().folder)
    expected = [MAIN, *map(files.file_name, files.REQUIRED)]
    assert {str((env.folder / name).resolve()) for name in expected} <= set(found["loaded"])
    assert not [path for path in found["loaded"] if str(other_wheel().folder) in path]


def test_a_copy_that_a_framework_loaded_first_is_used(env):
    truncate(env.main)
    framework = f"import ctypes; ctypes.CDLL('{env.wheel.folder / MAIN}').cudnnGetVersion()"
    assert env.load(framework)["path"] == str(env.wheel.folder / MAIN)


def test_a_framework_that_comes_later_gets_the_same_copy(env):
    code = (
        "import ctypes; from cudnn_ctypes._install import loader; ours = loader.load().cdll;"
        f"print(ours._handle == ctypes.CDLL('{MAIN}')._handle)"
    )
    assert env.python("-c", code).stdout == "True\n"


def test_the_override_is_not_mixed_with_a_copy_that_a_framework_loaded(env):
    framework = f"import ctypes; ctypes.CDLL('{other_wheel().folder / MAIN}').cudnnGetVersion()"
    found = env.load(framework, CUDNN_CTYPES_LIBRARY=env.folder)
    assert "Other code in this process loaded" in found["message"]


def test_an_error_crosses_between_processes():
    error = LibraryError(Problem("kind", "The cause", "The remedy"))
    assert str(pickle.loads(pickle.dumps(error))) == "The cause. The remedy."
