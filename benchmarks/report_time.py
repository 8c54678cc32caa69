"""Time `report` beside `cupy.show_config()`, as whole processes. Needs a GPU and CuPy."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

ROUNDS = 4
COMMANDS = {
    "cudnn-conformance report": ["-m", "conformance", "report"],
    "cupy.show_config()": ["-c", "import cupy; cupy.show_config()"],
}


def seconds(name: str) -> float:
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, *COMMANDS[name]],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    if process.returncode:  # a report that ran nothing on a GPU would be quick for that reason
        sys.exit(f"{name} exited {process.returncode}:\n{process.stdout}{process.stderr}")
    return time.perf_counter() - start


def main() -> None:
    # The commands take turns, so that both meet the same load. The first round fills the caches.
    first, *rounds = ({name: seconds(name) for name in COMMANDS} for _ in range(1 + ROUNDS))
    medians = {name: statistics.median(times[name] for times in rounds) for name in COMMANDS}
    print(f"{'seconds':26}{'first':>8}{f'median of {ROUNDS}':>14}")
    for name in COMMANDS:
        print(f"{name:26}{first[name]:8.2f}{medians[name]:14.2f}")
    ours, theirs = medians.values()
    print(f"ratio of medians {ours / theirs:.2f}; the aim is 0.50 or less")


if __name__ == "__main__":
    main()
