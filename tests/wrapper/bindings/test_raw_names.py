"""`raw` offers every generated name, and pays for them only when they are used."""

import subprocess
import sys
from pathlib import Path

import pytest

from cudnn_ctypes import LibraryError, raw
from cudnn_ctypes._bindings.enums import ENUMS
from cudnn_ctypes._bindings.prototypes import CHECKED


def test_every_member_has_its_own_type():
    assert "cudnnBackendKnobType_t" in ENUMS
    for type_name, values in ENUMS.items():
        members = {name: getattr(raw, name) for name in values}
        assert members == values
        assert {type(member) for member in members.values()} == {getattr(raw, type_name)}


def test_an_alias_is_the_same_member():
    assert raw.CUDNN_RESAMPLE_AVGPOOL is raw.CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING
    assert raw.CUDNN_RESAMPLE_AVGPOOL.name == "CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING"


def test_enums_are_built_on_first_use():
    program = """
import sys
from cudnn_ctypes.raw import check
from cudnn_ctypes import raw
assert raw.CUDNN_POOLING_MAX == 0
assert "numpy" not in sys.modules and "cudnnStatus_t" not in vars(raw)
assert {"check", "cudnnCreate", "cudnnStatus_t", "CUDNN_POOLING_MAX"} <= set(dir(raw))
"""
    subprocess.run([sys.executable, "-c", program], cwd=Path(raw.__file__).parents[1], check=True)


@pytest.mark.parametrize("name", ["CUDNN_MISSPELLED", "cudnnMisspelled"])
def test_an_unknown_name_is_an_attribute_error(name):
    assert not hasattr(raw, name)


def test_a_function_that_the_library_lacks_fails_only_when_used(monkeypatch):
    monkeypatch.setitem(CHECKED, "cudnnOfALaterVersion", ())
    assert "cudnnOfALaterVersion" in dir(raw)
    with pytest.raises(LibraryError, match="has no function cudnnOfALaterVersion"):
        raw.cudnnOfALaterVersion()
