"""Wrong usage exits 2 with its cause, before any case runs."""

import signal
import sys
from pathlib import Path

import pytest
from command_line import relu

from conformance.cli import main


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    def refused(words):
        monkeypatch.setattr(sys, "argv", ["cudnn-conformance", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code, out) == (2, "")
        return err

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)  # pytest keeps its Ctrl-C
    return refused


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("run --no-such-option", "No such option"),
        ("run activation/relu", "is not a case id"),
        ("run example/nothing", "there is no case 'example/nothing'"),
        ("run activation/relu/forward/float32/99999x99999", "the limit is 2^32"),
        ("run @absent.txt", "cannot read absent.txt"),
        ("run --shard 0/2", "I from 1 to N"),
        ("run --shard 3/2", "I from 1 to N"),
        ("run --shard=", "I from 1 to N"),
        (f"run {relu(5)} --device first", "number or 'all'"),
        (f"run {relu(5)} --target absent_module", "no target or module named 'absent_module'"),
        (f"run {relu(5)} --target my_module.py", "my_module for my_module.py"),
        ("sweep --dtype float64", "float16, bfloat16, float32"),
        ("sweep cosine", "not 'cosine'"),
        ("sweep tanh --coef 2", "tanh takes 0 values"),
        ("hunt dropout", "not 'dropout'"),
    ],
)
def test_the_cause_is_named(refusal, line, cause):
    assert cause in refusal(line.split())


@pytest.mark.parametrize("command", [f"run {relu(5)}", "sweep", "hunt"])
@pytest.mark.parametrize("option", ["--json", "--junit"])
def test_an_unwritable_path_is_refused_before_the_target_is_opened(refusal, command, option):
    Path("file").touch()
    words = [*command.split(), "--target", "absent_module", option, "file/out.txt"]
    assert "file/out.txt" in refusal(words)


def test_a_bad_line_in_a_list_is_named_with_its_control_characters_spelled_out(refusal):
    Path("ids.txt").write_text(f"{relu(5)}\n\nsoftmax\x1bc\n")
    err = refusal(["list", "@ids.txt"])
    assert "ids.txt, line 3" in err
    assert "\x1b" not in err


def test_a_list_in_another_encoding_is_refused(refusal):
    Path("ids.txt").write_text(relu(5), encoding="utf-16")
    assert "as UTF-8" in refusal(["list", "@ids.txt"])
