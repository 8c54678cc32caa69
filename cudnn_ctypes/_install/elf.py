"""Reading a shared library without loading it: dlopen dies of SIGBUS on a truncated file."""

import errno
import functools
import mmap
import os
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
# processor; offsets, then counts, of segments and sections; the section of sections' names
_HEADER = struct.Struct("<18xH12xQQ8xH2xHH")
_SEGMENT = struct.Struct("<8xQ16xQ16x")  # offset, size
_SECTION = struct.Struct("<II8xQQQI20x")
_SYMBOL = struct.Struct("<IBxHQ8x")  # name, binding and type, section, address
_TAG = struct.Struct("<qQ")
_SHT_DYNAMIC, _SHT_DYNSYM = 6, 11
_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 14, 15, 29
_STB_GLOBAL = 1
_PROCESSORS = {21: "ppc64le", 62: "x86_64", 183: "aarch64"}  # all that cuDNN has been built for
_VERSION_SYMBOL = re.compile(r"cudnn_\w+_version")


class DamagedError(Exception):
    """A file is no intact shared library. The text completes a sentence about the file."""


class OtherProcessorError(DamagedError):
    """A library is for another processor. The dynamic linker says that there is no such file."""


class Links(NamedTuple):
    """What a library tells the dynamic linker."""

    soname: str
    rpath: str  # searched before LD_LIBRARY_PATH
    runpath: str  # searched after it
    needed: tuple[str, ...]


class Symbols(NamedTuple):
    """A library's symbols with "cudnn" in their name."""

    exports: frozenset[str]
    imports: frozenset[str]
    version: str | None  # the graph, ops and adv sublibraries export theirs as a constant


class _Section(NamedTuple):
    name: int
    kind: int
    address: int
    offset: int
    size: int
    strings: int  # the section that holds this one's text


class _Image:
    """The bytes of a library that is whole, and for this machine."""

    def __init__(self, data: mmap.mmap) -> None:
        self.data = data
        if data[: len(_MAGIC)] != _MAGIC:
            raise DamagedError("is not a 64-bit shared library")
        [header] = self.table(_HEADER, 0, _HEADER.size)
        processor, segments_at, sections_at, segment_count, section_count, self.names = header
        own = os.uname().machine
        if own in _PROCESSORS.values() and _PROCESSORS.get(processor) != own:
            built_for = _PROCESSORS.get(processor, f"type {processor}")
            raise OtherProcessorError(f"is for another processor: {built_for}, and this is {own}")
        for offset, size in self.table(_SEGMENT, segments_at, segment_count * _SEGMENT.size):
            self._require(offset + size)
        rows = self.table(_SECTION, sections_at, section_count * _SECTION.size)
        self.sections = [_Section(*row) for row in rows]

    def _require(self, end: int) -> None:
        if end > len(self.data):
            raise DamagedError(f"is truncated: it has {len(self.data):,} bytes of at least {end:,}")

    def table(self, row: struct.Struct, offset: int, size: int) -> list[tuple[int, ...]]:
        self._require(offset + size)
        return list(row.iter_unpack(self.data[offset : offset + size]))

    def text(self, strings: int, index: int) -> str:
        start = self.sections[strings].offset + index
        return self.data[start : self.data.find(b"\0", start)].decode(errors="surrogateescape")


def links(path: Path) -> Links:
    """Read how a library is linked. This and the other readers raise `DamagedError`."""
    return _read(path, _links)


def symbols(path: Path) -> Symbols:
    """Read a library's cuDNN symbols."""
    return _read(path, _symbols)


def sublibrary_names(path: Path) -> tuple[str, ...]:
    """The sublibraries that a library opens by name. The set changes between releases."""
    return _read(path, _sublibrary_names)


def is_for_other_processor(path: Path) -> bool:
    try:
        links(path)
    except DamagedError as error:
        return isinstance(error, OtherProcessorError)
    return False


def _read(path: Path, reader: Callable[[_Image], T]) -> T:
    try:
        status = path.stat()
        found: T = _read_once(path, reader, status.st_size, status.st_mtime_ns)
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError(f"no room to map {path}") from error
        raise DamagedError(f"cannot be read ({error.strerror})") from error
    except (struct.error, IndexError, ValueError, OverflowError) as error:
        raise DamagedError("is corrupt") from error
    return found


@functools.lru_cache(maxsize=128)
def _read_once(path: Path, reader: Callable[[_Image], Any], size: int, _modified: int) -> Any:
    if not size:
        raise DamagedError("is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return reader(_Image(data))


def _links(image: _Image) -> Links:
    tags: dict[int, list[str]] = {_DT_SONAME: [], _DT_RPATH: [], _DT_RUNPATH: [], _DT_NEEDED: []}
    for section in image.sections:
        if section.kind == _SHT_DYNAMIC:
            for tag, value in image.table(_TAG, section.offset, section.size):
                if tag in tags:
                    tags[tag].append(image.text(section.strings, value))
    soname, rpath, runpath, needed = tags.values()
    return Links("".join(soname), ":".join(rpath), ":".join(runpath), tuple(needed))


def _symbols(image: _Image) -> Symbols:
    exports, imports, version = set(), set(), None
    for table in image.sections:
        if table.kind != _SHT_DYNSYM:
            continue
        for index, info, section, address in image.table(_SYMBOL, table.offset, table.size):
            name = image.text(table.strings, index)
            if "cudnn" not in name:
                continue
            if section:
                exports.add(name)
            elif info >> 4 == _STB_GLOBAL:  # a weak import may stay undefined
                imports.add(name)
            if section and _VERSION_SYMBOL.fullmatch(name):
                home = image.sections[section]
                start = address - home.address + home.offset
                patch, minor, major = image.data[start : start + 3]
                version = f"{major}.{minor}.{patch}"
    return Symbols(frozenset(exports), frozenset(imports), version)


def _sublibrary_names(image: _Image) -> tuple[str, ...]:
    # Constants are a small part of a library; GPU code, which is most of it, is kept elsewhere.
    find = re.compile(rb"libcudnn_(\w+)\.so\0").findall
    return tuple(
        name.decode()
        for section in image.sections
        if image.text(image.names, section.name) == ".rodata"
        for name in find(image.data, section.offset, section.offset + section.size)
    )
