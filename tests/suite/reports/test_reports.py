import math
import re
import shlex
from html import unescape
from xml.etree import ElementTree

import pytest
from made_up_runs import HOSTILE, POOL, TANH, result, run, sweep

from conformance.operations import DEFECTS
from conformance.reports import html, junit, plot, repeat_command
from conformance.results import STATUSES

NOT_CLEAN = [
    run(result("fail")),
    run(result("crash")),
    run(result("known:a"), strict=True),
    run(result(), complete=False),
    run(result("unsupported")),
    run(untested="No GPU."),
    run(result(), result("unsupported", POOL, not_run=True)),
]


@pytest.mark.parametrize(
    ("id_", "environment", "words"),
    [
        (POOL, {"device": 0}, f"run {POOL} --target made-up"),
        ("sweep/tanh/float32", {}, "sweep tanh --dtype float32 --target made-up"),
        ("sweep/elu/float16/coef=-1", {}, "sweep elu --dtype float16 --coef -1 --target made-up"),
        (
            "a; echo $b",
            {"device": 2, "library": "my libs"},
            "run 'a; echo $b' --target made-up --device 2 --library 'my libs'",
        ),
    ],
)
def test_repeat_command(id_, environment, words):
    command = repeat_command(run(environment=environment), result(id=id_))
    assert shlex.split(command) == ["cudnn-conformance", *shlex.split(words)]


@pytest.fixture
def xml(tmp_path):
    def xml(of):
        junit.save(of, tmp_path / "a.xml")
        return ElementTree.parse(tmp_path / "a.xml").getroot()

    return xml


def test_junit_maps_each_status(xml):
    root = xml(run(*(result(status, f"example/{status}", message="why") for status in STATUSES)))
    assert {test.get("name"): [child.tag for child in test] for test in root.iter("testcase")} == {
        "example/pass": [],
        "example/fail": ["failure"],
        "example/crash": ["error"],
        "example/known": ["skipped"],
        "example/unsupported": ["skipped"],
    }
    assert [root[0].get(key) for key in ("tests", "failures", "errors", "skipped")] == list("5112")
    assert root.findtext(".//failure").endswith("run example/fail --target made-up")


@pytest.mark.parametrize("of", NOT_CLEAN)
def test_a_bad_run_looks_bad_in_both_reports(xml, of):
    root = xml(of)
    assert int(root.get("failures")) + int(root.get("errors")) == 1
    page = html.render(of)
    assert of.verdict()[1] in " ".join(re.sub("<.*?>", "", page).split())
    assert 'class="conforms"' not in page


def test_both_reports_show_severities_gravest_first(xml):
    of = run(result("known:early-zero,swish-nan"), result("known:pool-grid-limit", POOL))
    root, page = xml(of), html.render(of)
    assert [(p.get("name"), p.get("value")) for p in root.iter("property")][-3:] == [
        ("defect.swish-nan", "wrong value, 1 case"),
        ("defect.pool-grid-limit", "crash, 1 case"),
        ("defect.early-zero", "accuracy, 1 case"),
    ]
    assert "swish-nan (wrong value), early-zero (accuracy)" in root.find(".//skipped").get(
        "message"
    )
    assert re.findall("<em .*?>(.*?)</em>", page) == ["wrong value", "crash", "accuracy"]
    assert '<header class="reservations">' in page
    assert '<header class="conforms">' in html.render(run(result()))


def test_junit_shows_what_a_clean_run_left_out(xml):
    root = xml(run(result(), sweeps=[sweep()], untested="No kernels ran."))
    assert (root.get("tests"), root.get("errors")) == ("3", "0")
    assert "No kernels ran." in root.find(".//skipped").get("message")


def test_text_stays_text(xml):
    cases = [result(s, HOSTILE + s, message=HOSTILE) for s in (*STATUSES, f"known:{HOSTILE}")]
    odd = run(*cases, target=HOSTILE, environment={HOSTILE: HOSTILE, "host": HOSTILE})
    odd.sweeps = [sweep(id=HOSTILE)]
    assert xml(odd).findtext(".//failure").startswith(r"<script>alert(1)</script> [red] \x1b")
    page = html.render(odd).encode()
    assert b"<script" not in page
    assert b"\x1b" not in page
    assert b"&lt;script&gt;" in page


def test_the_page_has_a_matrix_and_every_command_and_needs_no_other_file():
    defect = next(iter(DEFECTS.values()))
    failures = [result("fail", f"{TANH}/alpha={n}") for n in range(2000)]
    known = [result(f"known:{defect.name}", POOL), result("known:from-later", "example/a")]
    whole = run(result(), *failures, *known, sweeps=[sweep()])
    page = unescape(html.render(whole))
    assert "2,000 of 2,001 failed" in page
    commands = set(re.findall("<code>(.*?)</code>", page))
    assert commands >= {repeat_command(whole, case) for case in failures + known}
    assert defect.summary in page
    assert "from-later" in page
    assert page.count("<details") == page.count("</details>")
    links = re.findall('(?:href|src)="(.*?)"', page)
    assert sum(link.startswith("data:image/png") for link in links) == 1
    assert all(link.startswith("data:") or f'id="{link[1:]}"' in page for link in links)


def test_the_plot_shows_every_binade_inside_its_axes():
    errors = {-8.0: 2.0**24, 4.0: math.inf, 2.0: 0.0, 1.0: 1e300}
    left, right = plot.draw(sweep("fail", errors)).axes
    lines = [{line.get_label(): line for line in axes.lines} for axes in (left, right)]
    assert lines[0]["beyond it"].get_xydata().tolist() == [[3, 2**24]]
    assert lines[1]["off the scale"].get_xdata().tolist() == [0, 2]
    for axes, drawn in zip((left, right), lines, strict=True):
        assert set(drawn.pop("bound").get_ydata()) == {1}
        points = [point for line in drawn.values() for point in line.get_xydata()]
        assert len(points) == 32
        assert all(axes.viewLim.contains(*point) for point in points)


def test_an_exact_sweep_saves_as_a_png(tmp_path):
    exact = sweep()
    exact.binades = [binade._replace(error=0.0, bound=0.0) for binade in exact.binades]
    plot.save_plot(exact, tmp_path / "a.png")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
