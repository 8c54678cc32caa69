"""Where a run's files go."""

import os
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from conformance import results_file
from conformance.accepting import draft
from conformance.audit import remedies
from conformance.errors import SuiteError, UsageError, explain
from conformance.reports import junit
from conformance.results import Run
from conformance.system.files import check_writable, writing


@dataclass
class Outputs:
    """The paths given as --json, --junit and --html.

    A folder gets names that no other run can have. A file name is used as it is, unless the run
    is one of several GPUs or shards: then its host, GPU and shard join the name.
    """

    json: Path | None = None
    junit: Path | None = None
    html: Path | None = None
    errata: Path | None = None  # one file for all GPUs, which `write` leaves to the caller
    draft: Path | None = None  # of accepted deviations, likewise
    _one_of_several: bool = field(default=False, init=False)

    def check(
        self,
        devices: Sequence[int | None],
        shard: tuple[int, int] | None,
        inputs: Sequence[Path | None] = (),
    ) -> None:
        """Refuse, before the run, whatever would lose its results afterwards."""
        self._one_of_several = len(devices) > 1 or shard is not None
        if self.html and not (find_spec("jinja2") and find_spec("matplotlib")):
            raise UsageError("--html needs the `html` extra: pip install jinja2 matplotlib")
        taken = set()
        if self.errata:
            check_writable(self.errata)
            taken.add(os.path.realpath(self.errata))
        if self.draft:
            draft.check(self.draft)
            taken.add(os.path.realpath(self.draft))
        for path, suffix, _ in self._wanted():
            with writing(path, UsageError):
                if _is_folder(path):
                    path.mkdir(parents=True, exist_ok=True)
                    path /= f"run{suffix}"
                elif self._one_of_several and path.exists() and not path.is_file():
                    raise UsageError(f"{path} cannot take several GPUs or shards: name a folder")
            check_writable(path)
            if (real := os.path.realpath(path)) in taken:
                raise UsageError(f"{path} is named for two outputs")
            taken.add(real)
        for path in filter(None, inputs):
            if os.path.realpath(path) in taken:
                raise UsageError(f"{path} is an input, and would be overwritten")
        if self.errata:
            remedies.rules_to_keep(self.errata)

    def write(self, run: Run) -> tuple[list[Path], list[str]]:
        """Write every file that can be written. Return their paths, and what stopped the others."""
        origin = _origin(run)
        # Jobs on one host can share a GPU ordinal and a second, hence the random part.
        unique = f"{origin}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{os.urandom(4).hex()}"
        written, problems = [], []
        for path, suffix, save in self._wanted():
            try:
                with writing(path, SuiteError):
                    path = self._file(path, unique + suffix, origin)
                    path.parent.mkdir(parents=True, exist_ok=True)  # it may have gone since `check`
                save(run, path)
                written.append(path)
            except SuiteError as error:
                problems.append(str(error))
            except Exception as error:
                problems.append(f"cannot write {path}: {explain(error)}")
        return written, problems

    def _file(self, path: Path, name_in_folder: str, origin: str) -> Path:
        if _is_folder(path):
            return path / name_in_folder
        if not self._one_of_several:
            return path
        ending = "".join(path.suffixes[-2:]) if path.suffix == ".gz" else path.suffix
        return path.with_name(f"{path.name.removesuffix(ending)}-{origin}{ending}")

    def _wanted(self) -> list[tuple[Path, str, Callable[[Run, Path], None]]]:
        formats = [
            (self.json, ".json", results_file.save),
            (self.junit, ".xml", junit.save),
            (self.html, ".html", _save_html),
        ]
        return [(path, suffix, save) for path, suffix, save in formats if path]


def _is_folder(path: Path) -> bool:
    # Path drops a trailing slash, so a folder that is yet to be made shows by having no suffix.
    return path.is_dir() or not (path.suffix or path.exists())


def _origin(run: Run) -> str:
    parts = [str(run.environment.get("host") or "host")]
    if (device := run.environment.get("device")) is not None:
        parts.append(f"gpu{device}")
    if run.shard:
        parts.append("shard{}of{}".format(*run.shard))
    return re.sub(r"[^\w.-]+", "_", "-".join(parts), flags=re.ASCII)[-120:].lstrip(".-")


def _save_html(run: Run, path: Path) -> None:
    from conformance.reports.html import save  # needs the extra

    save(run, path)
