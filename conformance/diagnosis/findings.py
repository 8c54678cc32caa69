"""From what the probes saw to causes and remedies."""

from collections.abc import Iterator
from pathlib import Path

from conformance.diagnosis.children import Facts
from conformance.diagnosis.inventory import Copy, Wheel, wheel_problems
from conformance.reports import counted
from conformance.results import Exit
from cudnn_ctypes._install import hardware
from cudnn_ctypes._install.problem import Problem

_CHECK_DRIVER = "Check the driver with nvidia-smi and dmesg"


def installation(
    library: Facts, copies: list[Copy], wheels: list[Wheel]
) -> tuple[list[Problem], list[str]]:
    """Return what is wrong with the cuDNN that loads, and notes on what may hurt others."""
    problems = [Problem(*problem) for problem in library.get("problems", ())]
    if death := library.get("death"):
        remedy = "Reinstall cuDNN, or report this to the makers of the library"
        problems.append(Problem("crash", f"The test process {death}", remedy))
    notes = []
    path = library.get("path")
    for folder, problem in wheel_problems(wheels):
        if library.get("named") and not (path and folder.resolve() == Path(path).parent.resolve()):
            notes.append(str(problem))
        else:  # it explains an absent library better than the loader can
            problems = [problem, *(other for other in problems if other.kind != "no-cudnn")]
    if nvrtc := library.get("nvrtc_problem"):
        notes.append(f"The graph API cannot compile kernels. {Problem(*nvrtc)}")
    if majors := sorted({copy.major for copy in copies if copy.major}):
        note = f"Major versions present: {', '.join(map(str, majors))}."
        if 8 not in majors:
            note += " A program that asks for libcudnn_ops_infer.so.8 needs cuDNN 8 as well."
        if 9 not in majors:
            note += " A program that asks for libcudnn_ops.so.9 needs cuDNN 9 as well."
        notes.append(note)
    return problems, notes


def operation(probe: Facts) -> str:
    """Say in a word how the operation went on one GPU."""
    if probe.keys() & {"death", "error", "no_device"} or probe.get("wrong"):
        return "failed"
    return "passed" if "wrong" in probe else "not run"


def driver_problems(probe: Facts) -> Iterator[Problem]:
    """Say why a driver that is there did not list its GPUs."""
    if "gpus" not in probe and "no_device" not in probe:
        yield Problem("driver", _failure(probe), _CHECK_DRIVER)


def gpu_problems(build: hardware.Build, gpu: Facts, driver: Facts, probe: Facts) -> list[Problem]:
    """Say what is wrong on one GPU, given a cuDNN that loads."""
    setting = build, driver["driver_cuda"], gpu["compute_capability"]
    if operation(probe) != "failed":
        problems = list(hardware.mismatches(*setting))
    else:
        failure = _failure(probe)
        free = 0 if "OUT_OF_MEMORY" in failure else probe.get("free_memory")
        causes = hardware.failure_causes(*setting, free)
        problems = [cause._replace(cause=f"{cause.cause} ({failure})") for cause in causes]
        if not problems and "DEVICE_UNAVAILABLE" in failure:
            remedy = "Stop the process that holds it, or change the mode that nvidia-smi shows"
            problems = [Problem("busy-gpu", f"It is in an exclusive mode ({failure})", remedy)]
        elif not problems:
            kind = "wrong-result" if probe.get("wrong") else "failed-operation"
            remedy = f"{_CHECK_DRIVER}, and try another GPU or cuDNN to see which is at fault"
            problems = [Problem(kind, failure, remedy)]
    return [p._replace(cause=f"GPU {gpu['ordinal']}: {p.cause}") for p in problems]


def _failure(probe: Facts) -> str:
    if "death" in probe:
        return f"the test process {probe['death']}"
    return str(probe.get("error") or probe.get("no_device") or probe["wrong"])


def verdict(problems: list[Problem], gpus: int, no_device: str) -> tuple[Exit, str]:
    """Return the exit code, and the sentence that the report leads with."""
    if [problem.kind for problem in problems] == ["no-cudnn"]:
        return Exit.NOT_TESTED, "NO cuDNN was found."
    if problems:
        return Exit.FAILED, f"BROKEN: {counted(len(problems), 'problem')}."
    if not gpus:
        return Exit.NOT_TESTED, f"NOT TESTED on a GPU. cuDNN is sound, but {no_device}."
    return Exit.CONFORMS, f"SOUND: cuDNN computed right on {counted(gpus, 'GPU')}."
