"""What an audit adds to a program's own time, and how fast it reads a log.

Arguments name the parts: reading, which needs no GPU, and the programs of `programs.py`.
"""

import lzma
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
PROGRAMS = ["resnet50", "unet", "vit", "gpt2", "jax_cnn", "resnet50 float32"]
AUDIT = [sys.executable, "-m", "conformance", "audit"]


def timed(*words):
    start = time.perf_counter()
    done = subprocess.run(words, capture_output=True, text=True)
    return time.perf_counter() - start, done


def command(name):
    return [sys.executable, HERE / "programs.py", *name.split()]


def audited(name):
    program = command(name)
    (own, _), (whole, done) = timed(*program), timed(*AUDIT, "--", *program)
    verdict = done.stdout.splitlines()[-1]
    print(f"{name}: {own:.1f} s alone, {whole - own:.1f} s more. Exit {done.returncode}. {verdict}")


def reading(size=10**9):
    """Steps that repeat, with little but executions: the dearest bytes to read."""
    for name in "gpt2", "jax":
        step = lzma.decompress((HERE.parent / f"tests/data/logs/{name}.log.xz").read_bytes())
        with tempfile.NamedTemporaryFile() as log:
            log.writelines([step] * (size // len(step)))
            log.flush()
            seconds, _ = timed(*AUDIT, "--list", "--log", log.name)
            print(f"{name}: {log.tell() / seconds / 1e6:.0f} MB/s for the whole command")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["reading", *PROGRAMS]
    with ThreadPoolExecutor() as pool:  # a first run fills the caches
        list(pool.map(lambda name: timed(*command(name)), set(parts) - {"reading"}))
    for part in parts:
        reading() if part == "reading" else audited(part)
