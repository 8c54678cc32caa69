"""Putting a report together."""

import contextlib
import os
from pathlib import Path

from conformance.diagnosis import findings, inventory
from conformance.diagnosis.children import Child, Facts
from conformance.environment import describe_host
from cudnn_ctypes._install import files, hardware, search
from cudnn_ctypes._install.problem import cuda_version_text, cudnn_version_text

# The only variables that a report shows: each decides which cuDNN loads, or which GPUs it sees.
VARIABLES = (
    search.OVERRIDE,
    "CONDA_PREFIX",
    "LD_LIBRARY_PATH",
    "CUDNN_PATH",
    "CUDA_PATH",
    "CUDA_HOME",
    "CUDA_VISIBLE_DEVICES",
)


def examine() -> Facts:
    """Examine this machine, and return the report as data for JSON."""
    expected = search.expected()
    path = str(expected[0]) if expected else ""
    with contextlib.ExitStack() as children:

        def start(*arguments: str) -> Child:
            return children.enter_context(Child(*arguments))

        # Starting the driver is slow, so the GPUs go ahead with the library that is expected.
        first, loader = start("0", path), start("library")
        host, copies, wheels = describe_host(), inventory.copies(), inventory.wheels()
        driver = first.wait_for("gpus")
        ordinals = [str(gpu["ordinal"]) for gpu in driver.get("gpus", ())]
        probes = [first, *(start(ordinal, path) for ordinal in ordinals[1:])][: len(ordinals)]
        library: Facts = {**loader.wait_for(), "named": bool(search.override())}
        if "build" in library and not (path and Path(path).samefile(library["path"])):
            probes = [start(ordinal, library["path"]) for ordinal in ordinals]
        results = [probe.wait_for() if "build" in library else {} for probe in probes]
    return conclude(host, copies, wheels, library, driver, results)


def conclude(
    host: Facts,
    copies: list[inventory.Copy],
    wheels: list[inventory.Wheel],
    library: Facts,
    driver: Facts,
    probes: list[Facts],
) -> Facts:
    """Turn what was seen into the report. `probes` has one entry for each of the driver's GPUs."""
    problems, notes = findings.installation(library, copies, wheels)
    problems += findings.driver_problems(driver)
    gpus = list(zip(driver.get("gpus", ()), probes, strict=True))
    build = hardware.Build(*library["build"]) if "build" in library else None
    for gpu, probe in gpus:
        problems += findings.gpu_problems(build, gpu, driver, probe) if build else ()
    no_device = driver.get("no_device", "the driver shows no GPU")
    code, verdict = findings.verdict(problems, len(gpus), no_device)
    path = library.get("path")
    return {
        "exit": int(code),
        "verdict": verdict,
        "problems": [problem._asdict() for problem in problems],
        "notes": notes,
        **host,
        "cudnn": cudnn_version_text(build.version) if build else None,
        "cudnn_path": path,
        "cudnn_cuda": cuda_version_text(build.cuda) if build and build.cuda else None,
        "sublibraries": _sublibraries(library, probes),
        "cublasLt": library.get("cublasLt"),
        "nvrtc": library.get("nvrtc"),
        "copies": [
            copy._asdict() | {"path": str(copy.path), "chosen": _is_at(copy.path, path)}
            for copy in copies
        ],
        "wheels": {wheel.name: wheel.version for wheel in reversed(wheels)},
        "driver": driver.get("driver"),
        "no_gpu": None if gpus else driver.get("no_device"),
        "gpus": [gpu | {"operation": findings.operation(probe)} for gpu, probe in gpus],
        "variables": {name: os.environ[name] for name in VARIABLES if name in os.environ},
    }


def _is_at(copy: Path, path: str | None) -> bool:
    return bool(path) and inventory.identity(copy) == inventory.identity(Path(str(path)))


def _sublibraries(library: Facts, probes: list[Facts]) -> list[Facts]:
    """The files that loaded in any probe, and the others that cuDNN would ask for."""
    loaded = {Path(path) for facts in (library, *probes) for path in facts.get("loaded", ())}
    parts = [
        (name, Path(path).resolve() if path else None)
        for name, path in library.get("sublibraries", {}).items()
    ]
    unforeseen = sorted(loaded - {path for _, path in parts})
    parts += [(path.name.removeprefix("libcudnn_").partition(".")[0], path) for path in unforeseen]
    return [
        {
            "name": name,
            "path": path and str(path),
            "version": path and files.release(path),
            "loaded": path in loaded,
        }
        for name, path in parts
    ]
