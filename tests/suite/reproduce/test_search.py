"""What `reproduce` does where there is a GPU. This one is the stand-in, with pretend engines."""

import re
from pathlib import Path

import numpy as np
import pytest
import stand_in_graph
from inline_workers import InlineWorkers
from stand_in_graph import PretendEngine

from conformance.cli.reproduce import job_for
from conformance.errors import SuiteError
from conformance.reproduce import search
from conformance.results import Run
from conformance.running.session import Session, worker_target
from cudnn_ctypes._graph.engines import Engine

pytestmark = pytest.mark.parametrize("any_gpu", ["stand-in"], indirect=True)

CASE = "convolution/plain/forward/float32/2x4x12x12/filters=4/window=3x3"
PLACE = 333  # in the output


@pytest.fixture
def written(compiled_on_host, monkeypatch):
    def on_engines(*pretend, case=CASE, gpu="H100"):
        stand_in_graph.use(monkeypatch, pretend)
        session = Session(Run("cudnn", {"cudnn": "9.19.0", "gpu": gpu}), InlineWorkers([]), "cudnn")
        return search.on_gpu(job_for(case, None, Path("bug.cu")), session).text

    worker_target.cache_clear()
    yield on_engines
    worker_target.cache_clear()


def wrong(where=lambda ports: True):
    def act(sound, ports, workspace):
        sound()
        ports["y"].flat[PLACE] += where(ports)

    return act


def engine_in(text):
    return int(re.search(r"GLOBAL_INDEX, Ints\{(\d+)\}", text)[1])


def test_a_healthy_case_gets_the_first_choice(written):
    text = written(PretendEngine(Engine(3), ("FALLBACK",)), PretendEngine(Engine(5)))
    assert engine_in(text) == 5
    assert "The case passes with cuDNN 9.19.0 on H100" in text
    assert f"{{{PLACE}, " not in text


def test_it_pins_the_failing_engine_that_is_met_soonest_and_locates_the_fault(written):
    by_index, offered = PretendEngine(Engine(1), (), wrong()), PretendEngine(Engine(7), act=wrong())
    text = written(PretendEngine(Engine(0)), by_index, offered)
    assert engine_in(text) == 7
    assert text.startswith(f"// {CASE}/engine=7,default\n")
    assert f"{{{PLACE}, " in text


def test_inputs_grow_until_the_fault_shows(written):
    x = (case := job_for(CASE, None, Path()).case).operation.inputs(case)["x"]
    text = written(PretendEngine(Engine(0), act=wrong(lambda ports: np.array_equal(ports["x"], x))))
    assert f"{{{PLACE}, " in text
    assert "x_values[i]" in text


def test_a_program_that_would_not_show_the_fault_is_not_written(written, monkeypatch):
    monkeypatch.setattr(search, "LENGTHS", (256, 512))
    x = (case := job_for(CASE, None, Path()).case).operation.inputs(case)["x"]
    with pytest.raises(SuiteError, match="did otherwise"):
        written(PretendEngine(Engine(0), act=wrong(lambda ports: np.array_equal(ports["x"], x))))


def test_an_engine_that_is_not_there(written):
    with pytest.raises(SuiteError, match="no engine takes this case"):
        written(PretendEngine(Engine(0)), case=f"{CASE}/engine=9,default")


def test_text_from_outside_stays_in_the_comment(written):
    text = written(PretendEngine(Engine(0)), gpu="A\n#error\r*/ @SETUP@ ??/ " + "x" * 99 + "\\")
    header = text[: text.index("\n\n#include")]
    assert all(line.startswith("//") for line in header.splitlines())
    assert "@SETUP@" in header
    assert not re.search(r"\\|\?\?", header)
