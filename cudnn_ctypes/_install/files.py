"""The files of one cuDNN, and whether they belong together.

libcudnn.so.9 is only a dispatcher. It opens each sublibrary by name when first needed, and
aborts the process or carries on in silence if that goes wrong. So all is checked beforehand.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._install import elf, search
from cudnn_ctypes._install.problem import Problem

# Every 9.x release has these, and the wrapper needs them. They are in order of dependence.
REQUIRED = ("graph", "ops", "engines_precompiled", "engines_runtime_compiled", "heuristic")
REINSTALL = (
    "Reinstall cuDNN; for a wheel, pip install --force-reinstall nvidia-cudnn-cu12 (or -cu13)"
)
INSTALL = (
    "Install cuDNN 9 with pip install 'nvidia-cudnn-cu12==9.*' (or -cu13), "
    f"or set {search.OVERRIDE} to {search.MAIN} or its folder"
)

# The dispatcher has no function for its own version, but builds file names with
# snprintf("%s.%d.%d.%d", name, 9, minor, patch). This is that call on x86-64.
_MINOR_VERSION = re.compile(rb"\x41\xb9(.)\0\0\0.{0,16}?\x41\xb8\x09\0\0\0", re.DOTALL)


class Sublibrary(NamedTuple):
    """The file that will serve as one sublibrary."""

    name: str
    path: Path | None  # None if it is missing
    source: str


def file_name(sublibrary: str) -> str:
    return f"libcudnn_{sublibrary}.so.9"


def needed(main: Path) -> list[str]:
    """The sublibraries that the wrapper uses, with the engines that later releases added."""
    engines = search.files(main.parent, file_name("engines_*"))
    return [*REQUIRED, *(path.name.removeprefix("libcudnn_").split(".")[0] for path in engines)]


def is_dispatcher(path: Path) -> bool:
    """Whether an intact library needs sublibraries, as NVIDIA's does and other builds may not."""
    is_entry = "cudnnGetVersion" in elf.symbols(path).exports  # spares a search of the engines
    return is_entry and "graph" in elf.sublibrary_names(path)


def release(path: Path) -> str | None:
    """The version of one file, as far as it can be told: "9.19.0", "9.19" or None."""
    with contextlib.suppress(elf.DamagedError):
        if version := elf.symbols(path).version:
            return version
        real = path.resolve()
        if match := re.search(r"\.so\.(\d+\.\d+\.\d+)$", real.name):
            return match[1]
        if is_dispatcher(path):
            minors = set(_MINOR_VERSION.findall(path.read_bytes()))
            return f"9.{ord(minors.pop())}" if len(minors) == 1 else None
        if real.name.startswith("libcudnn_"):
            # The engines state no version, and are taken to match their neighbours that do.
            neighbours = (real.with_name(file_name(name)) for name in ("graph", "ops"))
            graph, ops = (elf.symbols(neighbour).version for neighbour in neighbours)
            return graph if graph == ops else None
    return None


def _agree(one: str | None, other: str | None) -> bool:
    parts = zip(one.split("."), other.split("."), strict=False) if one and other else ()
    return all(left == right for left, right in parts)


def full_release(main: Path) -> str | None:
    """The version of a copy: the dispatcher's, with the patch level of its graph library."""
    own, graph = release(main), release(main.with_name(file_name("graph")))
    return graph if graph and is_dispatcher(main) and _agree(own, graph) else own


def places_for(main: Path, name: str) -> list[search.Place]:
    """Where cuDNN looks for a sublibrary. The graph library opens the engines, by its own rules."""
    graph = main.with_name(file_name("graph"))
    return search.places_of(main if name in elf.sublibrary_names(main) or damage(graph) else graph)


def linked(
    name: str,
    version: str | None,
    among: list[search.Place],
    loaded: list[Path],
    by_soname: list[search.Place] | None = None,
) -> Sublibrary:
    """The file that the dynamic linker gives for a sublibrary, in a process that has `loaded`."""
    soname = file_name(name)
    present = ((path, search.why_loaded()) for path in loaded if path.name.startswith(soname))
    # cuDNN tries the name with its full version first, which system packages have.
    found = (
        search.first([f"libcudnn_{name}.so.{version}"], among)
        or next(present, None)
        or search.first([soname], by_soname or among)
    )
    return Sublibrary(name, *found) if found else Sublibrary(name, None, "")


def sublibraries(main: Path, names: Iterable[str], loaded: list[Path]) -> list[Sublibrary]:
    """Find the files that the dispatcher `main` will use, with the wrapper's help."""
    beside = [search.Place(main.parent, "run path")]
    version = full_release(main)

    def find(name: str) -> Sublibrary:
        among = places_for(main, name)
        # A copy that was asked for by name keeps its own files: the loader opens them first.
        by_soname = beside + among if search.override() else among + beside
        return linked(name, version, among, loaded, by_soname)

    return [*map(find, dict.fromkeys(names))]


def every_sublibrary(main: Path, loaded: list[Path]) -> list[Sublibrary]:
    """Find all that this release may open, and not only those that the wrapper needs."""
    names = [*REQUIRED, *elf.sublibrary_names(main)]
    [graph] = sublibraries(main, ["graph"], loaded)
    if graph.path and not damage(graph.path):
        names += elf.sublibrary_names(graph.path)
    parts = sublibraries(main, names, loaded)
    return [part for part in parts if part.path or not _was_never_shipped(main, part.name)]


def _was_never_shipped(main: Path, name: str) -> bool:
    """9.20 asks for an engine that came with 9.21. It does without, but takes any that it finds."""
    return name == "engines_tensor_ir" and (full_release(main) or "").startswith("9.20")


def damage(path: Path, remedy: str = REINSTALL) -> Problem | None:
    """Say why a file must not be handed to the dynamic linker."""
    try:
        elf.links(path)
        elf.symbols(path)
    except elf.OtherProcessorError as error:
        return Problem("other-processor", f"{path} {error}", "Install this machine's build of it")
    except elf.DamagedError as error:
        return Problem("damaged-file", f"{path} {error}", remedy)
    return None


def other_major(found: Iterable[Path]) -> Problem:
    """Say that only other major versions of cuDNN are there."""
    copies = ", ".join(f"cuDNN {major(path)} at {path}" for path in found)
    return Problem("other-major", f"cuDNN 9 is needed, but there is only {copies}", INSTALL)


def major(path: Path) -> int | None:
    """The major version in a libcudnn's soname or, failing that, in its file name."""
    names = [path.name] if damage(path) else [elf.links(path).soname, path.name]
    matches = filter(None, (re.match(r"libcudnn\.so\.(\d+)", name) for name in names))
    return next((int(match[1]) for match in matches), None)


def main_problem(main: Path) -> Problem | None:
    """Say why a file cannot be libcudnn 9."""
    remedy = f"Point --library or {search.OVERRIDE} at {search.MAIN} or its folder"
    if search.is_file(main):
        damaged = damage(main, REINSTALL if main.name.startswith("libcudnn") else remedy)
        return damaged or (other_major([main]) if major(main) not in (9, None) else None)
    others = [path for path in search.files(main.parent, "libcudnn.so.?") if major(path) != 9]
    if others and main.name == search.MAIN:
        return other_major(others)
    return Problem("no-such-file", f"There is no file {main}", remedy)


def sublibrary_problems(main: Path, parts: list[Sublibrary]) -> Iterator[Problem]:
    """Say which sublibraries are missing, damaged or from another release."""
    if missing := [file_name(part.name) for part in parts if not part.path]:
        among = [search.Place(main.parent, ""), *search.places_of(main)]
        yield Problem(
            "missing-sublibrary",
            f"{main} is only a dispatcher, and cannot find {', '.join(missing)} "
            f"(looked in {search.listed(among)})",
            f"{REINSTALL}. If the files are elsewhere, put their folder on LD_LIBRARY_PATH",
        )
    intact = {}
    for part in parts:
        if part.path and (problem := damage(part.path)):
            yield problem
        elif part.path:
            intact[part.path] = part
    if problem := _mixed_releases(main, intact):
        yield problem
    elif len(intact) == len(parts):
        yield from _undefined_symbols(intact)


def _mixed_releases(main: Path, parts: dict[Path, Sublibrary]) -> Problem | None:
    version = full_release(main) or next(filter(None, map(release, parts)), None)
    strays = [path for path in parts if not _agree(version, release(path))]
    if not strays:
        return None
    folder, source = strays[0].parent, parts[strays[0]].source
    if all(_was_never_shipped(main, parts[path].name) for path in strays):
        remedy = (
            f"Upgrade to cuDNN 9.21, which has that file itself, or remove the copy in {folder}"
        )
    elif source == search.LOADED:
        remedy = (
            f"Other code in this process loaded the copy in {folder}: use that copy "
            f"(leave {search.OVERRIDE} unset), or a process of its own"
        )
    elif folder == main.parent:
        remedy = f"Remove the mixed files in {folder}. {REINSTALL}"
    elif source in ("LD_LIBRARY_PATH", search.PRELOADED):
        remedy = f"Take {folder} off {source}, or remove the copy there"
    else:
        remedy = f"Remove the copy in {folder}. {REINSTALL}"
    copies: dict[str, list[str]] = {}
    for path in strays:
        copies.setdefault(f"cuDNN {release(path)} in {path.resolve().parent}", []).append(path.name)
    uses = "; ".join(f"{', '.join(names)} of {copy}" for copy, names in copies.items())
    return Problem("mixed-copies", f"{main} is cuDNN {version}, but would use {uses}", remedy)


def _undefined_symbols(parts: dict[Path, Sublibrary]) -> Iterator[Problem]:
    """Catch a stray file that states no version, by what it expects of the others."""
    exports = frozenset().union(*(elf.symbols(path).exports for path in parts))
    for path in parts:
        if undefined := elf.symbols(path).imports - exports:
            yield Problem(
                "mixed-copies",
                f"{path} is from another release than the other sublibraries: "
                f"it needs the undefined symbol {min(undefined)}",
                f"Remove that file. {REINSTALL}",
            )
