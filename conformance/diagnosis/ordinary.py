"""What an ordinary program meets: one that opens libcudnn.so.9 and calls it.

The wrapper loads sublibraries, cuBLASLt and NVRTC by their paths, and so works where cuDNN
alone would not find them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from conformance.diagnosis.faults import Faults
from cudnn_ctypes._internal.machine import Problem, elf, files, search, toolkit


class _Request(NamedTuple):
    """One file of cuDNN asks the dynamic linker for a sublibrary."""

    requester: Path
    wanted: Path
    among: list[search.Place]
    found: files.Sublibrary

    def goes_astray(self) -> bool:
        path = self.found.path
        return not path or files.release(path) != files.release(self.wanted)

    def is_shadowed(self) -> bool:
        """Whether the wanted file is within reach, behind another copy's."""
        folders = {place.folder.resolve() for place in self.among}
        return bool(self.found.path) and self.wanted.parent.resolve() in folders


def sublibrary_faults(main: Path, parts: dict[str, Path], preloaded: list[Path]) -> Faults:
    """Say which of `parts`, the sound files that the wrapper uses, cuDNN alone would not get."""
    astray = [request for request in _requests(main, parts, preloaded) if request.goes_astray()]
    lost = [request for request in astray if not request.is_shadowed()]
    requesters = dict.fromkeys(request.requester for request in lost)
    problems = [_unreachable([r for r in lost if r.requester == one]) for one in requesters]
    # Such a copy is whole, and was chosen over the other on purpose or by its versioned names.
    others = {r.found.path.parent: r for r in astray if r.found.path and r.is_shadowed()}
    notes = [
        "Other programs that load this cuDNN may get sublibraries of another release from "
        f"{folder} ({request.found.source}). Let them find {request.wanted.parent} first."
        for folder, request in others.items()
    ]
    return Faults(problems, notes)


def _requests(main: Path, parts: dict[str, Path], preloaded: list[Path]) -> Iterator[_Request]:
    def request(requester: Path, name: str, version: str | None) -> _Request:
        among = search.places_of(requester)
        found = files.linked(name, version, among, preloaded)
        return _Request(requester, parts[name], among, found)

    version, entries = files.full_release(main), elf.sublibrary_names(main)
    for name, path in parts.items():
        yield request(main if name in entries else parts["graph"], name, version)
        # A program's first call may go to any of these, before those that it links are loaded.
        if name in entries:
            needed = elf.links(path).needed
            yield from (request(path, n, None) for n in parts if files.file_name(n) in needed)


def _unreachable(requests: list[_Request]) -> Problem:
    first = requests[0]
    names = ", ".join(request.wanted.name for request in requests)
    instead = f", and takes another release's from {p.parent}" if (p := first.found.path) else ""
    return Problem(
        "unreachable-sublibrary",
        f"{first.requester} does not find {names} in {first.wanted.parent}{instead} "
        f"(it looks in {search.listed(first.among)})",
        f"Put {first.wanted.parent} on LD_LIBRARY_PATH. {files.REINSTALL}",
    )


def toolkit_faults(
    copy: Path, source: str, cuda: int, parts: dict[str, Path], preloaded: list[Path]
) -> Faults:
    """Say whether the cuDNN in the folder `copy` reaches cuBLASLt and NVRTC by itself."""
    # Some stock wheels have no run path to these, and frameworks make up for that. A copy that
    # the dynamic linker does not find is for programs that set their own paths.
    serves_all = source in search.LINKER_SOURCES and not copy.match(search.WHEEL_FOLDER)
    faults = Faults([], [])
    for name, requester in ("cublasLt", "engines_precompiled"), ("nvrtc", "graph"):
        library = toolkit.find(name, cuda, parts[requester], preloaded)
        if library.path and library.hidden:
            cause = f"cuDNN does not find {library.path} unless a program loads that first"
            remedy = f"Put {library.path.parent} on LD_LIBRARY_PATH for programs that do not"
            problem = Problem(f"unreachable-{name.lower()}", cause, remedy)
            faults.add(problem, is_fatal=serves_all and name == "cublasLt")
    return faults
