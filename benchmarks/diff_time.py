"""Time `diff` on many full-sized results files, beside a plain json.load of the same files.

The files are made up: they have the size and shape of real ones, and say nothing about cuDNN.

    python benchmarks/diff_time.py 100 1000
"""

import argparse
import hashlib
import itertools
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from conformance import results_file
from conformance.results import Exit, Result, Run

PLAIN_LOAD = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).iterdir():
    json.loads(path.read_bytes())
"""


def made_up_cases(count: int) -> list[Result]:
    rng = random.Random(0)
    heads = itertools.product(
        ["activation/tanh", "activation/elu", "pool/max", "softmax/log"],
        ["forward", "backward"],
        ["float16", "bfloat16", "float32", "float64"],
    )
    ids = [
        f"{'/'.join(head)}/2x3x4x{n}/in=nhwc/alpha=0.5/data=tails"
        for n, head in zip(range(1, count + 1), itertools.cycle(heads))
    ]
    return [
        Result(i, "pass", rng.random(), hashlib.sha256(i.encode()).hexdigest()[:16]) for i in ids
    ]


def write_node(folder: Path, node: int, cases: list[Result]) -> None:
    """One node in 50 fails some cases, and one in 10 has other bits in all of them."""
    if node % 10 == 9:
        cases = [replace(case, digest=f"{case.digest}{node}") for case in cases]
    if node % 50 == 1:
        cases = [replace(c, status="fail") if n % 32 == 0 else c for n, c in enumerate(cases)]
    run = Run("made-up", {"host": f"node{node}", "device": 0}, cases)
    results_file.save(run, folder / f"node{node}.json")


def measure(arguments: list[str], expected_code: int) -> tuple[float, float]:
    """Return a whole process's wall time in seconds and its peak memory in MiB."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected_code or (expected_code and b"node1 " not in output):
        sys.exit(f"exit code {process.returncode}, and this output:\n{output.decode()}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=int, nargs="*", default=[100])
    parser.add_argument("--cases", type=int, default=15_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = made_up_cases(options.cases)
    with tempfile.TemporaryDirectory() as folder:
        for done, count in itertools.pairwise([0, *sorted(options.files)]):
            for node in range(done, count):
                write_node(Path(folder), node, cases)
            for name, arguments, code in (
                ("json.load", ["-c", PLAIN_LOAD, folder], 0),
                ("diff", ["-m", "conformance", "diff", folder], Exit.FAILED),
            ):
                runs = [measure(arguments, code) for _ in range(options.repeats)]
                seconds, memory = zip(*runs, strict=True)
                print(
                    f"{count:5} files  {name:9}  median {statistics.median(seconds):5.1f} s "
                    f"({min(seconds):.1f} to {max(seconds):.1f})  peak {max(memory):4.0f} MiB"
                )


if __name__ == "__main__":
    main()
