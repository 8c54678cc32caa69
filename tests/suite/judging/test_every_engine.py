"""A case on many engines. They are pretend ones, and the GPU's comparison runs on the CPU."""

import ctypes
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import stand_in_graph
from inline_workers import InlineWorkers
from stand_in import RefusedError
from stand_in_graph import PretendEngine

import cudnn_ctypes as cudnn
from conformance import targets
from conformance.cases import catalog, ids
from conformance.cases.engines import Configuration, Reach, pinned
from conformance.judging import checks, engines
from conformance.results import Run
from conformance.running import hunt, isolation
from conformance.running.session import Session
from conformance.targets import numpy as kernels
from conformance.targets import screen
from conformance.targets.base import ModuleTarget
from cudnn_ctypes._execution import compiler
from cudnn_ctypes._graph.engines import Engine

pytestmark = pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)

CASE = "convolution/plain/forward/float32/2x4x6x6/filters=4/window=3x3"
SOUND, LEGACY_RUNS = PretendEngine(Engine(0)), 2


@pytest.fixture
def run(compiled_on_host, monkeypatch):
    def on_engines(*pretend, case=CASE):
        stand_in_graph.use(monkeypatch, pretend)
        return catalog.run(case, targets.load("cudnn"))

    return on_engines


def noted(number, *notes):
    return Engine(number, (), frozenset(notes))


def adds(error, port="y"):
    def act(sound, ports, workspace):
        sound()
        ports[port][-1, -1, -1, -1] += error() if callable(error) else error

    return act


def writes_at(address):
    return lambda sound, ports, at: (sound(), ctypes.memset(address(ports, at), 0, 1))


def reads_its_workspace(sound, ports, workspace):
    adds(0 * ctypes.c_float.from_address(workspace).value)(sound, ports, workspace)


def test_every_configuration_runs_however_it_is_reached(run, stand_in):
    knobbed = PretendEngine(Engine(1, (("TILE_SIZE", 2),)), ("FALLBACK",))
    result = run(SOUND, knobbed, PretendEngine(Engine(2), ()))
    assert (result.status, result.engine_runs, result.error) == ("pass", 3 + LEGACY_RUNS, 0)
    assert {"engine 0", "engine 1", "engine 2"} <= {entry[0] for entry in stand_in.driver.log}
    assert "1 case had 5 engine runs." in str(Run("cudnn", {}, [result]).verdict()[1])


@pytest.mark.parametrize(
    ("act", "kind"),
    [
        (adds(1), "wrong"),
        (adds(2.0**-18), "wrong"),
        (reads_its_workspace, "wrong"),
        (lambda *_: None, "unwritten"),
        (adds(1, "w"), "changed-input"),
        (writes_at(lambda ports, _: ports["y"].ctypes.data + ports["y"].nbytes), "stray-write"),
        (writes_at(lambda ports, _: ports["x"].ctypes.data - 1), "stray-write"),
        (writes_at(lambda _, workspace: workspace + 8), "stray-write"),
        (writes_at(lambda _, workspace: workspace - 1), "stray-write"),
    ],
)
def test_a_fault_is_laid_to_its_engine_alone(run, act, kind):
    result = run(SOUND, PretendEngine(Engine(7), act=act, workspace=8), PretendEngine(Engine(8)))
    assert (result.status, result.kinds, result.engine_runs) == ("fail", (kind,), 3 + LEGACY_RUNS)
    assert [one.id for one in result.at_fault] == [f"{CASE}/engine=7,default"]
    assert catalog.run(result.at_fault[0].id, targets.load("cudnn")).kinds == (kind,)


def test_a_failure_says_how_a_program_would_reach_it(run):
    lists = ("A",), ("FALLBACK",), ()
    result = run(*(PretendEngine(Engine(7 + n), lists[n], adds(1)) for n in range(3)))
    assert [line for line in result.message.splitlines() if line.startswith("engine")] == [
        "engine=7,default (the first choice): wrong",
        "engine=8,default (one that benchmarking could pick): wrong",
        "engine=9,default (reached only by index): wrong",
    ]


def test_in_a_large_case_only_an_inexact_engine_runs_again(run, stand_in, monkeypatch):
    monkeypatch.setattr(screen, "LARGE_BYTES", 1)
    errors = itertools.cycle([2.0**-20, 2.0**-19])
    result = run(SOUND, PretendEngine(noted(7, "FFT"), act=adds(errors.__next__)))
    assert (result.status, result.kinds) == ("fail", ("unrepeatable",))
    assert stand_in.driver.log.count(("engine 0", None)) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_cpu_allows_a_transforms_error_around_a_sum_of_zero(compiled_on_host, dtype):
    fft = Configuration("7,default", Reach.INDEX, frozenset(["FFT"]))
    case = pinned(ids.parse(CASE.replace("float32", dtype)), fft)

    def convolution(*arrays, out, **settings):
        assert (kernels.convolution(*arrays, out=out, **settings) == 0).any()
        out += 4 * np.finfo(dtype).eps

    target = ModuleTarget("transform", SimpleNamespace(convolution=convolution))
    assert checks.run_case(case, target).status == "pass"


def test_with_no_nvrtc_the_cpu_judges_each_engine(run, monkeypatch):
    def lacking(*_):
        raise cudnn.MachineLimitError("no NVRTC")

    monkeypatch.setattr(compiler, "compiled", lacking)
    result = run(SOUND, PretendEngine(Engine(7), act=adds(1)))
    assert (result.status, result.engine_runs, len(result.at_fault)) == ("fail", 4, 1)


@pytest.mark.parametrize(
    ("engine", "data", "at_first", "later"),
    [
        (noted(7, "NONDETERMINISTIC"), "exact", [1], 0),
        (noted(7, "NONDETERMINISTIC"), "typical", [0.01], 0),
        (Engine(7), "typical", [math.nan] * 2, 0),
        (Engine(4), "exact", [1, 1], 2.0**-18),
    ],
)
def test_a_fault_that_does_not_come_back_is_not_forgiven(run, engine, data, at_first, later):
    errors = itertools.chain(at_first, itertools.repeat(later))
    result = run(PretendEngine(engine, act=adds(errors.__next__)), case=f"{CASE}/data={data}")
    assert (result.status, result.kinds) == ("fail", ("unrepeatable",))


def declines(*_):
    raise RefusedError


@pytest.mark.parametrize(
    ("pretend", "status"),
    [
        ([], "fail"),
        ([PretendEngine(Engine(7), act=declines)], "fail"),
        ([PretendEngine(Engine(7), act=declines), SOUND], "pass"),
    ],
)
def test_the_legacy_calls_do_not_stand_in_for_the_graph_api(run, pretend, status):
    assert run(*pretend).status == status


@pytest.mark.parametrize("engine", [noted(7, "WINOGRAD"), Engine(17)])
def test_a_bound_that_would_hide_a_lost_term_judges_nothing(run, engine):
    case = "convolution/plain/backward_filter/float32/2x8x17x13/filters=8/window=5/padding=2"
    result = run(SOUND, PretendEngine(engine, act=adds(1, "dw")), case=case)
    assert (result.defects, result.engine_runs, result.engines_left) == ((), 1 + LEGACY_RUNS, 1)
    assert "and 1 that could not be judged" in str(Run("cudnn", {}, [result]).verdict()[1])


@pytest.mark.parametrize(("notes", "status"), [([], "fail"), (["NONDETERMINISTIC"], "pass")])
def test_an_engine_repeats_unless_it_says_otherwise(run, notes, status):
    errors = itertools.cycle([0, 2.0**-18])
    assert run(PretendEngine(noted(7, "FFT", *notes), act=adds(errors.__next__))).status == status


@pytest.mark.parametrize(("notes", "status"), [([], "fail"), (["TENSOR_CORE"], "pass")])
def test_real_values_hold_an_engine_to_its_notes(run, notes, status):
    engine = PretendEngine(noted(7, *notes), act=adds(2e-3))
    assert run(engine, case=f"{CASE}/data=typical").status == status


@pytest.mark.parametrize(
    ("number", "error", "status"), [(4, 2.0**-18, "known"), (4, 1, "fail"), (7, 2.0**-18, "fail")]
)
def test_an_engines_number_alone_excuses_nothing(run, number, error, status):
    result = run(PretendEngine(Engine(number), act=adds(error)))
    assert (result.status, result.defects) == (
        status,
        ("convolution-hidden-fft",) * (status == "known"),
    )


@pytest.mark.parametrize(
    ("padding", "wrong_from", "status"), [(17, 17, "known"), (16, 16, "fail"), (17, 0, "fail")]
)
def test_far_padding_is_known_only_past_its_boundary(run, padding, wrong_from, status):
    def act(sound, ports, workspace):
        after = ports["dy"].shape[-1] - ports["dx"].shape[-1] + 2
        adds(after >= wrong_from, "dx")(sound, ports, workspace)

    case = (
        f"convolution/plain/backward_data/float32/1x4x5/filters=4/window=3/padding_after={padding}"
    )
    assert run(PretendEngine(Engine(76), act=act), case=case).status == status


def test_engine_narrows_a_case(run):
    compiled = Engine(7, (), frozenset(), frozenset(["RUNTIME_COMPILATION"]))
    known = SOUND, PretendEngine(compiled, act=adds(1))
    results = {
        name: run(*known, case=f"{CASE}/engine={name}")
        for name in ("precompiled", "7", "0,default", "legacy_implicit_gemm", "9")
    }
    assert {name: (r.status, r.engine_runs) for name, r in results.items()} == {
        "precompiled": ("pass", 1 + LEGACY_RUNS),
        "7": ("fail", 1),
        "0,default": ("pass", 1),
        "legacy_implicit_gemm": ("pass", 1),
        "9": ("unsupported", 0),
    }


@pytest.mark.parametrize(
    ("rule", "names"),
    [
        ("first", "0,default"),
        ("offered", "0,default 7,tile_size=1 7,tile_size=2 1,default"),
        ("sampled", "0,default 7,tile_size=1 1,default 2,default 8,default"),
    ],
)
def test_a_rule_picks_its_configurations(run, rule, names):
    def compiled(number, *tile):
        knobs = tuple(("TILE_SIZE", size) for size in tile)
        return Engine(number, knobs, frozenset(), frozenset(["RUNTIME_COMPILATION"]))

    offered = [PretendEngine(compiled(7, size)) for size in (1, 2, 3)]
    others = PretendEngine(Engine(1), ("FALLBACK",)), PretendEngine(Engine(2), ())
    result = run(
        SOUND, *offered, *others, PretendEngine(compiled(8), ()), case=f"{CASE}/engine={rule}"
    )
    assert [name for name in result.judged if name[0].isdigit()] == names.split()


@pytest.mark.parametrize("factor", [1, 0, -2, 0.3])
def test_a_residual_is_judged(run, factor):
    case = f"{CASE}/bias/residual={factor}/activation=relu/engine=first"
    assert run(SOUND, case=case).status == "pass"
    assert run(PretendEngine(Engine(0), act=adds(64)), case=case).status == "fail"


def test_knobs_are_drawn_from_their_ranges_and_from_the_id(run):
    engine = PretendEngine(Engine(7), (), adds(1), knobs={"TILE_SIZE": range(2, 40, 2)})
    first, second = (run(engine, case=f"{CASE}/engine=7/knobs=3").at_fault for _ in range(2))
    drawn = [int(result.id.rpartition("tile_size=")[2]) for result in first[1:]]
    assert first == second and len(set(drawn) & set(range(2, 40, 2))) == 3


def test_a_huge_workspace_is_left_out_by_name(run):
    result = run(SOUND, PretendEngine(Engine(7), workspace=engines.MOST_WORKSPACE + 1))
    assert (result.status, result.engine_runs) == ("pass", 1 + LEGACY_RUNS)
    assert "engine=7,default (one that benchmarking could pick): not judged" in result.message


def test_a_hunt_shrinks_a_failure_on_its_engine(run):
    case = ids.parse("convolution/plain/forward/float32/1x1x1/filters=9/window=1/engine=7,default")
    assert min(other["filters"] for other in hunt.smaller(case)) == 1


@pytest.mark.parametrize(
    ("dies", "status", "text"),
    [
        (lambda ran: "killed" * ("engine 7" in ran), "crash", "engine=7,default (one that"),
        (lambda ran: "killed" * (len(ran) > 1), "crash", "No engine does that alone"),
        (lambda ran: "sticky CUDA error 716" * (len(ran) > 1), "crash", "No engine does"),
        (lambda ran: "timed out" * (len(ran) > 1), "fail", ""),
    ],
)
def test_a_crash_does_not_cost_the_other_engines(run, stand_in, monkeypatch, dies, status, text):
    run(SOUND, PretendEngine(Engine(7)), PretendEngine(Engine(8), act=adds(1)))
    case_id = f"{CASE}/bias/out=offset"  # on which a misaligned address is a known defect
    monkeypatch.setattr(isolation, "worker_target", targets.load)
    session, found = Session(None, InlineWorkers(stand_in.driver.log, dies), "cudnn"), {}
    isolation.run_batches(session, [[case_id]], found.__setitem__, 1, 1)
    result = isolation.as_result(case_id, "cudnn", found[case_id])
    assert result.status == status and text in result.message
    assert "engine=8,default (one that benchmarking could pick): wrong" in result.message
