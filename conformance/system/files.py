"""Reading a user's text, and writing files so that a reader never sees half of one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.errors import SuiteError, UsageError


def read_text(path: Path, most: int) -> str:
    """Read UTF-8, with or without a BOM, and refuse over `most` characters."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(most + 1)
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path} as UTF-8 text: {error}") from None
    if len(text) > most:
        raise UsageError(f"{path} is larger than {most >> 20} MiB")
    return text


def check_writable(path: Path) -> None:
    """Refuse a path that `write_atomically` could not write. Leaves nothing behind."""
    with writing(path, UsageError):
        if path.is_dir():
            raise UsageError(f"cannot write {path}: it is a folder")
        if path.exists() and not os.access(path, os.W_OK):
            raise UsageError(f"cannot write {path}: it is read-only")
        if not _is_stream(path):
            tempfile.TemporaryFile(dir=Path(os.path.realpath(path)).parent).close()


def write_atomically(path: Path, text: str | bytes) -> None:
    """Replace the file at `path`, or leave it as it was. Text is written as UTF-8."""
    data = text.encode() if isinstance(text, str) else text
    with writing(path, SuiteError):
        if _is_stream(path):
            path.write_bytes(data)
            return
        real = Path(os.path.realpath(path))  # write through a link, not over it
        draft = real.with_name(f".{os.urandom(8).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def writing(path: Path, kind: type[UsageError | SuiteError]) -> Iterator[None]:
    """Name `path` in the system's refusal to write it, which is wrong usage only before a run."""
    try:
        yield
    except OSError as error:
        raise kind(f"cannot write {path}: {error.strerror}") from error


def _is_stream(path: Path) -> bool:
    """Pipes and devices, such as /dev/stdout, are written to and never replaced."""
    return path.exists() and not path.is_file()
