import os
import stat

import pytest

from conformance.errors import SuiteError, UsageError
from conformance.system.files import check_writable, write_atomically


def test_checking_leaves_nothing_behind(tmp_path):
    check_writable(tmp_path / "new.json")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("absent/x", "No such file"),
        ("file/x", "Not a directory"),
        ("n" * 300, "too long"),
        ("", ""),
    ],
)
def test_an_unwritable_path_is_refused_with_its_cause(tmp_path, name, cause):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match=f"cannot write {tmp_path}.*{cause}"):
        check_writable(tmp_path / name)
    with pytest.raises(SuiteError, match=f"cannot write {tmp_path}.*{cause}"):
        write_atomically(tmp_path / name, "text")


def test_a_full_disk_keeps_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "x"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(SuiteError, match="No space left"):
        write_atomically(path, "new")
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_a_link_is_written_through_with_ordinary_permissions(tmp_path):
    link, real, plain = tmp_path / "link", tmp_path / "real", tmp_path / "plain"
    link.symlink_to(real)
    plain.touch()
    write_atomically(link, "é")
    assert link.is_symlink()
    assert real.read_bytes() == "é".encode()
    assert real.stat().st_mode == plain.stat().st_mode


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        check_writable(pipe)
        write_atomically(pipe, "text")
        assert reader.read() == "text"
    assert stat.S_ISFIFO(pipe.stat().st_mode)
