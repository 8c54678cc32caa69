"""What an audit makes of faults. The engines are pretend ones, in this process."""

import contextlib
import json
import sys
from xml.etree import ElementTree

import pytest
import stand_in_graph
import typer
from api_logs import SMALL, execution, marked
from inline_workers import InlineWorkers
from stand_in_graph import PretendEngine
from typer.testing import CliRunner

from conformance import results_file, targets
from conformance.audit import remedies
from conformance.cases import ids
from conformance.cli import audit, diff, run
from conformance.reports import audit as reports
from conformance.results import Result, Run
from conformance.running import isolation, measure, session
from conformance.running.workers import Crash
from cudnn_ctypes._graph.engines import Engine

pytestmark = pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)

FACTS = {"cudnn": "9.19.0", "cudnn_path": "libcudnn.so.9", "compute_capability": "9.0"}
BUILT_IN = [("ConvFwd", 23, 90800, 91500), ("ConvBwdData", 23, 8000, -1)]


def engine(number, error=0, only_on_fractions=False, lists=("A",)):
    def act(sound, ports, workspace):
        sound()
        if not only_on_fractions or (ports["w"] % 1).any():
            ports["dx"][-1, -1, -1, -1] += error

    return PretendEngine(Engine(number), lists, act)


def wrong_on_signs(sound, ports, workspace):
    sound()
    signs = ids.parse(f"{SMALL}/data=signs")
    ports["dx"][0, 0, 0, 0] += (ports["w"] == signs.operation.inputs(signs)["w"]).all()


@pytest.fixture
def command(compiled_on_host, stand_in, monkeypatch, tmp_path):
    """Runs a subcommand with some engines, on a log that is given as bytes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "torch", None)
    for module in isolation, measure:
        monkeypatch.setattr(module, "worker_target", targets.load)
    app = typer.Typer()
    for module in audit, diff, run:
        app.command(module.__name__.rpartition(".")[2])(module.command)

    def invoke(code, *words, engines=(), log=None, dies=lambda ran: "", facts=FACTS):
        @contextlib.contextmanager
        def opened(setup, batches):
            workers = InlineWorkers(stand_in.driver.log, dies)
            yield session.Session(Run("cudnn", dict(facts), strict=setup.strict), workers, "cudnn")

        monkeypatch.setattr(session, "opened", opened)
        stand_in_graph.use(monkeypatch, engines)
        if log is not None:
            (tmp_path / "log").write_bytes(log)
            words = "audit", "--log", "log", *words
        outcome = CliRunner().invoke(app, words, catch_exceptions=False)
        assert outcome.exit_code == code, outcome.output
        return outcome.output

    return invoke


def rules(path):
    keys = "operation", "engine", "cudnn_version_start", "cudnn_version_end"
    return [tuple(map(rule.get, keys)) for rule in json.loads(path.read_text())["rules"]]


def test_sound_engines_are_right(command, tmp_path):
    out = command(0, "--json", "r.json", engines=[engine(0), engine(7)], log=execution(7) * 3)
    assert "RIGHT: 3 of 3 calls checked (1 distinct)." in out
    (call,) = results_file.load(tmp_path / "r.json").cases
    assert (call.id, call.calls, call.engine) == (SMALL, 3, "7,default")
    assert call.digest and call.microseconds and not call.risks


def test_a_fault_of_the_used_engine_fails_and_gets_a_rule(command, tmp_path):
    engines = engine(0), engine(7, 1), engine(8, 1), engine(9, 1, lists=())
    out = command(1, "--errata", "e.json", engines=engines, log=execution(7))
    assert f"WRONG {SMALL} (1 call)" in out and f"reproduce {SMALL}/engine=7,default -o" in out
    assert f"export CUDNN_ERRATA_JSON_FILE={tmp_path}/e.json" in out
    own = [("ConvBwdData", number, 90000, 91901) for number in (7, 8)]
    assert rules(tmp_path / "e.json") == own + BUILT_IN


def test_a_fault_on_real_values_alone_fails_too(command):
    out = command(1, engines=[engine(7, 1, only_on_fractions=True)], log=execution(7))
    assert "data=positive/engine=7,default" in out and "RISK" not in out


def test_a_launch_that_failed_in_the_program_is_no_pass(command):
    assert "returned status 5000" in command(3, engines=[engine(7)], log=execution(7, status=5000))


def test_a_crash_while_it_is_timed_counts(command, monkeypatch):
    monkeypatch.setattr(measure, "_measured", lambda *_: Crash("killed by SIGSEGV"))
    assert "while it was timed" in command(1, engines=[engine(7)], log=execution(7))


def test_a_known_defect_is_no_excuse(command, tmp_path):
    dies = lambda ran: "sticky CUDA error 716" * ("engine 7" in ran)  # noqa: E731
    log = execution(7).replace(b"BACKWARD_DATA", b"BACKWARD_FILTER").replace(b"dxDesc", b"xDesc")
    log = log.replace(b" wDesc", b" dwDesc")
    sound = PretendEngine(Engine(0)), PretendEngine(Engine(7))
    out = command(1, "--json", "r.json", engines=sound, log=log, dies=dies)
    assert "CRASH" in out and "Known defect convolution-misaligned-gradient (crash)" in out
    assert results_file.load(tmp_path / "r.json").cases[0].status == "crash"


@pytest.mark.parametrize(
    ("engines", "need"),
    [
        ([engine(0, 1), engine(7)], "on an engine that it might get another time: 0."),
        ([engine(7)._replace(act=wrong_on_signs)], "data=signs, on the engine that the call gets"),
    ],
)
def test_another_engine_or_extreme_data_is_a_risk(command, tmp_path, engines, need):
    files = "--json", "r.json", "--junit", "r.xml", "--html", "r.html"
    out = command(0, *files, engines=engines, log=execution(7))
    assert "RIGHT, WITH RISKS: 1 of 1 call checked" in out and need in out and "--errata" in out
    saved = results_file.load(tmp_path / "r.json")
    assert [item.label for item in reports.items(saved)] == ["RISK"] and saved.verdict()[0] == 0
    assert ElementTree.parse(tmp_path / "r.xml").find(".//skipped").get("type") == "risk"
    assert need in (tmp_path / "r.html").read_text().partition("What reaches this program")[2]
    command(1, "--strict", engines=engines, log=execution(7))


def test_the_losers_of_a_search_are_checked_as_risks(command):
    log = execution(0) + execution(9) + execution(8) + execution(7)
    out = command(0, engines=[engine(0), engine(7), engine(9, 1, lists=())], log=log)
    assert "might get another time: 9." in out and "So were 2 of 3 trials" in out


def test_an_engine_that_cannot_be_rebuilt_leaves_its_call_unchecked(command):
    out = command(3, engines=[engine(0)], log=execution(7))
    assert f"NOT CHECKED {SMALL}" in out and "INCOMPLETE: 0 of 1 call checked" in out


def test_a_call_with_no_case_is_never_a_pass_nor_hides_a_failure(command):
    novel = (
        b"I! CuDNN (v91900 1) function cudnnNovel() called:\ni! Time: 0\ni! Process=2; Thread=2;"
    )
    log = execution(7) + novel
    assert "1 of 2 calls checked" in command(3, engines=[engine(7)], log=log)
    out = command(1, engines=[engine(7, 1)], log=log)
    assert out.index("WRONG") < out.index("NOT CHECKED cudnnNovel")


@pytest.mark.parametrize("other", [{"cudnn": "9.14.0"}, {"compute_capability": "8.0"}])
def test_on_another_release_or_gpu_the_numbers_mean_nothing(command, other):
    out = command(3, engines=[engine(0), engine(7, 1)], log=execution(7), facts=FACTS | other)
    assert f"this audit has {next(iter(other.values()))}" in out and "WRONG" not in out


def test_legacy_calls(command):
    wanted = ("norm/batch/forward/float32/3x8x5x4", "softmax/log", "pool/max/forward/float32/2x3")
    log = b"".join(part for key, part in marked("9.19").items() if key.startswith(wanted))
    assert "4 of 4 calls checked" in command(0, log=log)


@pytest.mark.parametrize("words", [("audit", "--ids", "ids"), ("run", "@ids")])
def test_saved_ids_run_elsewhere_and_diff_names_what_changed(command, tmp_path, words):
    (tmp_path / "ids").write_text(command(0, "--list", log=execution(7)))
    command(0, *words, "--json", "a.json", engines=[engine(7)])
    command(0, *words, "--json", "b.json", engines=[engine(8, 2.0**-20, True), engine(7)])
    out = command(0, "diff", "a.json", "b.json")
    assert f"7,default -> 8,default  {SMALL}" in out and "Changed bits" in out


@pytest.mark.parametrize(("times", "is_slower"), [((113, 120), False), ((125, 126), True)])
def test_diff_names_a_call_that_is_slower_beyond_the_noise(command, tmp_path, times, is_slower):
    for name, span in ("a.json", (100, 110)), ("b.json", times):
        call = Result(SMALL, "pass", microseconds=span, calls=1)
        results_file.save(Run("cudnn", {}, [call], is_audit=True), tmp_path / name)
    assert ("100.0 -> 125.0 us" in command(0, "diff", "a.json", "b.json")) == is_slower


def test_an_engine_that_is_banned_already_is_no_risk(command, tmp_path, monkeypatch):
    engines = engine(7), engine(8, 1)
    command(0, "--errata", "e.json", "--json", "r.json", engines=engines, log=execution(7))
    remedies.drop_banned_risks(saved := results_file.load(tmp_path / "r.json"))
    assert saved.cases[0].risks
    monkeypatch.setenv(remedies.VARIABLE, "e.json")
    remedies.drop_banned_risks(saved)
    assert not saved.cases[0].risks


def test_run_writes_rules_only_for_what_the_framework_submits(command, tmp_path):
    for case_id, count in (SMALL, 1), (f"{SMALL}/beta=1", 0):
        (tmp_path / "e.json").write_text("")
        command(1, "run", case_id, "--errata", "e.json", engines=[engine(0), engine(7, 1)])
        assert len(rules(tmp_path / "e.json")) == count + len(BUILT_IN)


def test_no_rule_in_force_is_lost(command, tmp_path, monkeypatch):
    mine, theirs = ({"rule_id": "x", "operation": "ConvFwd", "engine": n} for n in (5, 6))
    (path := tmp_path / "e.json").write_text(json.dumps({"rules": [mine]}))
    (libtorch := tmp_path / "lib.so").write_text(
        f'\0"rule_id"\0 {json.dumps({"rules": [theirs]})}\0'
    )
    (other := tmp_path / "other.json").write_text(json.dumps({"rules": [mine | {"engine": 4}]}))
    monkeypatch.setenv(remedies.VARIABLE, str(other))
    assert "no new rule" in remedies.write_errata([Run("cudnn", FACTS)], path, [libtorch])
    assert json.loads(path.read_text())["rules"] == [mine, mine | {"engine": 4}, theirs]


def test_where_no_rule_helps_the_switch_and_the_release_are_given(command):
    case_id = "attention/plain/backward/bfloat16/1x1x64x64/keys=64/engine=6,kernel_cfg=26"
    risk = Result(case_id, "known", defects=("attention-nan-gradient",))
    switch, release = reports.advice(Run("cudnn", FACTS, [Result("a", "pass", risks=(risk,))]))
    assert "enable_cudnn_sdp(False)" in switch and "9.26" in release


def test_an_interruption_is_told_after_all_that_was_checked(any_gpu):
    call = Result(SMALL, "fail", calls=1, trials=3)
    _, text = Run("cudnn", {}, [call], is_audit=True, complete=False).verdict()
    assert "So were 3 of 3 trials in the framework's engine search. The audit was interr" in text
