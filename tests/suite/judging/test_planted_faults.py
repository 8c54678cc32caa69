"""The default run catches each planted fault, and says what kind of fault it is."""

import fnmatch
import functools
import itertools
import math

import numpy as np
import planted_faults_attention  # noqa: F401  (importing plants them)
import planted_faults_convolution  # noqa: F401
import planted_faults_math  # noqa: F401
import planted_faults_norm  # noqa: F401
import planted_faults_storage  # noqa: F401
import pytest
from planted_faults import FAULTS, target_with

from conformance.cases import catalog, ids
from conformance.cases.grammar import split
from conformance.judging import checks
from conformance.operations import OPERATIONS

SOUND = target_with(lambda call: call.run())


@functools.cache
def default_ids(operation):
    sizes = catalog.listed()
    small = [key for key, size in sizes.items() if key.startswith(operation) and size < 2**20]
    return [key for key in small if "chained" not in key]  # a fault is planted for one direction


def test_faults_are_planted_in_every_mode_and_direction_and_of_every_kind():
    globs = [glob for fault in FAULTS.values() for glob in fault.globs]
    aimed = {split(key).family for glob in globs for key in matching(glob)}
    for name, operation in OPERATIONS.items():
        modes = [mode for mode in operation.modes if mode != "max_plain"]  # a target sees "max"
        ways = itertools.product(modes, operation.directions)
        assert [way for way in ways if "/".join([name, *way]) not in aimed] == []
    silent = {"wrong", "unwritten", "stray-write", "changed-input", "unrepeatable"}
    assert {fault.kind for fault in FAULTS.values()} >= silent


@functools.cache
def matching(glob):
    return fnmatch.filter(default_ids(glob.partition("/")[0]), glob)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught(name):
    fault, missed = FAULTS[name], []
    target = target_with(fault.act)
    for glob in fault.globs:
        for case_id in matching(glob):
            result = catalog.run(case_id, target)
            if result.status == "fail":
                assert fault.kind in result.kinds, f"{case_id}\n{result.message}"
                assert catalog.run(case_id, SOUND).status == "pass", case_id
                break
        else:
            missed.append(glob)
    assert not missed


def zeros(call):
    call.out[...] = 0


def is_degenerate(case):
    """Whether the case is there for a result that may well be all 0."""
    far_left = case["data"] in ("minus_inf", "all_lowest", "shifted")
    return far_left or math.prod(case.operation.group(case)) == 1


def nothing(call):
    pass


@pytest.mark.parametrize("operation", ["activation", "pool", "softmax"])
def test_an_all_zero_or_untouched_output_fails_unless_it_is_right(operation):
    sample = [ids.parse(key) for key in default_ids(operation)[::11]]
    sample = [case for case in sample if case.cost < 10_000]
    survivors = [
        (case, target)
        for target in map(target_with, (zeros, nothing))
        for case in sample
        if checks.run_case(case, target).status == "pass"
    ]
    assert sum(not is_degenerate(case) for case, _ in survivors) < 0.02 * len(sample)
    assert len({case for case, _ in survivors}) == len(survivors), "a case cannot fail"
    for case, target in survivors:
        arenas = checks.prepared(case), checks.prepared(case)
        for each, arena in zip((target, SOUND), arenas, strict=True):
            checks.attempt(each, case, arena)
        judged = (
            ~np.isnan(arenas[0].arrays["x"]) if case.is_gradient and operation == "pool" else ...
        )
        assert np.array_equal(*(arena.arrays["out"][judged] for arena in arenas)), case.id


def test_a_chained_gradient_gets_the_targets_own_y_which_must_be_right():
    case_id, given = "activation/tanh/backward/float32/9/chained", []

    def nudged(ulps):
        def act(call):
            call.run()
            if hasattr(call, "dy"):
                given.append(call.y.copy())
            else:
                call.out.view(np.int32)[...] += ulps

        return target_with(act)

    assert [catalog.run(case_id, nudged(n)).status for n in (0, 2, 99)] == ["pass", "pass", "fail"]
    nudges = np.array(given).view(np.int32) - given[0].view(np.int32)
    assert (nudges.T == [0, 0, 2, 2, 99, 99]).all()  # each call is made twice
