"""Make the baseline that ships from a default run: `python tests/support/baseline.py FILE`."""

import sys
from pathlib import Path

from conformance import results_file
from conformance.system.environment import RECORDED, VARIABLE_PREFIX

PRIVATE = ("host", "cudnn_path", "library", RECORDED)


def trim(run):
    """Drop what names the recording machine, and what only takes room."""
    run.environment = {
        key: value
        for key, value in run.environment.items()
        if key not in PRIVATE and not key.startswith((VARIABLE_PREFIX, "shard."))
    }
    for result in run.cases:
        result.message, result.error = "", result.error and float(f"{result.error:.3g}")
    return run


if __name__ == "__main__":
    results_file.save(trim(results_file.load(Path(sys.argv[1]))), results_file.BASELINE)
