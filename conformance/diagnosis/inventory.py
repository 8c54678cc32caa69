"""Every copy of cuDNN on the usual paths, and whether pip's records match the files."""

import csv
import os
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from cudnn_ctypes._internal.machine import Problem, files, search


class Copy(NamedTuple):
    """One libcudnn file."""

    path: Path
    source: str
    major: int | None
    version: str | None


class Wheel(NamedTuple):
    """What pip believes."""

    name: str
    version: str
    folder: Path
    libraries: list[str]


def copies() -> list[Copy]:
    """List the copies in the order of the search."""
    named = search.override()
    found = [(named, search.OVERRIDE)] if named and search.is_file(named) else []
    toolkits = [search.Place(lib, "toolkit") for lib in Path("/usr/local").glob("cuda*/lib64")]
    for place in search.places() + sorted(toolkits):
        found += [(path, place.source) for path in search.files(place.folder, "libcudnn.so.?")]
    unique: dict[Path, Copy] = {}
    for path, source in found:
        copy = Copy(path, source, files.major(path), files.full_release(path))
        unique.setdefault(identity(path), copy)
    return list(unique.values())


def identity(path: Path) -> Path:
    """What tells copies apart: the real folder, since that is where the sublibraries are."""
    return path.parent.resolve() / path.name


def wheels() -> list[Wheel]:
    """List the cuDNN wheels that pip lists."""
    return [
        Wheel(match[1].replace("_", "-"), match[2], site / search.WHEEL_FOLDER, _libraries(record))
        for site in dict.fromkeys(folder.resolve() for folder in search.site_folders())
        for record in sorted(site.glob("nvidia_cudnn*.dist-info"))
        if (match := re.fullmatch(r"(nvidia_cudnn(?:_cu\d+)?)-(.+)\.dist-info", record.name))
    ]


def _libraries(record: Path) -> list[str]:
    # Distribution.files leaves out the files that are missing, which are the ones wanted here.
    rows = csv.reader((metadata.Distribution.at(record).read_text("RECORD") or "").splitlines())
    return [
        Path(row[0]).name for row in rows if row and row[0].startswith(f"{search.WHEEL_FOLDER}/lib")
    ]


def wheel_problems(installed: list[Wheel]) -> Iterator[tuple[Path, Problem]]:
    """Say where the files are not what pip believes, and in which folder."""
    for folder in dict.fromkeys(wheel.folder for wheel in installed):
        owners = [wheel for wheel in installed if wheel.folder == folder]
        if problem := _wheel_problem(folder, owners):
            yield folder, problem


def _wheel_problem(folder: Path, owners: list[Wheel]) -> Problem | None:
    listed = " and ".join(f"{wheel.name} {wheel.version}" for wheel in owners)
    actual = files.full_release(folder / search.MAIN)
    if len(owners) > 1:
        names = " ".join(wheel.name for wheel in owners)
        return Problem(
            "two-wheels",
            f"pip lists {listed}, which overwrite each other in {folder}"
            + (f"; the files there are cuDNN {actual}" if actual else ""),
            f"Run pip uninstall {names}, then install one of them",
        )
    [wheel] = owners
    remedy = f"Run pip install --force-reinstall --no-deps {wheel.name}=={wheel.version}"
    expected = wheel.libraries or [f"libcudnn.so.{wheel.version.partition('.')[0]}"]
    if missing := [name for name in expected if not os.path.lexists(folder / name)]:
        lacks = "has no library" if missing == expected else f"lacks {', '.join(missing)}"
        cause = (
            f"pip lists {listed}, but {folder} {lacks}: the install was interrupted, "
            "or another cuDNN wheel was uninstalled over it"
        )
        return Problem("incomplete-wheel", cause, remedy)
    # Wheel and library may number a patch differently, so only major and minor must match.
    if actual and actual.split(".")[:2] != wheel.version.split(".")[:2]:
        cause = f"pip lists {listed}, but the files in {folder} are cuDNN {actual}"
        return Problem("overwritten-wheel", cause, remedy)
    return None
