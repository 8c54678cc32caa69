"""Running the command as users do, as if on a machine with no GPU."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


def start(folder, *words, launcher=(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
    """Start the command in its own process group. `--target my_module` is `faulty_target`.

    A `sitecustomize.py` in the folder's `site` runs in each of its processes.
    """
    shutil.copy(ROOT / "tests/support/faulty_target.py", folder / "my_module.py")
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    path = f"{folder / 'site'}{os.pathsep}{path}"
    return subprocess.Popen(
        # -P, as the script has it
        [*launcher, sys.executable, "-P", "-m", "conformance", *map(str, words)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "CUDA_VISIBLE_DEVICES": ""} | variables,
        stdin=subprocess.DEVNULL,
        stdout=stdout,
        stderr=stderr,
        text=True,
        process_group=0,
    )


def finish(process, code):
    """Check the exit code, and return what was printed. Workers hold the pipes open too."""
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode == code, f"{out}{err}"
    return out, err


def cli(folder, code, *words, **variables):
    """Run the command, check its exit code, and return its standard output."""
    return finish(start(folder, *words, **variables), code)[0]


def customize(folder, code):
    (folder / "site").mkdir()
    (folder / "site/sitecustomize.py").write_text(textwrap.dedent(code))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def repeat_words(out):
    (line,) = [line for line in out.splitlines() if line.startswith("  repeat: ")]
    program, *words = shlex.split(line.removeprefix("  repeat: "))
    assert program == "cudnn-conformance"
    return words


def results(path):
    return json.loads(path.read_text())


def statuses(path):
    return {case["id"]: case["status"] for case in results(path)["cases"]}


def relu(size):
    return f"activation/relu/forward/float32/{size}"


def cli_on_gpu(folder, code, *words):
    """As `cli`, with the GPUs in sight, and the examples as targets."""
    shutil.copytree(ROOT / "examples", folder, dirs_exist_ok=True)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    return cli(folder, code, *words, CUDA_VISIBLE_DEVICES=visible)
