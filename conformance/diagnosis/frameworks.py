"""Which cuDNN each installed framework was built for and would load, without importing it.

PyTorch (`torch.backends.cudnn._init`), and XLA for JAX and TensorFlow (`cuda_dnn.cc`), refuse a
cuDNN whose minor version is below that of their build. Each requires that build's wheel.
"""

import os
import re
from pathlib import Path
from typing import NamedTuple

from conformance.diagnosis.faults import Faults
from cudnn_ctypes._internal.machine import Problem, elf, files, search


class _Recipe(NamedTuple):
    """How to read a framework's files. Paths are globs in the folder of installed wheels."""

    name: str
    distribution: str  # a regular expression
    library: str  # its run path is where the framework looks for cuDNN
    cuda_build: tuple[str, str] | None = None  # a file, and what it holds unless built for the CPU
    gpu_extra: str | None = None  # without it, the framework may be there for the CPU alone
    waiver: str | None = None  # a variable that turns the framework's check off


_RECIPES = (
    _Recipe(
        "PyTorch",
        "torch",
        "torch/lib/libtorch_global_deps.so",
        cuda_build=("torch/version.py", r"(?m)^cuda\b.*= ['\"]\d"),
        waiver="PYTORCH_SKIP_CUDNN_COMPATIBILITY_CHECK",
    ),
    _Recipe("JAX", r"jax_cuda\d+_plugin", "jax_cuda*_plugin/_versions.so"),
    _Recipe(
        "TensorFlow",
        "tensorflow|tf_nightly",
        "tensorflow/libtensorflow_framework.so.2",
        cuda_build=("tensorflow/python/platform/build_info.py", r"is_cuda_build\W+True"),
        gpu_extra="and-cuda",
    ),
)
_REQUIREMENT = re.compile(r"(?m)^Requires-Dist: (nvidia.cudnn.cu\d+)[^;\n]*?[=>~]= ?(9\.\d+)")


class Framework(NamedTuple):
    """A GPU build of a framework that wants cuDNN 9."""

    name: str
    version: str
    wheel: str  # the cuDNN wheel that it requires
    built_for: str
    cudnn: str | None  # the version of the copy that it would load
    cudnn_path: str | None
    source: str | None
    insists: bool  # it is set up to use cuDNN, and to check its version


def installed(preloaded: list[Path]) -> list[Framework]:
    """List the frameworks, given the libraries that every process starts with."""
    records = [path for site in search.site_folders() for path in sorted(site.glob("*.dist-info"))]
    first_records = {record.name.partition("-")[0].lower(): record for record in reversed(records)}
    found = (
        _describe(recipe, record, set(first_records), preloaded)
        for recipe in _RECIPES
        for name, record in first_records.items()
        if re.fullmatch(recipe.distribution, name)
    )
    return [framework for framework in found if framework]


def _describe(
    recipe: _Recipe, record: Path, present: set[str], preloaded: list[Path]
) -> Framework | None:
    site, metadata = record.parent, _text(record / "METADATA")
    required = _REQUIREMENT.search(metadata)
    if not required or not _is_cuda_build(site, recipe):
        return None
    path, source = _cudnn_of(site, recipe.library, preloaded) or (None, None)
    extra = re.findall(rf"(?m)^Requires-Dist: ([\w-]+).*extra == .{recipe.gpu_extra}.", metadata)
    has_extra = {name.replace("-", "_").lower() for name in extra} <= present
    is_waived = recipe.waiver and os.environ.get(recipe.waiver) == "1"
    is_bundled = path and path.is_relative_to(site / Path(recipe.library).parts[0])
    return Framework(
        recipe.name,
        record.stem.partition("-")[2],
        wheel=required[1],
        built_for=required[2],
        cudnn=files.full_release(path) if path else None,
        cudnn_path=str(path) if path else None,
        source=source,
        insists=has_extra and not is_waived and not is_bundled,
    )


def _is_cuda_build(site: Path, recipe: _Recipe) -> bool:
    """A release's metadata may be the same on every platform, even where it has no GPU code."""
    if not recipe.cuda_build:
        return True
    file, mark = recipe.cuda_build
    return bool(re.search(mark, _text(site / file)))


def _text(path: Path) -> str:
    return path.read_text("utf-8", "replace") if os.access(path, os.R_OK) else ""


def _cudnn_of(site: Path, library: str, preloaded: list[Path]) -> tuple[Path, str] | None:
    for path in preloaded:
        if path.name.startswith(search.MAIN):
            return path, search.why_loaded()
    try:
        among = [place for path in search.files(site, library) for place in search.places_of(path)]
    except elf.DamagedError:
        return None
    found = search.first([search.MAIN], among)
    return found and (Path(os.path.normpath(found[0])), found[1])


def faults(frameworks: list[Framework], named: str | None) -> Faults:
    """Say who would refuse a cuDNN. `named` is the version of the copy that was named, if any."""
    found = Faults([], [])
    for framework in frameworks:
        if _is_older(framework.cudnn, framework.built_for):
            # A copy that was named is judged by itself: no framework would load it unasked.
            found.add(_too_old(framework), is_fatal=framework.insists and not named)
        elif _is_older(named, framework.built_for):
            found.notes.append(
                f"{_built_for(framework)}, and would refuse the copy that was named."
            )
    return found


def _too_old(framework: Framework) -> Problem:
    remedy = f"Run pip install '{framework.wheel}=={framework.built_for}.*'"
    if framework.source in (search.PRELOADED, "LD_LIBRARY_PATH"):
        remedy = f"Take that copy off {framework.source}"
    cause = (
        f"{_built_for(framework)}, but on a GPU it would load the older {framework.cudnn} "
        f"from {framework.cudnn_path}"
    )
    return Problem("old-for-framework", cause, remedy)


def _built_for(framework: Framework) -> str:
    return f"{framework.name} {framework.version} was built for cuDNN {framework.built_for}"


def _is_older(version: str | None, than: str) -> bool:
    def major_and_minor(text: str) -> list[int]:
        return [*map(int, text.split(".")[:2])]

    return version is not None and major_and_minor(version) < major_and_minor(than)
