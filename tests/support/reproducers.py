"""Building and running reproducers: on the pretend GPU of `fake_cuda`, and with nvcc."""

import os
import re
import subprocess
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


def with_nvcc(source):
    """Build a program with the command in its own comment, and run it."""
    include, library = cudnn_folders()
    (command,) = re.findall(r"^// (nvcc .*)", source.read_text(), re.MULTILINE)
    command = command.replace("$CUDNN/include", str(include)).replace("$CUDNN/lib", str(library))
    subprocess.run(command, shell=True, cwd=source.parent, check=True)
    path = os.pathsep.join(filter(None, [str(library), os.environ.get("LD_LIBRARY_PATH")]))
    env = os.environ | {"LD_LIBRARY_PATH": path}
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
        env["LD_LIBRARY_PATH"] = f"{self.gpu.folder}:{self.gpu.library}"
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
