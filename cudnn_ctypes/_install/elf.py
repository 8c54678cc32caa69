"""Reading a shared library without loading it: dlopen dies of SIGBUS on a truncated file."""

import functools
import mmap
import re
import struct
from pathlib import Path
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<32xQQ8xH2xH2x")  # offsets, then counts, of segments and sections
_SEGMENT = struct.Struct("<8xQ16xQ16x")  # offset, size
_SECTION = struct.Struct("<4xI8xQQQI20x")  # type, address, offset, size, link
_SYMBOL = struct.Struct("<IBxHQ8x")  # name, binding and type, section, address
_TAG = struct.Struct("<qQ")
_SHT_DYNAMIC, _SHT_DYNSYM = 6, 11
_DT_SONAME, _DT_RPATH, _DT_RUNPATH = 14, 15, 29
_STB_GLOBAL = 1
_VERSION_SYMBOL = re.compile(r"cudnn_\w+_version")


class DamagedError(Exception):
    """A file is no intact shared library. The text completes a sentence about the file."""


class Elf(NamedTuple):
    """What a library says of itself. Only symbols with "cudnn" in their name are kept."""

    soname: str
    rpath: str  # searched before LD_LIBRARY_PATH
    runpath: str  # searched after it
    exports: frozenset[str]
    imports: frozenset[str]
    version: str | None  # the graph, ops and adv sublibraries export theirs as a constant


def read(path: Path) -> Elf:
    """Describe a library, or raise `DamagedError`."""
    try:
        status = path.stat()
        return _read(path, status.st_size, status.st_mtime_ns)
    except OSError as error:
        raise DamagedError(f"cannot be read ({error.strerror})") from error
    except (struct.error, IndexError, ValueError, OverflowError) as error:
        raise DamagedError("is corrupt") from error


@functools.lru_cache(maxsize=64)
def _read(path: Path, size: int, _modified: int) -> Elf:
    if not size:
        raise DamagedError("is empty")
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        if data[: len(_MAGIC)] != _MAGIC:
            raise DamagedError("is not a 64-bit shared library")

        def require(end: int) -> None:
            if end > size:
                raise DamagedError(f"is truncated: it has {size:,} bytes of at least {end:,}")

        def table(row: struct.Struct, offset: int, length: int) -> list[tuple[int, ...]]:
            require(offset + length)
            return list(row.iter_unpack(data[offset : offset + length]))

        def text(strings: int, index: int) -> str:
            start = sections[strings][2] + index
            return data[start : data.find(b"\0", start)].decode(errors="surrogateescape")

        [(segments_at, sections_at, segment_count, section_count)] = table(_HEADER, 0, _HEADER.size)
        for offset, length in table(_SEGMENT, segments_at, segment_count * _SEGMENT.size):
            require(offset + length)
        sections = table(_SECTION, sections_at, section_count * _SECTION.size)

        tags = dict.fromkeys((_DT_SONAME, _DT_RPATH, _DT_RUNPATH), "")
        exports, imports, version = set(), set(), None
        for kind, _, offset, length, strings in sections:
            if kind == _SHT_DYNAMIC:
                entries = table(_TAG, offset, length)
                tags |= {tag: text(strings, value) for tag, value in entries if tag in tags}
            if kind != _SHT_DYNSYM:
                continue
            for index, info, section, address in table(_SYMBOL, offset, length):
                name = text(strings, index)
                if "cudnn" not in name:
                    continue
                if section:
                    exports.add(name)
                elif info >> 4 == _STB_GLOBAL:  # a weak import may stay undefined
                    imports.add(name)
                if section and _VERSION_SYMBOL.fullmatch(name):
                    start = address - sections[section][1] + sections[section][2]
                    patch, minor, major = data[start : start + 3]
                    version = f"{major}.{minor}.{patch}"
    soname, rpath, runpath = tags.values()
    return Elf(soname, rpath, runpath, frozenset(exports), frozenset(imports), version)
