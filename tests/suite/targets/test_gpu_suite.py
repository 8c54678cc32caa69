"""The whole default run on a real GPU, as a user runs it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from conformance import results_file, targets
from conformance.cases import catalog

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("target", targets.CUDNN_TARGETS)
def test_the_default_run_has_no_failure(target, tmp_path):
    path = Path(os.environ.get("CUDNN_TEST_RESULTS", tmp_path), f"{target}.json.gz")
    words = ["-m", "conformance", "run", "--target", target, "--json", path]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    run = results_file.load(path)
    assert [result.id for result in run.cases] == list(catalog.listed())
    if target in ("cudnn-arrays", "cudnn-bind"):
        defects = {name for result in run.cases for name in result.defects}
        assert defects <= {"early-zero", "softmax-rounds-twice", "convolution-rounds-twice"}
