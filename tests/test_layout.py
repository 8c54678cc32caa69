"""The rules that keep an operation in its own folder."""

import ast
import re
from pathlib import Path

import pytest

from conformance.operations import OPERATIONS

ROOT = Path(__file__).parents[1]
PACKAGES = {"cudnn_ctypes": "wrapper", "conformance": "suite"}
# These three hand each operation's names on, and hold no logic.
INDEXES = {"cudnn_ctypes": ["__init__.py", "_internal/calls.py", "_operations/handle.py"]}


def modules(package):
    folder = ROOT / package
    return {str(p.relative_to(folder)): ast.parse(p.read_text()) for p in folder.rglob("*.py")}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("package", PACKAGES)
def test_few_modules_are_loose_and_the_tests_mirror_the_folders(package):
    assert len(list((ROOT / package).glob("*.py"))) <= 8
    folders = {path.parent.name.lstrip("_") for path in (ROOT / package).glob("*/__init__.py")}
    tests = (ROOT / "tests" / PACKAGES[package]).glob("*/test_*.py")
    assert {path.parent.name for path in tests} == folders - {"internal"}


@pytest.mark.parametrize("package", PACKAGES)
def test_shared_code_names_no_operation(package):
    for name, tree in modules(package).items():
        if not re.match(r"_?operations/\w+/", name) and name not in INDEXES.get(package, ()):
            texts = {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)}
            assert not texts & OPERATIONS.keys(), name
            assert not [m for m in imported(tree) if re.search(r"operations\.[a-z]", m)], name


def test_the_suite_uses_one_internal_surface_and_the_wrapper_none_of_the_suite():
    for name, tree in modules("conformance").items():
        private = [module for module in imported(tree) if module.startswith("cudnn_ctypes._")]
        assert all(module.startswith("cudnn_ctypes._internal.") for module in private), name
    for name, tree in modules("cudnn_ctypes").items():
        assert not any(module.startswith("conformance") for module in imported(tree)), name
