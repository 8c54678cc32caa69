"""Putting a report together."""

import contextlib
from pathlib import Path

from conformance.diagnosis import causes, frameworks, inventory
from conformance.diagnosis.children import Child, Facts
from conformance.system.environment import describe_software, set_variables
from cudnn_ctypes._internal.machine import (
    Problem,
    cuda_version_text,
    cudnn_version_text,
    files,
    hardware,
    search,
)


def examine() -> Facts:
    """Examine this machine, and return the report as data for JSON."""
    expected = search.expected()
    path = str(expected[0]) if expected else ""
    with Child("library") as loader, contextlib.ExitStack() as on_gpus:

        def start(*arguments: str) -> Child:
            return on_gpus.enter_context(Child(*arguments))

        # Starting the driver is slow, so the GPUs go ahead with the library that is expected.
        first = start("0", path)
        host, copies, wheels = describe_software(), inventory.copies(), inventory.wheels()
        driver = first.wait_for("gpus")
        ordinals = [str(gpu["ordinal"]) for gpu in driver.get("gpus", ())]
        probes = [first, *(start(ordinal, path) for ordinal in ordinals[1:])][: len(ordinals)]
        library = loader.wait_for()
        if "build" in library and not (path and Path(path).samefile(library["path"])):
            on_gpus.close()  # a GPU in exclusive-process mode allows one context at a time
            probes = [start(ordinal, library["path"]) for ordinal in ordinals]
        results = [probe.wait_for() if "build" in library else {} for probe in probes]
    return report_of(host, copies, wheels, library, driver, results)


def installation_problems(library: Path | None, device: int | None) -> list[Problem]:
    """Return what makes `report` say BROKEN, short of computing: no CUDA context is made.

    `library` is the `--library` option. `device` is the one GPU to judge, or None for all.
    """
    with Child("library", library=library) as loader, Child("0", "") as lister:
        wheels = inventory.wheels()
        loaded, driver = loader.wait_for(), lister.wait_for("gpus")
    gpus = [gpu for gpu in driver.get("gpus", ()) if device in (None, gpu["ordinal"])]
    problems, _ = causes.faults(loaded, wheels, driver, [(gpu, {}) for gpu in gpus])
    return problems if causes.is_broken(problems) else []


def report_of(
    host: Facts,
    copies: list[inventory.Copy],
    wheels: list[inventory.Wheel],
    library: Facts,
    driver: Facts,
    probes: list[Facts],
) -> Facts:
    """Turn what was seen into the report. `probes` has one entry for each of the driver's GPUs."""
    gpus = list(zip(driver.get("gpus", ()), probes, strict=True))
    problems, notes = causes.faults(library, wheels, driver, gpus)
    limits = causes.nvrtc_limits(library, driver.get("gpus", []))
    no_device = driver.get("no_device", "the driver shows no GPU")
    code, verdict = causes.verdict(problems, limits, len(gpus), no_device)
    build = hardware.Build(*library["build"]) if "build" in library else None
    path = library.get("path")
    return {
        "exit": int(code),
        "verdict": verdict,
        "problems": [problem._asdict() for problem in problems],
        "notes": notes + causes.notes(limits, copies),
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
        "frameworks": [frameworks.Framework(*f)._asdict() for f in library.get("frameworks", ())],
        "driver": driver.get("driver"),
        "no_gpu": None if gpus else driver.get("no_device"),
        "gpus": [gpu | {"operation": causes.operation(probe)} for gpu, probe in gpus],
        "variables": set_variables(),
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
