"""`sct doctor` on machines whose libraries are broken."""

import os
import platform
import re

import pytest

from sct_ros import SctError
from sct_ros.cli import probes
from sct_ros.cli.main import main
from sct_ros.runtime.onnx_backend import import_onnxruntime


def test_it_outlives_a_library_that_aborts_and_finds_one_that_does_not_import(tmp_path, monkeypatch, capfd):
    (tmp_path / "onnxruntime.py").write_text("import os; os.write(1, b'index out of range'); os.abort()")
    (tmp_path / "scipy.py").write_text("raise ImportError('numpy.core.multiarray failed to import')")
    (tmp_path / "jinja2.py").write_text("import markupsafe_of_another_name")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    chosen = ("numpy and scipy", "model lidar", "bags", "reports")
    monkeypatch.setattr(probes, "PROBES", {name: probes.PROBES[name] for name in chosen})
    assert main(["doctor"]) == 1
    lines = capfd.readouterr().out.splitlines()[-4:]
    assert re.match(r"broken +numpy and scipy +ImportError: numpy.core.multiarray failed", lines[0])
    assert re.match(r"broken +model lidar +it ended the process \(Aborted\): index out of range", lines[1])
    assert re.match(r"ok +bags", lines[2])
    assert re.match(r"missing +reports +markupsafe_of_another_name is not installed. Run: pip install", lines[3])


@pytest.mark.parametrize(
    ("version", "online", "refused"),
    [("1.19.0", 8, True), ("1.26.0", 8, True), ("1.23.2", 12, False), ("1.18.1", 8, False), ("1.27.0", 8, False)],
)
def test_an_onnx_runtime_that_would_abort_is_not_imported(version, online, refused, tmp_path, monkeypatch):
    (tmp_path / f"onnxruntime-{version}.dist-info").mkdir()
    (tmp_path / f"onnxruntime-{version}.dist-info" / "METADATA").write_text(f"Name: onnxruntime\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(os, "sysconf", {"SC_NPROCESSORS_ONLN": online, "SC_NPROCESSORS_CONF": 12}.get)
    if refused:
        with pytest.raises(SctError, match=f"{version} aborts on Arm"):
            import_onnxruntime()
    else:
        assert import_onnxruntime().InferenceSession
