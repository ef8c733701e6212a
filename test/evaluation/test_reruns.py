"""`sct eval` beside, after and in place of other runs. Real processes get real signals."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import clouds
import psutil
import pytest

from sct_ros.bundle.archive import Bundle
from sct_ros.errors import FileError, SctError
from sct_ros.evaluation import fleet, output_folder
from sct_ros.evaluation.workers import run_on_processes
from sct_ros.settings import EvalSettings

FIRST = EvalSettings(model="lidar")
SECOND = EvalSettings(model="lidar", min_score=1)


@pytest.fixture(autouse=True)
def quick_report(monkeypatch):
    """Drawing the charts takes longer than all else here."""
    monkeypatch.setattr(fleet, "render", lambda metrics, _: json.dumps(metrics["found"]))


@pytest.fixture
def make_bag(tmp_path, clusters):
    def make(name, scans=1):
        entries = [("/clusters", clouds.scan(clusters[:20], stamp=index * 10**8)) for index in range(scans)]
        return clouds.write_bag(tmp_path / name, entries)

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def bag(make_bag, out):
    """A bag whose results are in `out`."""
    path = make_bag("drive")
    fleet.evaluate([path], out, FIRST)
    return path


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def start_eval():
    """Starts `sct eval` in a process group of its own, which is killed after the test."""
    runs = []

    def start(*arguments):
        program = "import sys; from sct_ros.cli.main import main; sys.exit(main())"
        command = [sys.executable, "-c", program, "eval", *map(str, arguments)]
        runs.append(subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True))
        return runs[-1]

    yield start
    for run in runs:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
        run.stderr.close()
        run.wait()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda ending: ending.name)
def test_a_run_that_is_ended_leaves_no_worker_no_stale_report_and_no_mixed_results(
    bag, make_bag, out, start_eval, ending
):
    long_bag = make_bag("long", scans=1000)
    earlier = (out / "drive" / "origin.json").read_bytes()
    run = start_eval(bag, long_bag, "--out", out, "--model", "lidar-parts", "--overwrite", "--jobs", 1)
    wait_until(lambda: b'"whole": true' in (now := (out / "drive" / "origin.json").read_bytes()) and now != earlier)
    wait_until(lambda: any(out.glob(".sct-partial-*/*long*/objects.csv")))
    workers = psutil.Process(run.pid).children()
    assert workers

    with pytest.raises(FileError, match="in use by another run"):
        fleet.evaluate([bag], out, FIRST, overwrite=True)
    run.send_signal(ending)
    assert "Traceback" not in run.communicate()[1]
    wait_until(lambda: all(map(has_ended, workers)))
    assert not any(out.glob("**/*long*/summary.json"))  # the worker did not simply finish
    assert not (out / "metrics.json").exists()
    assert not (out / "report.html").exists()

    with pytest.raises(FileError, match="other inputs, settings or weights"):
        fleet.evaluate([bag], out, FIRST)
    finished = contents(out / "drive")
    assert fleet.evaluate([bag], out, EvalSettings(model="lidar-parts"))["model"] == "lidar-parts"
    assert contents(out / "drive") == finished
    assert sorted(path.name for path in out.iterdir()) == ["drive", "metrics.json", "report.html", "run.json"]


def test_a_worker_that_is_killed_fails_only_its_own_job():
    jobs = {"killed": partial(signal.raise_signal, signal.SIGKILL), "buggy": partial(int, "x"), "fine": str}
    outcomes = dict(run_on_processes(jobs, 1))
    assert outcomes["killed"] == "its worker was ended by signal 9"
    assert outcomes["buggy"].startswith("its worker failed: ValueError")
    assert outcomes["fine"] == ""


@pytest.mark.parametrize("step", [1, 2, 3, 4, 5])
def test_a_run_that_stops_while_it_replaces_a_result_is_finished_by_the_next(bag, out, monkeypatch, step):
    """The steps: the old result is marked, the new one is recorded, then `run.json`, the report and the metrics."""
    write = output_folder._write
    steps = iter(range(1, 6))

    def write_or_stop(path, content):
        if next(steps) == step:
            raise KeyboardInterrupt
        write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(output_folder, "_write", write_or_stop)
        with pytest.raises(KeyboardInterrupt):
            fleet.evaluate([bag], out, SECOND, overwrite=True)
    assert not (out / "metrics.json").exists()
    metrics = fleet.evaluate([bag], out, FIRST if step == 1 else SECOND)
    assert ("unknown" in metrics["found"]) == (step != 1)
    assert json.loads((out / "metrics.json").read_text()) == metrics
    assert json.loads((out / "report.html").read_text()) == metrics["found"]


def test_overwrite_deletes_nothing_when_an_input_or_a_setting_is_wrong(bag, out, tmp_path):
    before = contents(out)
    (tmp_path / "notes.mcap").write_text("no bag")
    for sources, settings, cause in [
        ([tmp_path / "drvie"], SECOND, "Nothing was overwritten"),
        ([bag, tmp_path / "drvie"], SECOND, "Nothing was overwritten"),
        ([tmp_path / "notes.mcap"], SECOND, "not a readable bag"),
        ([bag], EvalSettings(topic="/clsuters"), "Did you mean"),
        ([bag], EvalSettings(model="lidra"), "lidra"),
        ([out / "drive" / "results"], SECOND, "would delete the input"),
    ]:
        with pytest.raises(SctError, match=cause):
            fleet.evaluate(sources, out, settings, overwrite=True)
        assert contents(out) == before


def test_overwrite_keeps_earlier_results_while_an_input_fails(bag, make_bag, out, tmp_path):
    before = contents(out / "drive")
    (tmp_path / "drive.mcap").write_text("no bag")
    metrics = fleet.evaluate([make_bag("other"), tmp_path / "drive.mcap"], out, SECOND, overwrite=True, jobs=1)
    assert (list(metrics["inputs"]), list(metrics["failed"])) == (["other"], ["drive"])
    assert contents(out / "drive") == before
    assert metrics["warnings"][-1].startswith("drive/ holds the result of an earlier run")


def test_overwrite_keeps_the_users_own_files(bag, make_bag, out):
    shutil.copytree(out / "drive", out / "backup")
    for name in ("notes.txt", "drive/notes.txt", "drive/results/layout.json"):
        (out / name).write_text("mine")
    mine = {name: data for name, data in contents(out).items() if data == b"mine" or name.startswith("backup")}
    assert "unknown" in fleet.evaluate([bag], out, SECOND, overwrite=True)["found"]
    assert mine.items() <= contents(out).items()
    fleet.evaluate([make_bag("other")], out, FIRST, overwrite=True)
    assert {name: data for name, data in contents(out).items() if name.startswith(("drive", "backup", "notes"))} == mine


@pytest.mark.parametrize("name", ["metrics.json", "report.html", "run.json"])
def test_a_users_file_with_the_name_of_a_report_is_never_replaced(make_bag, out, name):
    out.mkdir()
    (out / name).write_text("{}")
    with pytest.raises(FileError, match=f"{name} is not from sct eval"):
        fleet.evaluate([make_bag("drive")], out, FIRST, overwrite=True)
    assert contents(out) == {name: b"{}"}


def test_a_result_is_stale_once_its_input_changes_even_with_the_same_size_and_date(bag, out):
    file = next(bag.glob("*.mcap"))
    (bag / "notes.txt").write_text("no part of the recording")
    assert fleet.evaluate([bag / "metadata.yaml"], out, FIRST)["scans"] == 1
    status = file.stat()
    file.write_bytes(file.read_bytes().replace(b"lidar", b"laser"))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(FileError, match="other inputs, settings or weights"):
        fleet.evaluate([bag], out, FIRST)


def test_a_result_is_tied_to_the_weights_and_not_to_their_path(make_bag, out, tmp_path, monkeypatch):
    bag = make_bag("drive")
    settings = EvalSettings(model=str(tmp_path / "mine.sct"))
    Bundle.load("lidar").save(Path(settings.model))
    fleet.evaluate([bag], out, settings)
    Bundle.load("lidar-parts").save(Path(settings.model))
    with pytest.raises(FileError, match="other inputs, settings or weights"):
        fleet.evaluate([bag], out, settings)

    def training_saves_meanwhile(_):
        Bundle.load("lidar").save(Path(settings.model))
        return ""

    monkeypatch.setattr(fleet, "_stamp", training_saves_meanwhile)
    with pytest.raises(SctError, match="the model changed during the run"):
        fleet.evaluate([bag], out, settings, overwrite=True)


def test_results_of_release_0_2_0_are_replaced_only_when_asked(make_bag, out):
    bag = make_bag("drive")
    (out / "drive" / "results").mkdir(parents=True)
    for name in ("objects.csv", "summary.json", "results/metadata.yaml", "results/results.mcap"):
        (out / "drive" / name).write_text("old")
    (out / "run.json").write_text(
        json.dumps({"made_with": {"version": "0.1.0"}, "inputs": {"drive": [str(bag), 1, 2]}})
    )
    with pytest.raises(FileError, match="--overwrite"):
        fleet.evaluate([bag], out, FIRST)
    assert list(fleet.evaluate([bag], out, FIRST, overwrite=True)["inputs"]) == ["drive"]
    assert b"old" not in contents(out).values()
