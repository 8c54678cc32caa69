"""The default run catches each planted fault, and says what kind of fault it is."""

import fnmatch
import functools

import numpy as np
import planted_faults_math  # noqa: F401  (importing plants them)
import planted_faults_storage  # noqa: F401
import pytest
from planted_faults import FAULTS, target_with

from conformance import catalog, checks, ids

SOUND = target_with(lambda call: call.run())


@functools.cache
def default_ids(operation):
    sizes = catalog.listed()
    return [key for key, size in sizes.items() if key.startswith(operation) and size < 2**20]


def kinds(result):
    return {line.partition(":")[0] for line in result.message.splitlines()}


def test_there_are_enough_faults():
    assert len(FAULTS) >= 55


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_caught(name):
    fault, missed = FAULTS[name], []
    target = target_with(fault.act)
    for glob in fault.globs:
        for case_id in fnmatch.filter(default_ids(glob.partition("/")[0]), glob):
            result = catalog.run(case_id, target)
            if result.status == "fail":
                assert fault.kind in kinds(result), f"{case_id}\n{result.message}"
                assert catalog.run(case_id, SOUND).status == "pass", case_id
                break
        else:
            missed.append(glob)
    assert not missed


def zeros(call):
    call.out[...] = 0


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
    assert len(survivors) < 0.02 * len(sample)
    assert len({case for case, _ in survivors}) == len(survivors), "a case cannot fail"
    for case, target in survivors:
        arenas = checks.prepared(case), checks.prepared(case)
        for each, arena in zip((target, SOUND), arenas, strict=True):
            checks.attempt(each, case, arena)
        assert np.array_equal(*(arena.arrays["out"] for arena in arenas)), case.id
