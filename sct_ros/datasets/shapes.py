"""The papers' benchmarks, from their official layouts to object sets: z up, in the unit sphere, with boxes."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from sct_ros.datasets.headings import common_headings
from sct_ros.datasets.objects import ObjectSet
from sct_ros.errors import FileError, needs
from sct_ros.geometry.rotations import about_z
from sct_ros.io.files import read_points
from sct_ros.storage import reading

SPLITS = ("train", "val", "test")
HELD_OUT = 25  # where a release has no validation split, every 25th training shape, in order of class, is one

SCANOBJECTNN = "bag bin box cabinet chair desk display door shelf table bed pillow sink sofa toilet".split()  # noqa: SIM905
PART_COUNTS = {"airplane": 4, "bag": 2, "cap": 2, "car": 4, "chair": 4, "earphone": 3, "guitar": 3, "knife": 2}
PART_COUNTS |= {"lamp": 4, "laptop": 2, "motorbike": 6, "mug": 2, "pistol": 3, "rocket": 3, "skateboard": 3, "table": 3}
PART_OWNERS = [category for category, count in PART_COUNTS.items() for _ in range(count)]
PART_NAMES = tuple(f"{category}_{number}" for number, category in enumerate(PART_OWNERS))  # the release's numbers

_FROM_Y_UP = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]], np.float32)
_NO_FILES = ""  # the layout of a benchmark that needs no download
_SHAPENET = "shapenetcore_partanno_segmentation_benchmark_v0_normal"


class Shape(NamedTuple):
    """One shape, as a reader gives it."""

    split: str  # one of SPLITS
    label: str
    points: np.ndarray  # (n, 3), z up; in random order, so that the first few are a fair sample
    parts: np.ndarray | None = None  # (n,): an index into PART_NAMES


Reader = Callable[[Path, int], Iterator[Shape]]  # takes a folder, and how many points to sample where it has meshes


def _files(folder: Path, pattern: str) -> list[Path]:
    """Those that match a glob in any letter case, without the hidden `._` copies that macOS adds."""
    any_case = "".join(f"[{letter}{letter.upper()}]" if letter.isalpha() else letter for letter in pattern.lower())
    found = (path for path in folder.glob(any_case) if path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.relative_to(folder).parts))


def _lines(path: Path, kind: str) -> list[list[str]]:
    """The words, in lower case, of each line that has any."""
    with reading(path, kind):
        text = path.read_text(encoding="utf-8-sig")
    return [words for line in text.lower().splitlines() if (words := re.findall(r"\w+", line))]


def _meshes(folder: Path, count: int) -> Iterator[Shape]:
    with needs("files"):
        import trimesh
    for split in ("train", "test"):
        for path in tqdm(_files(folder, f"*/{split}/*.off"), unit="mesh", disable=None):
            with reading(path, "mesh"):
                mesh = trimesh.load_mesh(path, "off", process=False)
                if not mesh.area > 0:
                    raise ValueError("it has no surface")
                points = trimesh.sample.sample_surface(mesh, count, seed=0)[0]
            yield Shape(split, path.parents[1].name.lower(), np.asarray(points))


def _hdf5(paths: list[Path], split: str, names: list[str]) -> Iterator[Shape]:
    with needs("train"):
        import h5py
    for path in paths:
        with reading(path, "HDF5 file of shapes"), h5py.File(path) as file:
            pairs = zip(file["label"][:].ravel(), file["data"][:] @ _FROM_Y_UP, strict=True)
            shapes = [Shape(split, names[np.uint64(label)], points) for label, points in pairs]
        yield from shapes


def _modelnet_hdf5(folder: Path, count: int) -> Iterator[Shape]:
    names = [words[0] for words in _lines(folder / "shape_names.txt", "list of classes")]
    for split in ("train", "test"):
        yield from _hdf5(_files(folder, f"ply_data_{split}*.h5"), split, names)


def _modelnet_arrays(folder: Path, count: int) -> Iterator[Shape]:
    for split in ("train", "test"):
        path = folder / f"{split}.npz"
        with reading(path, "file of shapes"), np.load(path, allow_pickle=False) as data:
            pairs = zip(data["classes"][data["labels"]].tolist(), data["points"], strict=True)
            shapes = [Shape(split, *pair) for pair in pairs]
        yield from shapes


def _scanobjectnn(folder: Path, count: int) -> Iterator[Shape]:
    for split, name in (("train", "training"), ("test", "test")):
        yield from _hdf5([folder / f"{name}_objectdataset.h5"], split, SCANOBJECTNN)


def _shapenet_text(folder: Path, count: int, only: tuple[str, str] | None = None) -> Iterator[Shape]:
    """If `only` gives a split and a category, no other file is read."""
    listing = folder / "synsetoffset2category.txt"
    categories: dict[str, str] = {}  # by synset, which is the other word on a category's line
    for words in _lines(listing, "list of categories"):
        for name in PART_COUNTS.keys() & words:
            categories |= dict.fromkeys(words, name)
    for split in SPLITS:
        path = folder / "train_test_split" / f"shuffled_{split}_file_list.json"
        with reading(path, "list of shapes"):
            entries = sorted(entry.split("/")[-2:] for entry in json.loads(path.read_bytes()))
            wanted = [(synset, folder / synset / f"{name}.txt") for synset, name in entries]
        for synset, file in tqdm(wanted, unit="shape", disable=None):
            if not (category := categories.get(synset)):
                raise FileError(f"{listing} has no line that gives {synset} one of ShapeNetPart's 16 categories")
            if only in (None, (split, category)):
                yield _shapenet_shape(file, split, category)


def _shapenet_shape(file: Path, split: str, category: str) -> Shape:
    """From a text file with x, y and z first and the part last."""
    columns = list(read_points(file).columns.values())
    if len(columns) < 4:
        raise FileError(f"{file} has no column of parts after x, y and z")
    table = np.random.default_rng(0).permutation(np.stack(columns, 1))
    parts = table[:, -1]
    if not np.isin(parts, np.flatnonzero(np.array(PART_OWNERS) == category)).all():
        raise FileError(f"{file}: the last column has a number that is no part of a {category}")
    return Shape(split, category, table[:, :3] @ _FROM_Y_UP, parts.astype(np.uint8))


def _shapenet_arrays(folder: Path, count: int) -> Iterator[Shape]:
    path = folder / "shapenetpart_subset.npz"
    with reading(path, "file of shapes"), np.load(path, allow_pickle=False) as data:
        labels = np.char.lower(data["categories"])[data["category"]].tolist()
        shapes = list(map(Shape, data["split"].tolist(), labels, data["points"] @ _FROM_Y_UP, data["parts"]))
    yield from shapes


def _cars(read: Reader) -> Reader:
    """The 158 cars of the test split, split anew: every 4th is for testing, and every 16th for validation."""

    def resplit(folder: Path, count: int) -> Iterator[Shape]:
        cars = (shape for shape in read(folder, count) if shape.split == "test" and shape.label == "car")
        for index, car in enumerate(cars):
            if index % 4 == 0:
                yield car._replace(split="test")
            else:
                yield car._replace(split="val" if index % 16 == 1 else "train")

    return resplit


def _simulated_vehicles(folder: Path, count: int) -> Iterator[Shape]:
    """Points from all over the simulator's meshes, whose front and up are never in doubt. No file is read."""
    with needs("simulate"):
        from sct_ros.simulation import vehicles
    rng = np.random.default_rng(0)
    for split, shape_count in (("train", 2400), ("val", 120), ("test", 600)):
        for index in range(shape_count):
            mesh = (vehicles.varied_car, vehicles.varied_van, vehicles.varied_truck)[index % 3](rng)
            triangles = mesh.arrays()[0]
            areas = np.linalg.norm(np.cross(*np.diff(triangles, axis=1).swapaxes(0, 1)), axis=1)
            chosen = rng.choice(triangles, count, p=areas / areas.sum())
            yield Shape(split, mesh.label, (rng.dirichlet(np.ones(3), count)[:, None] @ chosen)[:, 0])


def _few_vehicles(folder: Path, count: int) -> Iterator[Shape]:
    """The same 64 in every split, which tells whether a network can fit them."""
    for shape in islice(_simulated_vehicles(folder, count), 64):
        yield from (shape._replace(split=split) for split in SPLITS)


class Benchmark(NamedTuple):
    """A data set of the papers, and the forms in which it comes."""

    points: int  # of each shape, as the papers use it
    layouts: dict[str, Reader]  # by a glob that only that layout matches
    folders: tuple[str, ...]  # as the downloads unpack
    source: str  # where to get it
    align_headings: bool = False  # whether to turn the shapes of each class to one heading
    classes: tuple[str, ...] = ()  # if any are given, the others are left out


_SHAPENET_SOURCE = f"https://shapenet.cs.stanford.edu/media/{_SHAPENET}.zip"
BENCHMARKS = {
    "modelnet40": Benchmark(
        1024,
        {"train.npz": _modelnet_arrays, "ply_data_*.h5": _modelnet_hdf5, "*/train/*.off": _meshes},
        ("modelnet40", "modelnet40_ply_hdf5_2048", "ModelNet40"),
        "https://modelnet.cs.princeton.edu/ModelNet40.zip or "
        "https://shapenet.cs.stanford.edu/media/modelnet40_ply_hdf5_2048.zip",
    ),
    "scanobjectnn": Benchmark(
        1024,
        {"training_objectdataset.h5": _scanobjectnn},
        ("h5_files/main_split_nobg", "main_split_nobg"),
        "h5_files.zip, on request at https://hkust-vgd.github.io/scanobjectnn",
    ),
    "shapenetpart": Benchmark(2048, {"synsetoffset2category.txt": _shapenet_text}, (_SHAPENET,), _SHAPENET_SOURCE),
    "shapenet-cars": Benchmark(
        2048,
        {
            "shapenetpart_subset.npz": _cars(_shapenet_arrays),
            "synsetoffset2category.txt": _cars(lambda folder, count: _shapenet_text(folder, count, ("test", "car"))),
        },
        (_SHAPENET,),
        _SHAPENET_SOURCE,
    ),
}
BENCHMARKS["modelnet40-aligned"] = BENCHMARKS["modelnet40"]._replace(align_headings=True)
# The classes in which `common_headings` finds four training shapes in five to be aligned as released.
BENCHMARKS["modelnet6"] = BENCHMARKS["modelnet40-aligned"]._replace(
    classes=("bed", "chair", "mantel", "range_hood", "sofa", "toilet")
)
BENCHMARKS["vehicles"] = Benchmark(1024, {_NO_FILES: _simulated_vehicles}, (), "")
BENCHMARKS["few-vehicles"] = Benchmark(1024, {_NO_FILES: _few_vehicles}, (), "")


def load_benchmark(name: str, root: Path, points: int | None = None) -> dict[str, ObjectSet]:
    """The object sets of a benchmark, by split.

    Args:
        name: a key of `BENCHMARKS`.
        root: the unpacked download, or the folder that holds it.
        points: how many of each shape to keep; by default, as many as the papers use.
    """
    benchmark = BENCHMARKS[name]
    count = points or benchmark.points
    for folder in (root, *(root / below for below in benchmark.folders)):
        for pattern, read in benchmark.layouts.items():
            if pattern == _NO_FILES or _files(folder, pattern):
                shapes = _with_validation_split(list(read(folder, count)))
                shapes = [shape for shape in shapes if not benchmark.classes or shape.label in benchmark.classes]
                shapes = _in_unit_sphere(shapes, count, folder)
                if benchmark.align_headings:
                    shapes = _with_common_headings(shapes)
                return {split: _object_set(shapes, split, folder) for split in SPLITS}
    raise FileError(f"{name} is not in {root}. Get {benchmark.source}, and unpack it there.")


def _with_validation_split(shapes: list[Shape]) -> list[Shape]:
    if any(shape.split == "val" for shape in shapes):
        return shapes
    training = [index for index, shape in enumerate(shapes) if shape.split == "train"]
    by_class = sorted(training, key=lambda index: shapes[index].label)
    held_out = set(by_class[1::HELD_OUT])
    return [shape._replace(split="val") if index in held_out else shape for index, shape in enumerate(shapes)]


def _in_unit_sphere(shapes: list[Shape], count: int, folder: Path) -> list[Shape]:
    """The first `count` points of each shape, centred and scaled."""
    normalised = []
    seen = Counter[str]()  # by split
    for shape in shapes:
        points = shape.points[:count].astype(np.float64)
        if points.shape[1:] != (3,) or not np.isfinite(points).all() or not np.ptp(points, axis=0).any():
            raise FileError(f"{folder}: {shape.split} shape {seen[shape.split]}, a {shape.label}, has no usable points")
        seen[shape.split] += 1
        points -= points.mean(0)
        points /= np.linalg.norm(points, axis=1).max()
        normalised.append(shape._replace(points=points, parts=None if shape.parts is None else shape.parts[:count]))
    return normalised


def _with_common_headings(shapes: list[Shape]) -> list[Shape]:
    turns = np.zeros(len(shapes))
    labels = np.array([shape.label for shape in shapes])
    is_training = np.array([shape.split == "train" for shape in shapes])
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        turns[members] = common_headings([shapes[index].points for index in members], is_training[members])
    rotations = about_z(turns * np.pi / 2).round()
    return [shape._replace(points=shape.points @ turn.T) for shape, turn in zip(shapes, rotations, strict=True)]


def _object_set(shapes: list[Shape], split: str, folder: Path) -> ObjectSet:
    """The shapes of one split, each with the box that holds it."""
    chosen = [shape for shape in shapes if shape.split == split]
    if not chosen:
        raise FileError(f"{folder} has no shapes for the {split} split. Unpack the whole download.")
    rows = []
    for index, shape in enumerate(chosen):
        points = shape.points
        center = (points.min(0) + points.max(0)) / 2
        size = np.ptp(points, axis=0).clip(0.01)  # some shapes are flat
        rows.append((points, shape.label, np.r_[center, size, 0], f"{split}/{index}"))
    objects = ObjectSet.of(rows)
    parts = [shape.parts for shape in chosen if shape.parts is not None]
    return replace(objects, parts=np.concatenate(parts), part_names=PART_NAMES) if parts else objects
