"""The subcommands and their options."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from sct_ros import __version__
from sct_ros.cli.options import add_settings, names, positive, whole
from sct_ros.errors import SctError, needs
from sct_ros.settings import BACKENDS, PRECISIONS, BagSettings, EvalSettings, PipelineSettings

_ONLY_FOR_MODELS = ("model", "backend", "precision", "engines", "min_score", "scene", "fixed_frame")
_TRUTH_FIELDS = ("truth_field", "truth_labels")


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="sct", description="Find, name, orient and track road users in LiDAR scans.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, about: str, under: "argparse._SubParsersAction[argparse.ArgumentParser]" = commands
    ) -> argparse.ArgumentParser:
        return under.add_parser(name, help=about, description=about[0].upper() + about[1:] + ".")

    def output(sub: argparse.ArgumentParser, what: str, metavar: str) -> None:
        sub.add_argument("--out", type=Path, required=True, metavar=metavar, help=what)
        sub.add_argument("--overwrite", action="store_true", help="replace what is there")

    def columns(sub: argparse.ArgumentParser) -> None:
        about = (
            "the name of each column of a text, .npy or .bin file, in order, such as x,y,z,intensity; "
            "_ skips one, and in a .bin x:float64 gives a type"
        )
        sub.add_argument("--columns", type=names, default=(), metavar="A,B,...", help=about)

    sub = command("predict", "name and orient the clusters in point files")
    sub.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help="PCD, PLY, KITTI .bin, .npy, LAS or delimited text"
    )
    sub.add_argument("--json", action="store_true", help="print a JSON line for each cluster")
    sub.add_argument("--picture", type=Path, metavar="PNG", help="save the files as seen from above and from the side")
    columns(sub)
    add_settings(sub, PipelineSettings, without=["gravity_frame", "fixed_frame"])

    sub = command("eval", "replay bags or object sets, score them and write a report")
    sub.add_argument(
        "inputs", nargs="+", type=Path, metavar="BAG", help="a ROS 2 or ROS 1 bag, an MCAP file or an object set"
    )
    output(sub, "the folder for the results", "DIR")
    sub.add_argument("--jobs", type=whole, default=0, metavar="N", help="local processes (default: one for each core)")
    sub.add_argument("--dask", default="", metavar="ADDRESS", help="run on this Dask scheduler's workers instead")
    add_settings(sub, EvalSettings)

    sub = command("view", "show the results of a bag or of point files in 3D, in Rerun")
    sub.add_argument("inputs", nargs="+", type=Path, metavar="BAG", help="one bag, or point files")
    sub.add_argument("--save", type=Path, metavar="FILE.rrd", help="write a recording instead, which needs no screen")
    sub.add_argument("--overwrite", action="store_true", help="replace what is there")
    columns(sub)
    add_settings(sub, BagSettings, without=[*_TRUTH_FIELDS, "truth_range"])

    sub = command("play", "publish a bag's clouds to a live node")
    sub.add_argument("bag", type=Path, metavar="BAG")
    sub.add_argument("--topic", default="", help="the bag's cloud topic, if it has several")
    sub.add_argument("--to", default="", metavar="TOPIC", help="where to publish (default clusters)")
    sub.add_argument("--rate", type=positive, default=1.0, help="a factor on the recorded pace")
    sub.add_argument("--loop", action="store_true", help="start again at the end")
    sub.add_argument("--wait", type=whole, default=60, metavar="SECONDS", help="for a subscriber; 0 starts at once")

    sub = command("train", "train a model, or resume its training, and write its bundle")
    sub.add_argument("recipe", metavar="RECIPE", help="a YAML file, or the name of a shipped model")
    sub.add_argument(
        "--data", type=Path, metavar="DIR", help="where the object sets are (default: beside the recipe, or data/)"
    )
    sub.add_argument("--out", type=Path, metavar="DIR", help="for the checkpoint and the bundle (default runs/NAME)")

    sub = command("reproduce", "train and test a table of the SCT or RTN paper, beside its figures")
    sub.add_argument("table", nargs="?", metavar="TABLE", help="or all; leave it out for a list")
    sub.add_argument("--data", type=Path, default=Path("data"), metavar="DIR", help="the downloads (default data/)")
    sub.add_argument("--budget", choices=("small", "paper"), default="small", help="for one core (default), or a GPU")
    sub.add_argument("--epochs", type=whole, default=0, metavar="N", help="in place of the budget's")
    sub.add_argument("--rows", nargs="+", metavar="ROW", help="only these")
    sub.add_argument("--minutes", type=positive, metavar="N", help="stop then; the same command goes on")
    sub.add_argument("--out", type=Path, default=Path("runs"), metavar="DIR", help="for the models (default runs/)")

    sets = command("dataset", "make, split and describe object sets").add_subparsers(
        dest="source", required=True, metavar="SOURCE"
    )
    sub = command("kitti", "from KITTI's velodyne, label_2 and calib folders", sets)
    sub.add_argument("root", type=Path, metavar="DIR")
    sub.add_argument(
        "--segment", action="store_true", help="a segmenter's clusters, with background, instead of box crops"
    )
    output(sub, "the object set", "NPZ")
    sub = command("drives", "from whole labelled scans, as the segmenter cuts them", sets)
    sub.add_argument("drives", nargs="+", type=Path, metavar="NPZ")
    sub.add_argument("--check-with", metavar="MODEL", help="leave out background that this model takes for a vehicle")
    sub.add_argument(
        "--copies",
        type=whole,
        default=1,
        help="cut each scan this often: whole, then thinned to fewer beams (default 1)",
    )
    output(sub, "the object set", "NPZ")
    sub = command("kitti-drive", "turn a KITTI drive into a bag with TF and true boxes", sets)
    sub.add_argument("root", type=Path, metavar="DIR", help="a raw drive's _sync folder, or training/velodyne/NNNN")
    sub.add_argument("--out", type=Path, required=True, metavar="BAG", help="the new bag's folder")
    sub = command("export", "write a bag's scans with the model's boxes, to correct in SUSTechPOINTS", sets)
    sub.add_argument("bag", type=Path, metavar="BAG")
    sub.add_argument("--out", type=Path, required=True, metavar="DIR", help="a scene of that tool; it is only added to")
    sub.add_argument("--scans", type=whole, default=30, metavar="N", help="the most doubtful and varied (default 30)")
    add_settings(sub, BagSettings, without=[*_TRUTH_FIELDS, "truth_topic", "truth_range", "scene"])
    sub = command("labels", "from scans whose boxes were corrected in SUSTechPOINTS", sets)
    sub.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="with lidar/ and label/")
    sub.add_argument("--unchanged", action="store_true", help="also take scans whose boxes are still the model's")
    output(sub, "the object set", "NPZ")
    wanted = ("sensor_height", "min_range", "cluster_tolerance", "truth_range")
    add_settings(sub, BagSettings, without=set(BagSettings.__struct_fields__).difference(wanted))
    sub = command("bag", "from bags with a topic of true boxes, or whose points have a label field", sets)
    sub.add_argument("bags", nargs="+", type=Path, metavar="BAG")
    output(sub, "the object set", "NPZ")
    add_settings(sub, BagSettings, without=_ONLY_FOR_MODELS)
    sub = command("folders", "from DIR/CLASS/FILE, with one cluster in each file", sets)
    sub.add_argument("root", type=Path, metavar="DIR")
    columns(sub)
    output(sub, "the object set", "NPZ")
    sub = command("shapes", "write NAME_train.npz, NAME_val.npz and NAME_test.npz of a benchmark", sets)
    benchmarks = ("modelnet40", "modelnet40-aligned", "scanobjectnn", "shapenetpart", "shapenet-cars", "vehicles")
    sub.add_argument("name", type=str.lower, choices=benchmarks)
    sub.add_argument("root", type=Path, metavar="DIR", help="the unpacked download, or the folder that holds it")
    output(sub, "the folder for the object sets", "DIR")
    sub = command(
        "split", "write NAME_train.npz and NAME_val.npz, which share no group and both have every class", sets
    )
    sub.add_argument("set", type=Path, metavar="NAME.npz")
    sub.add_argument("--share", type=positive, default=0.2, help="of the groups, for validation (default 0.2)")
    sub.add_argument("--overwrite", action="store_true", help="replace what is there")
    command("info", "count an object set's classes", sets).add_argument("set", type=Path, metavar="NPZ")

    sub = command("simulate", "make an object set from simulated streets")
    sub.add_argument("--scans", type=whole, default=100, help="about 70 objects each (default 100)")
    sub.add_argument("--seed", type=whole, default=0)
    output(sub, "the object set", "NPZ")

    sub = command("build-engine", "build TensorRT engines")
    sub.add_argument("model", metavar="MODEL", help="a shipped name, a bundle or a training checkpoint")
    sub.add_argument(
        "--out", type=Path, metavar="DIR", help="default: the package's engines folder, where the node looks"
    )
    sub.add_argument("--precision", choices=PRECISIONS, default="auto")

    sub = command("bench", "time the recognizer on this machine")
    sub.add_argument("--model", default="lidar")
    sub.add_argument("--backend", choices=BACKENDS, default="auto")
    command("gpu-check", "compare every back end with the CPU, time it, and write gpu-check.txt")
    command("doctor", "say what is installed, what is missing and how to get it")

    sub = command("demo", "send a simulated drive to the real node, and show what it tracks")
    sub.add_argument("--model", default="", help="a shipped name or a bundle")
    sub.add_argument("--seed", type=whole, default=2)
    sub.add_argument("--scans", type=whole, default=30, help="at 10 Hz (default 30)")
    sub.add_argument("--picture", type=Path, default=Path("demo.gif"), metavar="FILE", help="a .gif or .png to write")
    return top


def _command(name: str) -> Callable[[argparse.Namespace], int | None]:
    """The function that runs a subcommand. Only its own module is imported, so that each starts quickly."""
    match name:
        case "predict":
            from sct_ros.cli.predict import predict

            return predict
        case "eval":
            from sct_ros.cli.bags import evaluate

            return evaluate
        case "view":
            from sct_ros.cli.view import view

            return view
        case "play":
            from sct_ros.cli.bags import play

            return play
        case "train":
            from sct_ros.cli.models import train

            return train
        case "reproduce":
            from sct_ros.cli.papers import reproduce

            return reproduce
        case "simulate":
            from sct_ros.cli.data import simulate

            return simulate
        case "build-engine":
            from sct_ros.cli.engines import build

            return build
        case "bench":
            from sct_ros.cli.machine import bench

            return bench
        case "gpu-check":
            from sct_ros.cli.machine import gpu_check

            return gpu_check
        case "doctor":
            from sct_ros.cli.doctor import doctor

            return doctor
        case "demo":
            from sct_ros.cli.demo import demo

            return demo
        case "dataset":
            from sct_ros.cli.data import dataset

            return dataset
    raise NotImplementedError(name)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    logging.basicConfig(format="sct: %(message)s")
    try:
        with needs("all"):
            run = _command(arguments.command)
        return run(arguments) or 0
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SctError, OSError) as error:
        print(f"sct: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
