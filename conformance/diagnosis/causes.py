"""From what the probes saw to causes and remedies."""

from collections.abc import Iterator
from pathlib import Path

from conformance.diagnosis import frameworks
from conformance.diagnosis.children import Facts
from conformance.diagnosis.faults import Faults
from conformance.diagnosis.inventory import Copy, Wheel, wheel_problems
from conformance.reports import counted
from conformance.results import Exit
from cudnn_ctypes._internal.machine import Problem, cudnn_version_text, hardware

_CHECK_DRIVER = "Check the driver with nvidia-smi and dmesg"
_OLDEST_DRIVER_THAT_STARTS = 12000
_NEEDS_NVRTC = (
    "With no usable NVRTC, the default softmax, pooling, ELU and swish cannot run, "
    "nor can the graph API unless cuDNN has a compiler built in."
)


def faults(
    library: Facts, wheels: list[Wheel], driver: Facts, probes: list[tuple[Facts, Facts]]
) -> Faults:
    """Judge everything that can make a machine broken. `probes` pairs GPUs with what ran there."""
    found = _installation(library, wheels)
    build = hardware.Build(*library["build"]) if "build" in library else None
    named = cudnn_version_text(build.version) if build and library.get("named") else None
    # With no cuDNN to judge, a framework's wishes would only hide the reason.
    listed = [frameworks.Framework(*f) for f in library.get("frameworks", ()) if build]
    refusals = frameworks.faults(listed, named)
    problems = [*found.problems, *refusals.problems, *_driver_problems(build, driver)]
    for gpu, probe in probes:
        problems += _gpu_problems(build, gpu, driver, probe) if build else ()
    return Faults(problems, found.notes + refusals.notes)


def _installation(library: Facts, wheels: list[Wheel]) -> Faults:
    problems = [Problem(*problem) for problem in library.get("problems", ())]
    if death := library.get("death"):
        remedy = "Reinstall cuDNN, or report this to the makers of the library"
        problems.append(Problem("crash", f"The test process {death}", remedy))
    notes = list(library.get("notes", ()))
    path = library.get("path")
    for folder, problem in wheel_problems(wheels):
        if library.get("named") and not (path and folder.resolve() == Path(path).parent.resolve()):
            notes.append(str(problem))
        else:  # it explains an absent library better than the loader can
            problems = [problem, *(other for other in problems if other.kind != "no-cudnn")]
    return Faults(problems, notes)


def nvrtc_limits(library: Facts, gpus: list[Facts]) -> list[Problem]:
    """Say why kernels cannot be compiled. That limits a machine, and does not break it."""
    if problem := library.get("nvrtc_problem"):
        return [Problem(*problem)]
    if not (architectures := library.get("nvrtc_architectures")):
        return []
    limits = []
    for capability in dict.fromkeys(gpu["compute_capability"] for gpu in gpus):
        number = int(capability.replace(".", ""))
        if number not in architectures:
            age, other = ("new", "an older") if number < min(architectures) else ("old", "a newer")
            cause = f"{library['nvrtc']} is too {age} for compute capability {capability}"
            limits.append(Problem("unfit-nvrtc", cause, f"Install {other} NVRTC"))
    return limits


def notes(limits: list[Problem], copies: list[Copy]) -> list[str]:
    """Tell of what cannot run, and of the major versions that other programs may want."""
    notes = [f"{_NEEDS_NVRTC} {limit}" for limit in limits]
    if majors := sorted({copy.major for copy in copies if copy.major}):
        note = f"Major versions present: {', '.join(map(str, majors))}."
        if 8 not in majors:
            note += " A program that asks for libcudnn_ops_infer.so.8 needs cuDNN 8 as well."
        if 9 not in majors:
            note += " A program that asks for libcudnn_ops.so.9 needs cuDNN 9 as well."
        notes.append(note)
    return notes


def operation(probe: Facts) -> str:
    """Say in a word how the operation went on one GPU."""
    if probe.keys() & {"death", "error", "no_device"} or probe.get("wrong"):
        return "failed"
    return "passed" if "wrong" in probe else "not run"


def _driver_problems(build: hardware.Build | None, probe: Facts) -> Iterator[Problem]:
    """Say why a driver that is there did not list its GPUs."""
    if "gpus" in probe:
        return
    if "no_device" not in probe:
        yield Problem("driver", _failure(probe), _CHECK_DRIVER)
    # A later version may be that of the toolkit's stub, which is no driver.
    elif build and 0 < (probe.get("driver_cuda") or 0) < _OLDEST_DRIVER_THAT_STARTS:
        yield from hardware.driver_mismatches(build, probe["driver_cuda"])


def _gpu_problems(build: hardware.Build, gpu: Facts, driver: Facts, probe: Facts) -> list[Problem]:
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


def is_broken(problems: list[Problem]) -> bool:
    """A machine with no cuDNN at all has a problem, but nothing broken."""
    return [problem.kind for problem in problems] not in ([], ["no-cudnn"])


def verdict(
    problems: list[Problem], limits: list[Problem], gpus: int, no_device: str
) -> tuple[Exit, str]:
    """Return the exit code, and the line that the report leads with."""
    if is_broken(problems):
        return Exit.FAILED, f"BROKEN: {counted(len(problems), 'problem')}."
    if problems:
        return Exit.NOT_TESTED, "NO cuDNN was found."
    limit = f" {_NEEDS_NVRTC} See the notes." if limits else ""
    if not gpus:
        return Exit.NOT_TESTED, f"NOT TESTED on a GPU. cuDNN is sound, but {no_device}.{limit}"
    return Exit.CONFORMS, f"SOUND: cuDNN computed right on {counted(gpus, 'GPU')}.{limit}"
