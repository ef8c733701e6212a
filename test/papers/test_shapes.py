"""The benchmarks' official layouts."""

import json

import h5py
import numpy as np
import pytest
import trimesh

from sct_ros import SctError
from sct_ros.datasets.shapes import BENCHMARKS, load_benchmark
from sct_ros.geometry.rotations import about_z

TALL = np.random.default_rng(0).uniform(-1, 1, (2048, 3)).astype(np.float32) * (0.2, 1, 0.4)  # y is up


def sizes(sets):
    return [len(objects) for objects in sets.values()]


def is_tall_in_the_unit_sphere(objects):
    points = objects.clusters.split()[0]
    return np.ptp(points, axis=0).argmax() == 2 and np.linalg.norm(points, axis=1).max() == pytest.approx(1, abs=1e-5)


def write_hdf5(path, labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["data"], file["label"] = np.tile(TALL, (len(labels), 1, 1)), labels


@pytest.mark.parametrize("glued", [False, True])
def test_modelnet_meshes_also_with_the_header_that_many_of_them_have(tmp_path, glued):
    text = trimesh.creation.box((10, 20, 50)).export(file_type="off")
    for name in ("Door/train/a.off", "Door/train/b.OFF", "Door/train/c.off", "Door/test/d.off"):
        (path := tmp_path / "ModelNet40" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("OFF\n", "OFF") if glued else text)
    path.with_name("._d.off").write_bytes(b"\0\5")
    sets = load_benchmark("modelnet40", tmp_path)
    assert (sizes(sets), sets["test"].label.tolist(), sets["test"].clusters.counts[0]) == ([2, 1, 1], ["door"], 1024)
    assert is_tall_in_the_unit_sphere(sets["test"])
    path.write_text("OFF\n8 12 0\n1 2")
    with pytest.raises(SctError, match=r"d\.off"):
        load_benchmark("modelnet40", tmp_path)


def test_the_hdf5_release_of_modelnet(tmp_path):
    folder = tmp_path / "modelnet40_ply_hdf5_2048"
    for name, labels in (("train0", [[0], [1]]), ("train1", [[1]]), ("test0", [[1], [0]])):
        write_hdf5(folder / f"ply_data_{name}.h5", np.array(labels, np.uint8))
    (folder / "shape_names.txt").write_bytes(b"airplane\r\nbathtub\r\n\r\n")
    sets = load_benchmark("modelnet40", tmp_path)
    assert (sizes(sets), sets["test"].label.tolist()) == ([2, 1, 2], ["bathtub", "airplane"])
    assert is_tall_in_the_unit_sphere(sets["test"])


def test_scanobjectnn(tmp_path):
    write_hdf5(tmp_path / "h5_files/main_split_nobg/training_objectdataset.h5", [0, 4, 4])
    write_hdf5(tmp_path / "h5_files/main_split_nobg/test_objectdataset.h5", [14, 4])
    sets = load_benchmark("scanobjectnn", tmp_path)
    assert (sizes(sets), sets["test"].label.tolist()) == ([2, 1, 2], ["toilet", "chair"])
    assert is_tall_in_the_unit_sphere(sets["test"])


def test_shapenetpart_keeps_each_point_with_its_part(tmp_path):
    (tmp_path / "synsetoffset2category.txt").write_text("Car\t02958343\n")
    (tmp_path / "02958343").mkdir()
    (tmp_path / "train_test_split").mkdir()
    for split in ("train", "val", "test"):
        np.savetxt(tmp_path / f"02958343/{split}.txt", np.c_[TALL, TALL, np.where(TALL[:, 1] > 0.5, 8, 11)], "%.6f")
        listing = tmp_path / f"train_test_split/shuffled_{split}_file_list.json"
        listing.write_text(json.dumps([f"shape_data/02958343/{split}"]))
    objects = load_benchmark("shapenetpart", tmp_path)["test"]
    names, height = np.array(objects.part_names)[objects.parts], objects.clusters.xyz[2]
    assert height[names == "car_8"].min() > height[names == "car_11"].max()
    np.savetxt(tmp_path / "02958343/val.txt", np.c_[TALL, TALL], "%.6f")
    with pytest.raises(SctError, match="val.txt: the last column"):
        load_benchmark("shapenetpart", tmp_path)


@pytest.mark.parametrize("name", [name for name, benchmark in BENCHMARKS.items() if benchmark.source])
def test_a_missing_set_says_where_to_get_it(name, tmp_path):
    with pytest.raises(SctError, match=f"{name} is not in .* https://"):
        load_benchmark(name, tmp_path)


def test_real_files(data):
    assert sizes(load_benchmark("modelnet40", data, 32)) == [9449, 394, 2468]
    assert sizes(load_benchmark("shapenet-cars", data)) == [108, 10, 40]
    assert set(load_benchmark("shapenetpart", data / "formats")["train"].label) <= {"table", "skateboard"}


def test_shapes_of_a_class_get_one_heading_and_keep_their_up(tmp_path):
    rng = np.random.default_rng(0)
    for split, count in (("train", 31), ("test", 8)):
        wedges = rng.exponential(size=(count, 200, 3)) * (1, 0.3, 0.2)
        turned = wedges @ about_z(rng.integers(4, size=count) * np.pi / 2)
        np.savez(tmp_path / f"{split}.npz", points=turned, labels=np.zeros(count, int), classes=["wedge"])

    def skews(name):
        sets = load_benchmark(name, tmp_path).values()
        return np.array([(points**3).sum(0) for objects in sets for points in objects.clusters.split()])

    released = skews("modelnet40")
    aligned = skews("modelnet40-aligned")
    assert (released @ released[0] < 0).any()
    assert (aligned @ aligned[0] > 0.9 * np.linalg.norm(aligned, axis=1) * np.linalg.norm(aligned[0])).all()
    np.testing.assert_allclose(aligned[:, 2], released[:, 2], atol=1e-5)


def test_the_simulators_vehicles_need_no_files_and_lie_along_x(tmp_path):
    sets = load_benchmark("few-vehicles", tmp_path, 256)
    assert sizes(sets) == [64, 64, 64]
    assert set(sets["test"].label) == {"car", "van", "truck"}
    assert (sets["test"].box[:, 3] > sets["test"].box[:, 4]).all()
