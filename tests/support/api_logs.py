"""Real API logs of cuDNN on an H100, without most of the records that only handle descriptors.

`cases-*` are the suite's own calls, each after a line `CASE target id`. `dilated`, `gpt2` and `jax`
are those of examples/dilated.py and benchmarks/programs.py. `pytorch` has many small calls.
"""

import functools
import lzma
import re
from pathlib import Path

from conformance.audit.calls import Gatherer
from conformance.audit.records import Splitter

FOLDER = Path(__file__).parents[1] / "data" / "logs"


@functools.cache
def log(name):
    return lzma.decompress((FOLDER / f"{name}.log.xz").read_bytes())


# A program that logs the file `record`, where cuDNN would write.
WRITER = """
import os, sys, time
from pathlib import Path
log = open(os.environ["CUDNN_LOGDEST_DBG"].replace("%i", str(os.getpid())), "wb", 0)
log.write(Path("record").read_bytes())
"""


def calls_in(data, piece=2**20):
    gatherer, splitter = Gatherer(), Splitter()
    for start in range(0, len(data), piece):
        gatherer.add_all(splitter.feed(data[start : start + piece]))
    gatherer.add_all(splitter.feed(b"", is_last=True))
    return gatherer.calls()


def marked(version):
    """Each case's id, with its part of the log."""
    parts = log(f"cases-{version}").split(b"\nCASE ")[1:]
    return {part[: part.index(b"\n")].decode().split()[1]: part for part in parts}


def execution(engine=0, process=1, thread=1, status=0):
    """The two records of a small float32 convolution, as if on another engine or thread."""
    (part,) = (part for key, part in marked("9.19").items() if re.match(_SMALL, key))
    records = [r for r in part.split(b"\n\n") if b"function cudnnBackendExecute()" in r]
    text = b"\n\n".join([*records, b""]).replace(b"SUCCESS (0)", b"SOME (%d)" % status)
    text = re.sub(rb"(engine_id: type=int; val=)\d+", rb"\g<1>%d" % engine, text)
    return re.sub(rb"Process=\d+; Thread=\d+", b"Process=%d; Thread=%d" % (process, thread), text)


_SMALL = "convolution/plain/backward_data/float32/2x8x15x16/"
SMALL = f"{_SMALL}filters=4/window=3x3/dilation=2x1/in=offset/out=offset"
