"""A recording of real cuDNN outputs. On a GPU, `python tests/recording.py` makes it anew."""

import json
from pathlib import Path

import numpy as np

from conformance import catalog, ids, targets
from conformance.defects import DEFECTS
from conformance.targets.base import Target
from cudnn_ctypes import StatusError

PATH = Path(__file__).parent / "data" / "recording.npz"


class Recorder(Target):
    """Keeps which bits of a case's memory the real target changed, or the error that it raised."""

    def __init__(self, name):
        self.name, self.real = name, targets.load(name)

    def run(self, case, arena, outputs_only):
        before = arena.memory.copy()
        try:
            self.real.run(case, arena, outputs_only)
        except StatusError as error:
            self.error = error.args
            raise
        self.changes, self.error = before ^ arena.memory, None


class Replay(Target):
    def __init__(self, name, changes, error):
        self.name, self.changes, self.error = name, changes, error

    def run(self, case, arena, outputs_only):
        if self.error:
            raise StatusError(*self.error)
        arena.memory ^= self.changes


def entries():
    """Each recorded case, with the target that replays it."""
    with np.load(PATH) as file:
        index = json.loads(file["index"].item())
        for number, entry in enumerate(index["cases"]):
            yield entry, lambda n=number, e=entry: Replay(e["target"], _changes(n), e["error"])


def _changes(number):
    with np.load(PATH) as file:
        return file[str(number)]


def record():
    # A crash leaves nothing to record, and the large cases would not fit.
    wanted = [
        (defect.targets[0], ids.parse(defect.case).id)
        for defect in DEFECTS.values()
        if not any("crash" in symptom for symptom in defect.symptoms)
        and (ids.parse(defect.case).cost < 2**22 or defect.name == "pool-unwritten")
    ]
    small = [case_id for case_id, size in catalog.listed().items() if 1 < size < 1000]
    wanted += [("cudnn", case_id) for case_id in small[::71] if case_id.count("/") > 3]
    recorders, arrays, cases = {name: Recorder(name) for name in dict(wanted)}, {}, []
    for name, case_id in wanted:
        recorder = recorders[name]
        result = catalog.run(case_id, recorder)
        if result.status != "unsupported":
            arrays[str(len(cases))] = np.empty(0) if recorder.error else recorder.changes
            verdict = {"status": result.status, "defects": result.defects}
            cases.append({"id": case_id, "target": name, "error": recorder.error, **verdict})
    facts = recorders["cudnn"].real.describe()
    index = {"cudnn": facts["cudnn"], "gpu": facts["gpu"], "cases": cases}
    np.savez_compressed(PATH, index=json.dumps(index), **arrays)


if __name__ == "__main__":
    record()
