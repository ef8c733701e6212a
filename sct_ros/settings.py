"""The settings that the node and the commands share. Parameters and options are made from these declarations."""

from typing import Annotated, Literal

from msgspec import Meta

from sct_ros.storage import Settings

BACKENDS = ("auto", "tensorrt", "onnxruntime", "torch")
PRECISIONS = ("auto", "fp32", "fp16")

# Shipped models with the same classes and licence, of which one takes any pose and the other is upright.
_TWINS = {
    "lidar": "lidar-upright",
    "lidar-upright": "lidar",
    "lidar-open": "lidar-open-upright",
    "lidar-open-upright": "lidar-open",
}

_Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class PipelineSettings(Settings, frozen=True):
    """What every front end takes: the model, and how clouds are read."""

    model: Annotated[
        str, Meta(description="a shipped name or a bundle; by default lidar, or lidar-upright if up is known")
    ] = ""
    backend: Annotated[
        Literal["auto", "tensorrt", "onnxruntime", "torch"], Meta(description="what runs the networks")
    ] = "auto"
    precision: Annotated[Literal["auto", "fp32", "fp16"], Meta(description="of TensorRT engines")] = "auto"
    engines: Annotated[str, Meta(description="the folder for TensorRT engines")] = ""
    cluster_field: Annotated[str, Meta(description="the point field with cluster ids; by default it is found")] = ""
    ignore_ids: Annotated[tuple[_Finite, ...], Meta(description="ids that are no cluster, besides negative ones")] = ()
    min_score: Annotated[float, Meta(ge=0, le=1, description="a class that scores under this becomes unknown")] = 0.0
    up: Annotated[tuple[_Finite, ...], Meta(description="x, y, z of the up direction in the cloud's frame")] = ()
    gravity_frame: Annotated[str, Meta(description="a TF frame whose z is up, from which up is looked up")] = ""
    scene: Annotated[
        bool, Meta(description="level, merge and track the objects of whole scans; false judges each cluster alone")
    ] = True
    fixed_frame: Annotated[str, Meta(description="the TF frame in which to track; by default odom, if TF has it")] = ""
    segment: Annotated[bool, Meta(description="take every cloud for a raw scan, whatever ids it has")] = False
    sensor_height: Annotated[
        float, Meta(ge=0, le=50, description="metres above the ground, for raw scans; 0 finds it from the data")
    ] = 0.0
    min_range: Annotated[
        float,
        Meta(ge=0, le=50, description="metres within which raw points are the vehicle's own; 0 finds its body itself"),
    ] = 0.0
    cluster_tolerance: Annotated[
        float, Meta(ge=0, le=3, description="the gap in metres that parts two raw clusters; 0 lets it grow with range")
    ] = 0.0

    def __post_init__(self) -> None:
        if self.up and (len(self.up) != 3 or not any(self.up)):
            raise ValueError("up needs three numbers that are not all zero, such as 0, 0, 1")
        if self.up and self.gravity_frame:
            raise ValueError("set up or gravity_frame, not both")
        if 0 < self.cluster_tolerance < 0.05:
            raise ValueError("cluster_tolerance is at least 0.05 m, or 0 to let it grow with range")
        if self.segment and self.cluster_field:
            raise ValueError("segment makes its own clusters: leave cluster_field empty")

    @property
    def chosen_model(self) -> str:
        return self.model or ("lidar-upright" if self.up or self.gravity_frame else "lidar")

    @property
    def models(self) -> tuple[str, ...]:
        """Every model in use: the chosen one, then the twin that a scene pairs it with, if it has one."""
        twin = _TWINS.get(self.chosen_model) if self.scene else None
        return (self.chosen_model, twin) if twin else (self.chosen_model,)


class NodeSettings(PipelineSettings, frozen=True):
    """The node's parameters."""

    input_type: Annotated[
        Literal["cloud", "autoware"], Meta(description="a PointCloud2, or Autoware's DetectedObjectsWithFeature")
    ] = "cloud"
    reliability: Annotated[
        Literal["auto", "reliable", "best_effort"], Meta(description="of the input; auto follows each publisher")
    ] = "auto"
    latency_budget_ms: Annotated[
        float, Meta(gt=0, le=60_000, description="latency that raises a warning; scans wait at most half of it")
    ] = 100.0
    input_timeout: Annotated[float, Meta(gt=0, le=1e6, description="seconds of silence that raise a warning")] = 2.0
    marker_lifetime: Annotated[
        float, Meta(gt=0, le=3600, description="seconds for which the markers of a one-cluster message show")
    ] = 0.2


class BagSettings(PipelineSettings, frozen=True):
    """The options of commands that read bags."""

    topic: Annotated[str, Meta(description="the cloud topic, if the bag has several")] = ""
    truth_field: Annotated[str, Meta(description="the point field with true classes; by default label")] = ""
    truth_labels: Annotated[
        tuple[str, ...], Meta(description="the class that each value of that field stands for, from 0")
    ] = ()
    truth_topic: Annotated[str, Meta(description="a Detection3DArray topic with the true boxes")] = ""
    truth_range: Annotated[
        float, Meta(gt=0, le=1e8, description="metres from the sensor within which every object has a true box")
    ] = 40.0


class EvalSettings(BagSettings, frozen=True):
    """The options of `sct eval`."""

    rotate: Annotated[bool, Meta(description="turn each object of an object set at random")] = False
