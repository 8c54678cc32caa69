"""Python environments with a cuDNN assembled from links to real wheels, for tests to break."""

import json
import os
import re
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from cudnn_ctypes._install import search

ROOT = Path(__file__).parents[2]
MAIN = "libcudnn.so.9"
OTHER_WHEEL = "CUDNN_TEST_OTHER_WHEEL"  # a folder that `pip install --target` filled

_LOAD = """
import json
from cudnn_ctypes import LibraryError
from cudnn_ctypes._install import loader
from cudnn_ctypes._install import search
try:
    library = loader.load()
    found = {"path": str(library.path), "version": library.build.version}
except LibraryError as error:
    found = {"type": type(error).__name__, "kind": error.args[0].kind, "message": str(error)}
print(json.dumps(found | {"loaded": [*map(str, search.loaded("libcudnn"))]}))
"""
_PROBLEMS = """
import os
from conformance.diagnosis.examine import installation_problems
before = dict(os.environ)
print(*(problem.kind for problem in installation_problems({!r}, {!r})))
assert os.environ == before
"""


class Wheel:
    """A real cuDNN wheel that is installed in `site_folder`."""

    def __init__(self, site_folder):
        self.site = site_folder
        self.folder = site_folder / "nvidia/cudnn/lib"
        [self.record] = site_folder.glob("nvidia_cudnn*.dist-info")
        name, self.pip_version = self.record.stem.split("-")
        self.name = name.replace("_", "-")
        self.cuda = int(name[-2:])
        self.version = self.pip_version.rpartition(".")[0]


def installed_wheel():
    for folder in search.site_folders():
        if (folder / "nvidia/cudnn/lib" / MAIN).exists():
            return Wheel(folder)
    pytest.skip("needs an installed cuDNN wheel")


def other_wheel():
    if not os.environ.get(OTHER_WHEEL):
        pytest.skip(f"needs a second release of cuDNN in {OTHER_WHEEL}")
    return Wheel(Path(os.environ[OTHER_WHEEL]))


def link_libraries(source, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.glob("lib*"):
        replace(folder / path.name, link=path)
    return folder


def replace(path, *, link=None, data=None):
    """Put a link or new bytes in a file's place, never writing through to the real wheel."""
    path.unlink(missing_ok=True)
    path.symlink_to(link) if link else path.write_bytes(data)


def truncate(path):
    with path.open("rb") as file:
        head = file.read(50_000)
    replace(path, data=head)


def hide_own_folder(path):
    """Spoil the `$ORIGIN` that leads a library's run path, as a careless patchelf does."""
    replace(path, data=re.sub(rb"\$ORIGIN(?=[:\0])", b"/nosuch", path.read_bytes()))


def system_copy(wheel, folder):
    """Lay out a copy as system packages do, with each soname a link to a versioned name."""
    folder.mkdir(parents=True)
    for path in wheel.folder.glob("lib*"):
        versioned = f"{path.name.removesuffix('9')}{wheel.version}"
        replace(folder / versioned, link=path)
        replace(folder / path.name, link=versioned)
    return folder


class Environment:
    """A virtual environment with this one's packages, its own `nvidia` folder, and no GPU."""

    def __init__(self, root):
        self.root = root
        self.wheel = installed_wheel()
        venv.create(root / "venv", symlinks=True)
        [self.site] = root.glob("venv/lib/python*/site-packages")
        self.folder = link_libraries(self.wheel.folder, self.site / "nvidia/cudnn/lib")
        self.main = self.folder / MAIN
        for name in "cublas", "cuda_nvrtc", "cu13":
            if (source := self.wheel.site / "nvidia" / name / "lib").exists():
                link_libraries(source, self.site / "nvidia" / name / "lib")
        self.list_in_pip(self.wheel)
        # Folders on PYTHONPATH are importable, but are not searched for wheels' libraries.
        paths = [ROOT, *site.getsitepackages(), *filter(None, sys.path)]
        self.variables = {
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "CUDA_VISIBLE_DEVICES": "",
        }

    def list_in_pip(self, wheel):
        (self.site / wheel.record.name).symlink_to(wheel.record)

    def remove(self, pattern):
        """Delete the wheels' libraries that match, which must leave no other to be found."""
        for place in search.places():
            if place.source == "system" and search.files(place.folder, pattern):
                pytest.skip(f"{place.folder} has a {pattern} of its own")
        for path in self.site.glob(f"nvidia/*/lib/{pattern}"):
            path.unlink()

    def lend_toolkit(self, cuda, folder):
        """Let the wheels' cuBLASLt and NVRTC pass for those of another CUDA, in `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        for name in "cublasLt", "nvrtc":
            [path] = self.site.glob(f"nvidia/*/lib/lib{name}.so.{self.wheel.cuda}")
            replace(folder / f"lib{name}.so.{cuda}", link=path)

    def uninstall(self):
        self.remove("libcudnn*")
        (self.site / self.wheel.record.name).unlink()

    def python(self, *arguments, **variables):
        return subprocess.run(
            [self.root / "venv/bin/python", *arguments],
            env=self.variables | {name: str(value) for name, value in variables.items()},
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=120,
        )

    def load(self, first="", **variables):
        """Run the loader, after the code `first`, in a process that must survive."""
        process = self.python("-c", first + _LOAD, **variables)
        assert process.returncode == 0, process.stderr
        return json.loads(process.stdout)

    def report(self, *options, **variables):
        """Run `report`, and return its JSON, with its text and the kinds of its problems."""
        file = self.root / "report.json"
        process = self.python("-m", "conformance", "report", "--json", file, *options, **variables)
        assert not process.stderr
        report = json.loads(file.read_text())
        assert process.returncode == report["exit"]
        return report | {"text": process.stdout, "kinds": [p["kind"] for p in report["problems"]]}

    def problems(self, library=None, device=None, **variables):
        """The kinds of the problems that stop `run`."""
        process = self.python("-c", _PROBLEMS.format(library and str(library), device), **variables)
        assert process.returncode == 0, process.stderr
        return process.stdout.split()

    def pretend_gpus(self, *behaviours):
        """Give every process the GPUs of `pretend_driver`."""
        self.pretend(f"install({behaviours!r})")

    def pretend(self, call):
        """Start every process with a call of one of `pretend_driver`'s functions."""
        (self.root / "sitecustomize.py").write_text(f"import pretend_driver; pretend_driver.{call}")
        folders = [self.root, ROOT / "tests/support", self.variables["PYTHONPATH"]]
        self.variables["PYTHONPATH"] = os.pathsep.join(map(str, folders))
