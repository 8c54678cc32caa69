"""Where libraries are, worked out without loading any."""

import os
import re
import site
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._install import elf

OVERRIDE = "CUDNN_CTYPES_LIBRARY"
MAIN = "libcudnn.so.9"
WHEEL_FOLDER = "nvidia/cudnn/lib"
LOADED = "already loaded"
PRELOADED = "LD_PRELOAD"
LINKER_SOURCES = ("run path", "LD_LIBRARY_PATH", "system")  # where the dynamic linker looks


class Place(NamedTuple):
    """A folder, and why it is searched."""

    folder: Path
    source: str


def override() -> Path | None:
    """The file that the environment names, if it names one."""
    if not (value := os.environ.get(OVERRIDE)):
        return None
    path = Path(os.path.expanduser(value)).absolute()  # noqa: PTH111 - Path's raises on ~unknown
    return path / MAIN if os.path.isdir(path) else path  # noqa: PTH112 - see `is_file`


def is_file(path: Path) -> bool:
    """Like `Path.is_file`, which raises for a folder on the way that may not be entered."""
    return os.path.isfile(path)  # noqa: PTH113


def files(folder: Path, pattern: str) -> list[Path]:
    """The files in a folder that match a glob; none if it cannot be listed."""
    try:
        return sorted(filter(is_file, folder.glob(pattern)))
    except OSError:
        return []


def loaded(prefix: str) -> list[Path]:
    """The real paths of the libraries in this process whose file names start with `prefix`."""
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    lines = (line for line in maps.split("\n") if f"/{prefix}" in line)
    paths = dict.fromkeys(Path(line.split(maxsplit=5)[5]) for line in lines)
    return [path for path in paths if path.name.startswith(prefix) and is_file(path)]


def why_loaded() -> str:
    """The source of a cuDNN that is in this process before the wrapper asks for it."""
    return PRELOADED if "libcudnn" in os.environ.get(PRELOADED, "") else LOADED


def site_folders() -> list[Path]:
    """The folders of installed wheels, in cuda.pathfinder's order."""
    folders = site.getsitepackages()
    if site.ENABLE_USER_SITE:
        folders.insert(int(sys.prefix != sys.base_prefix), site.getusersitepackages())
    return [*map(Path, folders)]


def _library_path() -> list[Place]:
    value = os.environ.get("LD_LIBRARY_PATH")
    entries = re.split("[:;]", value) if value else []
    return [Place(Path(entry).absolute(), "LD_LIBRARY_PATH") for entry in entries]


def _system() -> list[Place]:
    cache = Path("/etc/ld.so.cache")
    listed = cache.read_bytes().split(b"\0") if is_file(cache) else []
    ours = re.compile(rb"(/.*)/lib(?:cudnn|cublasLt|nvrtc)[^/]*").fullmatch
    folders = [os.fsdecode(match[1]) for match in map(ours, listed) if match]
    folders += [f"/usr/lib/{os.uname().machine}-linux-gnu", "/usr/lib64", "/usr/lib"]
    return [Place(Path(folder), "system") for folder in dict.fromkeys(folders)]


def _under(*variables: str) -> list[Place]:
    return [
        Place(Path(root, folder).absolute(), variable)
        for variable in variables
        if (root := os.environ.get(variable))
        for folder in ("lib", "lib64")
    ]


def places() -> list[Place]:
    """Where cuda.pathfinder looks for libcudnn, in its order. It cannot look without loading."""
    return [
        *(Place(path.parent, why_loaded()) for path in loaded(MAIN)),
        *(Place(folder / WHEEL_FOLDER, "wheel") for folder in site_folders()),
        *_under("CONDA_PREFIX"),
        *_library_path(),
        *_system(),
        *_under("CUDNN_PATH", "CUDA_PATH", "CUDA_HOME"),
    ]


def toolkit_places() -> list[Place]:
    """Where CUDA's own libraries may be, beyond the dynamic linker's reach."""
    wheels = (lib for folder in site_folders() for lib in sorted(folder.glob("nvidia/*/lib")))
    roots = _under("CONDA_PREFIX", "CUDA_PATH", "CUDA_HOME")
    return [*(Place(folder, "wheel") for folder in wheels), *roots]


def first(names: Iterable[str], among: list[Place]) -> tuple[Path, str] | None:
    """The first file found and its source, trying every place for one name before the next."""
    candidates = ((place.folder / name, place.source) for name in names for place in among)
    foreign = None
    for path, source in candidates:
        if not is_file(path):
            continue
        if source not in LINKER_SOURCES or not elf.is_for_other_processor(path):
            return path, source
        # The dynamic linker passes over it. If there is no other, it explains the failure.
        foreign = foreign or (path, source)
    return foreign


def expected() -> tuple[Path, str] | None:
    """The libcudnn that will load, and why."""
    named = override()
    return (named, OVERRIDE) if named else first([MAIN], places())


def places_of(requester: Path) -> list[Place]:
    """Where the dynamic linker looks when the library `requester` opens another by name."""

    def own(entries: str) -> list[Place]:
        expanded = re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: str(requester.parent), entries)
        return [Place(Path(entry), "run path") for entry in expanded.split(":") if entry]

    library = elf.links(requester)
    before = [] if library.runpath else own(library.rpath)
    return [*before, *_library_path(), *own(library.runpath), *_system()]


def listed(among: list[Place]) -> str:
    """Name the folders of a search that failed."""
    return ", ".join(dict.fromkeys(os.path.normpath(place.folder) for place in among))
