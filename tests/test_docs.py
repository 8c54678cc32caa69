"""The manual's examples run, its links lead somewhere, and its table of defects is the code's."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from api_logs import WRITER, execution
from made_up_runs import run, sweep

from conformance import results_file
from conformance.operations import DEFECTS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


PYTHON = [
    pytest.param(code, id=f"{page.stem}-{n}", marks=[pytest.mark.gpu] * ("cupy" in code))
    for page in PAGES
    for n, code in enumerate(blocks(page, "python"))
    if "triton" not in code  # test_gpu_examples.py runs that one, as a target
]


@pytest.mark.parametrize("code", PYTHON)
def test_python_examples(code, any_gpu, tmp_path, monkeypatch):
    if "cupy" in code:
        pytest.importorskip("cupy")
        if any_gpu != "gpu":
            pytest.skip("CuPy needs a real GPU")
    monkeypatch.chdir(tmp_path)
    results_file.save(run(sweeps=[sweep()]), tmp_path / "sweep.json")
    (script := tmp_path / "example.py").write_text(code)
    if "def test_" in code:
        assert python("-m", "pytest", script, cwd=tmp_path).returncode == 0
    else:
        exec(code, {})
        assert "assert" in code or (tmp_path / "sweep.png").exists()


def python(*arguments, cwd):
    env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": f"{ROOT}:{ROOT / 'examples'}"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda page: page.stem)
def test_commands_are_well_formed(page, tmp_path):
    """With the GPU hidden they cannot test much, but none may be wrong usage."""
    text = "".join(block for block in blocks(page, "sh") if "sbatch" not in block)
    commands = re.findall(r"^\s*cudnn-conformance (.*)", text, re.MULTILINE)
    assert commands
    (tmp_path / "train.py").write_text(WRITER)
    for log in "record", "step.log":
        (tmp_path / log).write_bytes(execution())
    for line in commands:
        command, _, output = line.partition(" > ")
        words = [
            sys.executable if w == "python" else w for w in shlex.split(command, comments=True)
        ]
        done = python("-m", "conformance", *words, cwd=tmp_path)
        if output:
            (tmp_path / output).write_text(done.stdout)
        is_fleet_of_one = command == "diff fleet/" and "two" in done.stderr
        assert done.returncode in (0, 1, 3) or is_fleet_of_one, f"{command}\n{done.stderr}"
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_the_defects_page_lists_the_table():
    rows = re.findall(
        r"^\| `([\w-]+)` \| (.*) \| (.*) \| `(.*)` \|$",
        PAGES[0].with_name("docs").joinpath("defects.md").read_text(),
        re.MULTILINE,
    )
    assert sorted(rows) == sorted((d.name, d.severity, d.summary, d.case) for d in DEFECTS.values())
    assert f"[{len(DEFECTS)} defects]" in PAGES[0].read_text()


def test_ci_runs_the_readmes_test_command():
    assert blocks(PAGES[0], "sh")[1] in (ROOT / ".ci" / "run").read_text()
