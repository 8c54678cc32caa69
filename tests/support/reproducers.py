"""Building and running reproducers: on the pretend GPU of `fake_cuda`, and with nvcc."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import planned_gpus

from conformance import targets
from conformance.cli.reproduce import job_for
from conformance.judging.arena import Arena
from conformance.reproduce import search
from cudnn_ctypes._install import loader

FAKE = Path(__file__).with_name("fake_cuda")
_BACKEND = ("CreateDescriptor", "SetAttribute", "Finalize", "GetAttribute", "Execute")


def cudnn_folders():
    """Where the headers and the library in use are: in a wheel, or among the system's."""
    library = Path(loader.load().path).parent
    beside = library.with_name("include")
    return (beside if (beside / "cudnn.h").exists() else Path("/usr/include")), library


def _library_path(*folders):
    return os.pathsep.join(map(str, filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")])))


def write_on_gpu(*words):
    command = [sys.executable, "-m", "conformance", "reproduce", *words]
    subprocess.run(command, cwd=FAKE.parents[2], check=True)


def with_nvcc(source):
    """Build a program with the command in its own comment, and run it."""
    include, library = cudnn_folders()
    (command,) = re.findall(r"^// (nvcc .*)", source.read_text(), re.MULTILINE)
    command = command.replace("$CUDNN/include", str(include)).replace("$CUDNN/lib", str(library))
    subprocess.run(command, shell=True, cwd=source.parent, check=True)
    env = os.environ | {"LD_LIBRARY_PATH": _library_path(library)}
    return subprocess.run([source.with_name("bug")], env=env, capture_output=True, text=True)


class PretendGpu:
    def __init__(self, folder):
        self.folder, (include, self.library) = folder, cudnn_folders()
        self.compiler = ["c++", "-std=c++17", "-Wno-deprecated-declarations", f"-I{FAKE}"]
        self.compiler.append(f"-I{include}")
        subprocess.run([*self.compiler, "-c", FAKE / "fake.cpp"], cwd=folder, check=True)
        planned_gpus.write_stub_driver(folder)


class Reproducer:
    """The program for an id or a defect, as it is written with no GPU."""

    def __init__(self, gpu, folder, word, target=None):
        self.gpu, self.folder = gpu, folder
        self.job = job_for(word, target, Path("bug.cu"))
        self.case, self.text = self.job.case, search.without_gpu(self.job, "").text
        source = re.sub(
            rf"\b(cudnnBackend({'|'.join(_BACKEND)})|cudnnCreate)\(", r"fake_\1(", self.text
        )
        source = re.sub(r"\b(cudnn(?!Create)\w+)\(handle,", r"stand_in(\1)(handle,", source)
        names = ["cudnnCreate", *(f"cudnnBackend{name}" for name in _BACKEND)]
        declarations = "".join(f'extern "C" decltype({name}) fake_{name};\n' for name in names)
        (folder / "bug.cpp").write_text(f'#include "legacy.h"\n{declarations}{source}')
        libraries = gpu.folder / "fake.o", f"-L{gpu.library}", "-l:libcudnn.so.9"
        subprocess.run([*gpu.compiler, "bug.cpp", *libraries, "-o", "bug"], cwd=folder, check=True)

    def run(self, answer=None, second=None, fault=""):
        """Run it on a GPU that leaves `answer` in its memory, and from then on `second`."""
        for name, arena in ("answer", answer), ("answer2", second):
            (self.folder / name).unlink(missing_ok=True)
            if arena:
                arena.memory.tofile(self.folder / name)
        env = os.environ | {"FAULT": fault, "DEVICE": planned_gpus.facts_of(90)}
        env["LD_LIBRARY_PATH"] = _library_path(self.gpu.folder, self.gpu.library)
        return subprocess.run(["./bug"], cwd=self.folder, env=env, capture_output=True, text=True)

    def found(self):
        """The memory that the program's call was given."""
        if not (self.folder / "found").exists():
            done = self.run()
            assert (self.folder / "found").exists(), done.stdout + done.stderr
        arena = Arena(self.case)
        arena.memory[:] = np.fromfile(self.folder / "found", np.uint8)
        return arena

    def right_answer(self):
        """What the numpy target, which shares no code with the references, makes of it."""
        arena = self.found()
        with np.errstate(all="ignore"):
            targets.load("numpy").run(self.case, arena, False)
        return arena

    def calls(self):
        return [
            tuple(map(float, line.split()))
            for line in (self.folder / "calls").read_text().splitlines()
        ]


# Cases that cuDNN gets right, each with its target.
HEALTHY = dict.fromkeys(
    [
        "activation/relu/forward/float16/32x64x56x56/inplace",
        "activation/tanh/backward/float64/2x3x5x7/alpha=-1.7/beta=0.6",
        "activation/relu/forward/int8/2x3x9x11",
        "activation/leaky_relu/forward/bfloat16/2x3x9x11",
        "softmax/accurate/forward/float32/64x1000x1x1",
        "softmax/log/backward/float32/8x100x3x3/in=nhwc/out=nhwc",
        "pool/max/forward/float16/8x64x112x112/window=3x3/stride=2x2/padding=1x1/in=nhwc/out=nhwc",
        "pool/max/backward/float32/4x16x56x56/window=3x3/stride=2x2/padding=1x1",
        "pool/average_exclude_padding/backward/float32/2x3x9x11/window=3x3/padding=1x1/in=sliced",
        "convolution/plain/forward/float16/8x64x56x56/filters=64/window=3/padding=1/in=nhwc/out=nhwc"
        "/engine=precompiled",
        "convolution/plain/backward_data/float32/2x8x9x11/filters=16/window=3/engine=legacy_algo_1",
        "convolution/plain/backward_filter/float16/8x32x28x28/filters=32/window=3/engine=legacy_algo_1",
        "convolution/plain/forward/float32/2x16x9x11/filters=8/window=3/data=typical/engine=legacy_fft",
        "convolution/plain/forward/float32/2x8x9x11/filters=8/window=3/bias/activation=relu/engine=0",
        "norm/batch/forward/float16/8x64x28x28/running/in=nhwc/out=nhwc/engine=legacy_spatial_persistent",
        "norm/batch/backward/float32/8x16x14x14/engine=legacy_spatial",
        "norm/batch/forward/float64/4x8x5x5/inference",
        "norm/layer/forward/bfloat16/4x128x768",
        "norm/rms/backward/float16/64x256",
        "attention/plain/forward/bfloat16/2x4x256x64/causal",
        "attention/plain/backward/float16/1x4x1024x64/causal",
        "attention/plain/forward/float16/2x2x64x64/lengths=64x17/key_lengths=33x64",
        "attention/plain/forward/float16/1x2x128x64/dropout=0.25",
    ],
    "cudnn",
) | dict.fromkeys(
    [
        "activation/relu/forward/float32/2x3x9x11/beta=1",
        "activation/relu/backward/float16/8x64x28x28",
        "pool/average_include_padding/forward/float32/2x8x9x11/window=2x2",
        "pool/max/forward/float16/2x8x8x8/window=2x2/unguarded/in=nhwc/out=nhwc",
    ],
    "cudnn-graph",
)
