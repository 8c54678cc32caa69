"""The example kernels meet the bounds, and a bug that is planted in one is caught."""

import importlib.util
import re
from collections import Counter

import pytest
from command_line import ROOT, cli_on_gpu, results

from conformance import results_file, targets, testing
from conformance.cases import catalog

pytestmark = pytest.mark.gpu


@pytest.fixture
def triton(torch):
    return pytest.importorskip("triton")


def source_of(example):
    return (ROOT / "examples" / f"{example}.py").read_text()


def module_of(source, folder):
    """Triton reads a kernel's source from its file."""
    (path := folder / "kernels.py").write_text(source)
    spec = importlib.util.spec_from_file_location("kernels", path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def passes(folder, *words, declining):
    """Run the command, and count the cases that pass. The others must have a reason that fits."""
    cli_on_gpu(folder, 0, *words, "--jobs", 2, "--json", "r.json")
    cases = results(folder / "r.json")["cases"]
    reasons = {case["message"] for case in cases if case["status"] != "pass"}
    assert [reason for reason in reasons if not re.search(declining, reason)] == []
    return Counter(case["status"] for case in cases)["pass"]


def test_the_cupy_sigmoid_conforms(cupy, tmp_path):
    words = "run", "activation/sigmoid/forward/*", "--target", "my_kernel"
    assert passes(tmp_path, *words, declining="DTYPES|LAYOUTS|no keyword") > 50


def test_the_cupy_sigmoid_is_right_for_every_float16(cupy, tmp_path):
    words = "sigmoid", "--dtype", "float16", "--target", "my_kernel", "--json", "r.json"
    cli_on_gpu(tmp_path, 0, "sweep", *words)
    (sweep,) = results_file.load(tmp_path / "r.json").sweeps
    assert (sweep.result.status, len(sweep.binades)) == ("pass", 64)


def test_the_triton_softmax_conforms_on_torch(triton, tmp_path):
    words = "run", "softmax/accurate/forward/*", "--target", "triton_softmax"
    declining = "DTYPES|no keyword|negative strides|must merge|no single axis"
    assert passes(tmp_path, *words, declining=declining) > 1000


def test_the_triton_attention_conforms_on_torch(triton, tmp_path):
    target = targets.of_module(module_of(source_of("triton_attention"), tmp_path))
    found = [catalog.run(case, target) for case in testing.cases("attention/plain/forward/*")]
    assert [(result.id, result.message) for result in found if result.status == "fail"] == []
    assert Counter(result.status for result in found)["pass"] > 100


def test_a_hunt_finds_nothing_in_the_triton_softmax_on_torch(triton, tmp_path):
    words = "hunt", "softmax", "--seconds", 3, "--seed", 1, "--max-elements", 4096
    assert passes(tmp_path, *words, "--target", "triton_softmax", declining="") > 0


def test_the_manuals_adapter_works_on_torch(triton, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    code = re.search(r"```python\n(.*?)```", (ROOT / "docs/targets.md").read_text(), re.DOTALL)[1]
    case = "softmax/accurate/forward/bfloat16/2x5x3x7/in=nhwc"
    assert testing.check(case, module_of(code, tmp_path)).status == "pass"


SOFTMAX, ATTENTION = "softmax/accurate/forward/float32", "attention/plain/forward/float16"
# The text, what replaces it, a default case that then fails, and how.
BUGS = {
    "row stride ignored": (
        *("row // inner * x_outer", "row // inner * length * inner"),
        *(f"{SOFTMAX}/5x40x1x1/in=spaced/out=spaced", "wrong"),
    ),
    "one element too far": (
        *("total), columns < length)", "total), columns <= length)"),
        *(f"{SOFTMAX}/1x20011x1x1/data=positive", "stray-write"),
    ),
    "no maximum subtracted": (
        *("top = tl.max(tops, 0)", "top = 0.0"),
        *(f"{SOFTMAX}/9x40x1x1/data=shifted", "wrong"),
    ),
    "causal mask off by one": (
        *("<= rows[:, None] + ahead", "<= rows[:, None] + ahead + 1"),
        *(f"{ATTENTION}/1x2x127x64/keys=255/causal", "wrong"),
    ),
    "sums not rescaled": (
        *("sums *= shrink[:, None]", ""),
        *(f"{ATTENTION}/1x2x128x64/keys=128", "wrong"),
    ),
    "tail not masked": (
        *('scores = tl.where(key_rows[None, :] < keys, scores, -float("inf"))', ""),
        *(f"{ATTENTION}/2x1x257x32/keys=65", "wrong"),
    ),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_in_a_triton_kernel_is_caught_on_torch(triton, tmp_path, bug):
    old, new, case, kind = BUGS[bug]
    source = source_of("triton_softmax" if case.startswith(SOFTMAX) else "triton_attention")
    assert source.count(old) == 1
    assert case in catalog.listed()
    with pytest.raises(AssertionError) as failure:
        testing.check(case, module_of(source.replace(old, new), tmp_path))
    assert set(re.findall(r"^([a-z-]+): ", str(failure.value), re.MULTILINE)) - {"input"} == {kind}
