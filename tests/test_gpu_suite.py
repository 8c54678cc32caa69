"""The suite on a real GPU, as a user runs it."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("target", ["cudnn", "cudnn-arrays", "cudnn-graph", "cudnn-bind"])
def test_the_examples_conform(target):
    words = ["-m", "conformance", "run", "example/*", "--target", target, "--jobs", "3"]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"passed on {target}" in done.stdout.splitlines()[-1]
