"""Load, time, parameters and failures, each against a real node of its own."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import clouds
import msgspec
import numpy as np
import pytest
import yaml
from live import Live
from rclpy.qos import DurabilityPolicy, QoSProfile

from sct_ros import Recognizer
from sct_ros.geometry.rotations import matrices
from sct_ros.io import wire
from sct_ros.io.cloud import read_cloud
from sct_ros.ros.backlog import Backlog
from sct_ros.ros.context import message_class
from sct_ros.scan import Scan
from sct_ros.settings import NodeSettings
from sct_ros.training.loop import train
from sct_ros.training.recipe import read_recipe

DRIVER = """
import sys, time, rclpy
from sensor_msgs.msg import PointCloud2
rclpy.init(args=[])
publisher = rclpy.create_node("driver").create_publisher(PointCloud2, sys.argv[1], rclpy.qos.qos_profile_sensor_data)
while not publisher.get_subscription_count():
    time.sleep(0.05)
time.sleep(0.5)
for _ in range(15):
    publisher.publish(open(sys.argv[2], "rb").read())
    time.sleep(0.1)
"""
FLAKY = """
import sys
from sct_ros.ros.main import main
from sct_ros.scene.scene import Scene
process = Scene.process
def flaky(self, scan):
    if scan.frame_id == "poison":
        raise RuntimeError("the device is lost")
    return process(self, scan)
Scene.process = flaky
sys.exit(main())
"""


def labels(answer):
    return [detection.results[0].hypothesis.class_id for detection in answer["objects"].detections]


def stamps(node):
    return [int.from_bytes(raw[8:12], "little") for raw in node.heard["objects"]]  # the header's nanoseconds


def test_reliable_and_best_effort_publishers_are_each_heard_once(clusters):
    with Live("latency_budget_ms:=5000", outputs=["objects"], reliable=False) as node:
        lax, strict = node.publisher, node.new_publisher(reliable=True)
        node.until(lambda: strict.get_subscription_count() == 2)
        for stamp in range(20):
            (lax, strict)[stamp % 2].publish(wire.encode(clouds.scan(clusters[:5], stamp=stamp)))
            node.pause(0.05)
        assert node.counts()["received"] == "20"
        assert sorted(stamps(node)) == list(range(20))


def test_2_mb_clouds_arrive_from_a_best_effort_publisher_with_fast_dds_defaults(tmp_path, clusters):
    if int(Path("/proc/sys/net/core/rmem_max").read_text()) < 2_000_000:
        pytest.skip("net.core.rmem_max is too small")
    layout = clouds.PLAIN[0], 2_000_000 // sum(map(len, clusters))
    (tmp_path / "cloud").write_bytes(wire.encode(clouds.scan(clusters, layout=layout)))
    plain = {name: value for name, value in os.environ.items() if not name.startswith("FAST")}
    with Live("latency_budget_ms:=5000", outputs=[]) as node:
        command = [sys.executable, "-c", DRIVER, f"{node.namespace}/clusters", tmp_path / "cloud"]
        subprocess.run(command, env=plain, check=True, timeout=60)
        node.pause(1)
        assert node.counts()["answered"] == "15"


def test_overload_serves_the_newest_and_counts_the_rest(clusters):
    scans = [wire.encode(clouds.scan([points[:30] for points in clusters] * 6, stamp=stamp)) for stamp in range(60)]
    with Live("latency_budget_ms:=2", outputs=["objects"]) as node:
        node.process.send_signal(signal.SIGSTOP)  # so that scans pile up however fast this machine is
        for raw in scans:
            node.send(raw)
        node.process.send_signal(signal.SIGCONT)
        node.until(lambda: 59 in stamps(node))
        counts = node.counts()
        assert int(counts["dropped"]) == 60 - len(stamps(node)) > 30
        assert stamps(node) == sorted(stamps(node))
        assert "overloaded" in node.statuses[-1].message
        assert "over the budget of 2 ms" in node.statuses[-1].message


def test_the_backlog_drops_only_overdue_whole_scans_of_the_same_frame(car):
    backlog = Backlog()
    for since, (frame, whole) in enumerate([("a", True), ("b", True), ("a", False), ("a", True)]):
        backlog.add(Scan(car[:20], stamp=since, frame_id=frame, whole=whole), since)
    backlog.drop_overtaken(overdue=1)
    assert [scan.stamp for scan in backlog.take()] == [1, 2, 3]
    assert backlog.dropped == 1


def test_sim_time_looping_stamps_silence_and_a_restarted_publisher(car):
    with Live("use_sim_time:=true", "input_timeout:=0.5") as node:
        for stamp in (9 * 10**9, 10**9):
            assert wire.nanoseconds(node.ask(clouds.lone(car, stamp=stamp))["objects"].header) == stamp
        assert node.status("no input on")
        for reliable in (False, True):
            node.node.destroy_publisher(node.publisher)
            node.publisher = node.new_publisher(reliable)
            node.until(node.publisher.get_subscription_count)
            node.pause(1.3)
            assert labels(node.ask(clouds.lone(car))) == ["car"]


def test_a_publisher_that_cannot_match_and_an_absent_id_field_are_reported(car):
    with Live("reliability:=reliable", "cluster_field:=clusterid", "min_scor:=0.5") as node:
        node.new_publisher(reliable=False)
        assert node.status("QoS cannot match: client publishes best effort")
        node.send(clouds.scan([car]))
        assert node.status("no field 'clusterid' for cluster ids. Did you mean 'cluster_id'?")
        assert "no parameter 'min_scor'. Did you mean 'min_score'?" in node.log


def test_parameters_change_while_it_runs_and_sigint_ends_it_cleanly(car):
    with Live("ignore_ids:=[1]") as node:
        assert labels(node.ask(clouds.scan([car, car]))) == ["car"]
        for name, value, reason in (
            ("min_score", 1.5, "<= 1"),
            ("latency_budget_ms", -1.0, "> 0"),
            ("model", "a", "read"),
        ):
            refusal = node.set(name, value)
            assert not refusal.successful
            assert reason in refusal.reason
        assert node.set("min_score", 1).successful
        assert node.set("latency_budget_ms", 0.001).successful
        assert labels(node.ask(clouds.scan([car]))) == ["unknown"]
        assert node.status("over the budget of 0.001 ms")
    assert node.process.returncode == 0
    assert "Traceback" not in node.log


@pytest.mark.parametrize(
    ("parameter", "reason"),
    [
        ("backend:=onnxruntim", "Did you mean 'onnxruntime'"),
        ("model:=lidr", "Did you mean 'lidar'"),
        ("up:=[0,0]", "three"),
    ],
)
def test_a_wrong_parameter_ends_it_with_the_reason(parameter, reason):
    command = [sys.executable, "-m", "sct_ros.ros.main", "--ros-args", "-p", parameter]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 2
    assert reason in done.stderr


def test_one_back_end_error_is_survived_and_many_end_it(car):
    poison = clouds.scan([car], frame="poison")
    with Live(code=FLAKY) as node:
        node.send(poison)
        assert node.status("the back end failed: the device is lost")
        assert labels(node.ask(clouds.scan([car]))) == ["car"]
        for _ in range(5):
            node.send(poison)
            node.pause(0.1)
            node.send(clouds.scan([car * 5]))  # too large for any class, so its answer says nothing of the back end
            node.pause(0.1)
        node.until(lambda: any(status.level == status.ERROR for status in node.statuses))
        assert node.process.wait(15) == 1


def test_up_comes_from_a_parameter_or_from_tf_and_is_never_guessed(clusters):
    wanted = [result.label for result in Recognizer.load("lidar-upright")(clusters)]
    inverted = clouds.scan([points * (1, -1, -1) for points in clusters], frame="hung")
    with Live("up:=[0,0,-1]", "scene:=false") as node:
        assert labels(node.ask(inverted)) == wanted
        assert "model: lidar-upright" in node.log
    with Live("gravity_frame:=base", "scene:=false") as node:
        node.send(inverted)
        status = node.status("no transform from 'hung' to the gravity frame 'base'")
        assert (status.level, status.message[:22]) == (status.ERROR, "every input is refused")
        assert not node.heard["objects"]
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        static = node.node.create_publisher(message_class(wire.TRANSFORMS), "/tf_static", latched)
        static.publish(wire.encode(clouds.transform("base", "hung", (1, 0, 0, 0))))
        node.until(static.get_subscription_count)
        node.pause(0.5)
        assert labels(node.ask(inverted)) == wanted


def test_parts_are_published_without_vision_msgs(tmp_path, clusters):
    (tmp_path / "vision_msgs.py").write_text("raise ImportError")
    hidden = {"PYTHONPATH": f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}"}
    with Live("model:=lidar-parts", "scene:=false", outputs=["points"], environment=hidden) as node:
        parts = read_cloud(node.ask(clouds.scan(clusters))["points"]).column("part_id")
        np.testing.assert_array_equal(
            parts, np.concatenate([r.parts for r in Recognizer.load("lidar-parts")(clusters)])
        )
        assert node.log.count("vision_msgs is not installed") == 1


def test_a_raw_scan_is_segmented(raw_scan):
    with Live() as node:
        answer = node.ask(clouds.lone(raw_scan))
    assert {"car", "background"} <= set(labels(answer))
    assert np.mean(read_cloud(answer["points"]).column("cluster_id") == -1) > 0.2


def test_sct_play_feeds_the_node(tmp_path, clusters):
    bag = clouds.write_bag(tmp_path / "bag", [("/velodyne", clouds.scan(clusters, stamp=stamp)) for stamp in range(8)])
    with Live("latency_budget_ms:=5000", outputs=["objects"]) as node:
        subprocess.run(
            [sys.executable, "-m", "sct_ros", "play", bag, "--to", f"{node.namespace}/clusters"], check=True, timeout=60
        )
        node.until(lambda: len(node.heard["objects"]) == 8)
        assert stamps(node) == list(range(8))


def test_the_parameter_file_holds_the_defaults():
    path = Path(__file__).parents[2] / "config" / "sct.yaml"
    listed = yaml.safe_load(path.read_text())["/**/sct"]["ros__parameters"]
    assert listed == {name: value for name, value in msgspec.structs.asdict(NodeSettings()).items() if value != ()}


def test_a_published_backbone_behind_rtn_gives_the_node_orientations_and_parts(simulated, clusters, tmp_path):
    labels = ["background", "car", "van", "truck", "pedestrian", "cyclist"]
    architecture = {"labels": labels, "parts": dict.fromkeys(labels[1:], ["body"]), "width": 8, "sizes": [32]}
    described = {"name": "rtn", "licence": "", "train": [{"path": simulated.name}], "validate": [simulated.name]}
    described |= {"architecture": architecture | {"canonicalizer": "rtn", "backbone": "dgcnn"}}
    path = train(read_recipe(described | {"schedule": {"steps": 2, "batch": 32}}, ""), simulated.parent, tmp_path)
    with Live(f"model:={path}", "scene:=false") as node:
        answer = node.ask(clouds.scan(clusters))
    assert "part_id" in read_cloud(answer["points"]).columns
    for detection, result in zip(answer["objects"].detections, Recognizer.load(path)(clusters), strict=True):
        turn = detection.bbox.center.orientation
        np.testing.assert_allclose(matrices([turn.x, turn.y, turn.z, turn.w]), result.rotation, atol=1e-4)


def test_with_nothing_compiled_yet_it_answers_says_why_it_is_slow_and_stops_cleanly(car, lidar, tmp_path):
    with Live(environment={"NUMBA_CACHE_DIR": str(tmp_path)}) as node:
        (detection,) = node.ask(clouds.scan([car[::4]]))["objects"].detections
        assert detection.results[0].hypothesis.class_id == lidar([car[::4]])[0].label
        node.status("compiling for this machine")
    assert node.process.returncode == 0
