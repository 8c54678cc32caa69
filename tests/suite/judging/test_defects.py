"""Real cuDNN outputs replay through the judge, and `known` covers no more than it should."""

import json

import numpy as np
import pytest
import recording

from conformance import results_file
from conformance.cases import catalog, ids
from conformance.operations import DEFECTS, OPERATIONS
from conformance.reports import console
from conformance.results import Result, Run
from conformance.running.isolation import as_result
from conformance.running.workers import Crash
from conformance.targets import numpy as kernels
from conformance.targets.base import Target

ENTRIES = recording.entries()
KNOWN = [entry for entry in ENTRIES if entry["status"] == "known"]
MODELLED = [entry for entry in KNOWN if all(DEFECTS[name].model for name in entry["defects"])]

each_operation = pytest.mark.parametrize("operation", OPERATIONS)


def each(entries):
    return pytest.mark.parametrize("entry", entries, ids=[entry["id"] for entry in entries])


def main_output(arena):
    return arena.arrays[arena.case.outputs[0]]


class Spoiled(Target):
    """Runs a target, if there is one, and then `spoil` on the memory."""

    def __init__(self, name, spoil, first=None):
        self.name, self.spoil, self.first = name, spoil, first

    def run(self, case, arena, outputs_only):
        if self.first:
            self.first.run(case, arena, outputs_only)
        self.spoil(arena)


@each(ENTRIES)
def test_recorded_outputs_get_their_recorded_verdict(entry):
    result = recording.judged(entry, recording.Replay(entry))
    assert (result.status, list(result.defects)) == (entry["status"], entry["defects"])


@each_operation
def test_the_recording_has_passes_and_each_defect_that_fits(operation):
    recorded = {name for entry in KNOWN for name in entry["defects"]}
    assert recorded >= {item.name for item in OPERATIONS[operation].defects if recording.fits(item)}
    assert len(ENTRIES) - len(KNOWN) > 50


@each([entry for entry in KNOWN if ids.parse(entry["id"]).cost < 2**20])
def test_a_defect_is_known_only_on_cudnn(entry):
    assert recording.judged(entry, recording.Replay(entry, "my_module")).status == "fail"


@each(MODELLED)
def test_one_more_wrong_value_is_a_failure(entry):
    def spoil(arena):
        out = main_output(arena)
        with np.errstate(all="ignore"):
            out[np.unravel_index(np.argmin(np.nan_to_num(abs(out), nan=np.inf)), out.shape)] = 777

    target = Spoiled(entry["target"], spoil, recording.Replay(entry))
    assert recording.judged(entry, target).status == "fail"


@pytest.mark.parametrize("spoil", [lambda arena: None, lambda arena: main_output(arena).fill(77)])
@pytest.mark.parametrize(
    "name",
    ["pool-unwritten", *(defect.name for defect in DEFECTS.values() if defect.control)],
)
def test_a_kernel_that_does_nothing_right_hides_behind_no_defect(name, spoil):
    entry = {"id": DEFECTS[name].case, "notes": ["RUNTIME_COMPILATION", "TENSOR_CORE"]}
    assert recording.judged(entry, Spoiled("cudnn", spoil)).status == "fail"


def test_a_crash_is_known_only_with_its_signal_on_its_shape():
    case_id = ids.parse(DEFECTS["pool-kills-process"].case).id
    fpe, segv = Crash("killed by SIGFPE"), Crash("killed by SIGSEGV")
    assert as_result(case_id, "cudnn", fpe).defects == ("pool-kills-process",)
    assert as_result(case_id, "cudnn", segv).status == "crash"
    assert as_result(case_id, "cudnn-arrays", fpe).status == "crash"
    assert as_result(case_id.replace("4096x4096", "64x4096"), "cudnn", fpe).status == "crash"


def test_the_summary_names_defects_that_appeared_and_that_are_gone(capsys):
    gone = Result(ids.parse(DEFECTS["early-zero"].case).id, "pass")
    run = Run("cudnn", {}, [gone, Result("example/x", "known", defects=("swish-nan",))])
    console.show(run)
    text = capsys.readouterr().out
    assert "swish-nan (1 case)" in text
    assert "that are gone: early-zero\n" in text


def test_the_baseline_is_this_default_run_with_no_failure():
    baseline = results_file.load(results_file.BASELINE)
    assert {result.id for result in baseline.cases} <= catalog.listed().keys()
    assert {result.id for result in baseline.cases} >= catalog.NAMED.keys()
    assert baseline.verdict()[0] == 0
    assert "/" not in json.dumps(baseline.environment)


@each_operation
def test_the_baseline_has_each_case_and_defect(operation):
    by_id = {result.id: result for result in results_file.load(results_file.BASELINE).cases}
    assert not catalog.select([f"{operation}/*"]).keys() - by_id.keys()
    for defect in OPERATIONS[operation].defects:
        result = by_id.get(ids.parse(defect.case).id)
        always_shows = recording.RELEASE in defect.seen_on and not defect.intermittent
        if result and always_shows and defect.targets[0] == "cudnn":
            assert defect.name in result.defects


def test_a_sum_whose_bound_exceeds_it_is_no_pass():
    case_id = "pool/average_include_padding/forward/float32/1x1x512x512/window=512"
    zeros = Spoiled("zeros", lambda arena: arena.arrays["out"].fill(0))
    assert catalog.run(case_id, zeros).status == "unsupported"
    assert catalog.run(f"{case_id}/data=positive", zeros).status == "fail"


def test_a_case_that_is_its_own_control_is_run_once():
    def first_row_only(arena):
        x, out = (array[:, :, :1, :1] for array in arena.arrays.values())
        kernels.softmax(x, out=out)

    case_id = "softmax/accurate/forward/float64/1x1x3x2x5/axis=4"
    assert catalog.run(case_id, Spoiled("cudnn", first_row_only)).status == "known"
    assert catalog.run(case_id, Spoiled("cudnn", lambda arena: None)).status == "fail"
