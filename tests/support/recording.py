"""A recording of real cuDNN outputs. Running this file on a GPU makes it anew."""

import json
from pathlib import Path

import numpy as np

from conformance import targets
from conformance.cases import catalog, ids
from conformance.cases.engines import Configuration, Reach, has_engines, pinned
from conformance.judging.checks import run_case
from conformance.operations import DEFECTS
from conformance.targets.base import Target
from cudnn_ctypes import StatusError

PATH = Path(__file__).parents[1] / "data" / "recording.npz"
RELEASE = "9.19.0"  # of the recording and the baseline


class Recorder(Target):
    """Keeps, for each call, which bits of memory the real target changed, or its error."""

    def __init__(self, name, changes):
        self.name, self.real, self.changes, self.error = name, targets.load(name), changes, None

    def run(self, case, arena, outputs_only):
        before, self.error = arena.memory.copy(), None
        try:
            self.real.run(case, arena, outputs_only)
        except StatusError as error:
            self.error = error.args
            raise
        self.changes.setdefault(f"{self.name} {case.id}", before ^ arena.memory)


class Replay(Target):
    def __init__(self, entry, name=None):
        self.entry, self.name = entry, name or entry["target"]

    def run(self, case, arena, outputs_only):
        if self.entry["error"]:
            raise StatusError(*self.entry["error"])
        with np.load(PATH) as file:
            if (key := f"{self.entry['target']} {case.id}") not in file:
                raise NotImplementedError("cuDNN declined this control")
            arena.memory ^= file[key].view(np.uint8)


def judged(entry, target):
    """A case with engines pins one, whose notes were recorded too."""
    case = ids.parse(entry["id"])
    if has_engines(case):
        case = pinned(case, Configuration(case["engine"], Reach.INDEX, frozenset(entry["notes"])))
    return run_case(case, target)


def entries():
    """Each recorded case, with its target and its verdict."""
    with np.load(PATH) as file:
        return json.loads(file["index"].item())["cases"]


def fits(defect):
    """A crash leaves nothing to record, and of the large outputs only one compresses well.

    Dropout's mask takes several calls under one id.
    """
    crashes = any("crash" in symptom for symptom in defect.symptoms)
    is_small = ids.parse(defect.case).cost < 2**22 or defect.name == "pool-unwritten"
    return RELEASE in defect.seen_on and is_small and not crashes and "dropout" not in defect.case


def record():
    wanted = [(d.targets[0], ids.parse(d.case).id) for d in DEFECTS.values() if fits(d)]
    small = [k for k, size in catalog.listed().items() if 1 < size < 1000 and "chained" not in k]
    small = [key for key in small if ids.engine(key) is None]
    wanted += [("cudnn", case_id) for case_id in small[::71] if "max_plain/back" not in case_id]
    changes, cases = {}, []
    recorders = {name: Recorder(name, changes) for name in dict(wanted)}
    for name, case_id in dict.fromkeys(wanted):
        entry = {"id": case_id, "target": name}
        if ids.engine(case_id):
            (candidate,) = recorders[name].real.candidates(ids.parse(case_id))
            entry["notes"] = sorted(candidate.configuration.notes)
        result = judged(entry, recorders[name])
        if result.status != "unsupported":
            verdict = {"status": result.status, "defects": result.defects}
            cases.append(entry | {"error": recorders[name].error} | verdict)
    facts = recorders["cudnn"].real.describe()
    index = {"cudnn": facts["cudnn"], "gpu": facts["gpu"], "cases": cases}
    np.savez_compressed(PATH, index=json.dumps(index), **changes)


if __name__ == "__main__":
    record()
