import sys

import pytest
from made_up_runs import result, run

from conformance.errors import UsageError
from conformance.reports.outputs import Outputs
from conformance.results_file import load


def on(host="node1", device=0, **fields):
    return run(result(), environment={"host": host, "device": device}, **fields)


def test_one_run_gets_the_names_it_asked_for(tmp_path):
    paths = [tmp_path / name for name in ("a.json", "a.xml", "a.html")]
    outputs = Outputs(*paths)
    outputs.check([0], None)
    assert outputs.write(on()) == (paths, [])
    assert [path.read_text()[:5] for path in paths] == ['{"for', "<?xml", "<!doc"]


def test_identical_jobs_cannot_collide_in_a_folder(tmp_path):
    folder = tmp_path / "new" / "results"
    for _ in range(3):
        outputs = Outputs(folder, folder, None)
        outputs.check([0], None)
        (json, xml), _ = outputs.write(on())
        assert json.name.startswith("node1-gpu0-")
        assert xml == json.with_suffix(".xml")
    assert len(list(folder.iterdir())) == 6


@pytest.mark.parametrize(
    ("name", "devices", "shard", "expected"),
    [
        ("v9.1.json", [0, 1], None, "v9.1-node1-gpu1.json"),
        ("a.json.gz", [1], (2, 4), "a-node1-gpu1-shard2of4.json.gz"),
    ],
)
def test_one_of_several_runs_gets_a_suffix(tmp_path, name, devices, shard, expected):
    outputs = Outputs(tmp_path / name, None, None)
    outputs.check(devices, shard)
    assert outputs.write(on(device=1, shard=shard)) == ([tmp_path / expected], [])
    assert load(tmp_path / expected).shard == shard


def test_a_host_name_cannot_leave_the_folder(tmp_path):
    (path,), _ = Outputs(tmp_path, None, None).write(on("../../" + "x/" * 300))
    assert path.parent == tmp_path


@pytest.mark.parametrize("spoiled", range(3))
def test_a_file_that_cannot_be_written_costs_no_other(tmp_path, spoiled):
    paths = [tmp_path / name for name in ("a.json", "a.xml", "a.html")]
    outputs = Outputs(*paths)
    outputs.check([0], None)
    (full := paths.pop(spoiled)).symlink_to("/dev/full")
    assert outputs.write(on()) == (paths, [f"cannot write {full}: No space left on device"])


def test_nor_does_a_writer_that_raises(tmp_path, monkeypatch):
    monkeypatch.setattr("conformance.reports.junit.save", lambda run, path: 1 / 0)
    written, (problem,) = Outputs(None, tmp_path / "a.xml", tmp_path / "a.html").write(on())
    assert written == [tmp_path / "a.html"]
    assert "a.xml: the suite itself failed with ZeroDivisionError" in problem


def test_a_folder_that_went_during_the_run_is_made_again(tmp_path):
    folder = tmp_path / "results"
    outputs = Outputs(folder, folder / "a.xml", None)
    outputs.check([0], None)
    folder.rmdir()
    assert sorted(outputs.write(on())[0]) == sorted(folder.iterdir()) != []


def test_refusals_come_before_the_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "link.xml").symlink_to("a.json")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for outputs, cause in [
        (Outputs(tmp_path / "absent" / "a.json", None, None), "No such file"),
        (Outputs(None, tmp_path / "file" / "folder", None), "Not a directory"),
        (Outputs(tmp_path / "a.json", tmp_path / "link.xml", None), "two outputs"),
        (Outputs(None, None, tmp_path / "a.html"), "`html` extra"),
    ]:
        with pytest.raises(UsageError, match=cause):
            outputs.check([None], None)
