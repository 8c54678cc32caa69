"""Installed outside the checkout, the suite runs. Its dependencies are this environment's."""

import os
import subprocess
import sys

import pytest
from command_line import ROOT, results

pytest.importorskip("hatchling")

PACKAGES = "conformance", "cudnn_ctypes"
OFFLINE = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
WITNESS = """
import conformance
from conformance.targets.numpy import activation
ENVIRONMENT = {"origin": conformance.__file__}
"""


def pip(*words):
    subprocess.run([sys.executable, "-m", "pip", *words, *OFFLINE], check=True)


def from_wheel(folder):
    pip("wheel", ROOT, "--wheel-dir", folder)
    paths = [path for name in PACKAGES for path in (ROOT / name).rglob("*") if path.is_file()]
    files = [path.relative_to(ROOT) for path in paths if "__pycache__" not in path.parts]
    return next(folder.glob("*.whl")), files


def from_git(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    listing = "git", "ls-tree", "-r", "--name-only", "HEAD", *PACKAGES
    return f"git+{ROOT.as_uri()}", subprocess.check_output(listing, cwd=ROOT, text=True).split()


@pytest.mark.parametrize("source", [from_wheel, from_git])
def test_every_file_ships_and_the_command_runs(tmp_path, source):
    site = tmp_path / "site"
    requirement, files = source(tmp_path)
    pip("install", requirement, "--no-compile", "--target", site)
    assert "conformance/reports/page.html.jinja" in map(str, files)
    assert [file for file in files if not (site / file).is_file()] == []

    (tmp_path / "witness.py").write_text(WITNESS)
    words = "run", "example/sigmoid", "--target", "witness", "--json", "r.json", "--html", "r.html"
    variables = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(
        [site / "bin/cudnn-conformance", *words], cwd=tmp_path, env=variables, check=True
    )
    origin = results(tmp_path / "r.json")["environment"]["origin"]
    assert origin == str(site / "conformance/__init__.py")
    assert "CONFORMS: 1 passed" in (tmp_path / "r.html").read_text()
