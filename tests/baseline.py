"""Make the baseline that ships from a default run's results: `python tests/baseline.py FILE`."""

import sys
from pathlib import Path

from conformance import results_file

if __name__ == "__main__":
    run = results_file.load(Path(sys.argv[1]))
    for key in "host", "cudnn_path":
        del run.environment[key]
    for result in run.cases:
        result.message, result.error = "", result.error and float(f"{result.error:.3g}")
    results_file.save(run, results_file.BASELINE)
