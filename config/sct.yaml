# The node's parameters, at their defaults. docs/node.md describes each.
/**/sct:
  ros__parameters:
    # A shipped name or the path of a bundle. Empty: lidar, or lidar-upright if up or gravity_frame is set.
    # Those two are for non-commercial use only; lidar-open is for any use.
    model: ""
    # auto takes TensorRT where it works, else ONNX Runtime. Or tensorrt, onnxruntime, torch.
    backend: auto
    # Of TensorRT engines: auto, fp32 or fp16; and their folder, if not the package's own.
    precision: auto
    engines: ""

    # cloud for a PointCloud2, or autoware for its DetectedObjectsWithFeature.
    input_type: cloud
    # The point field with cluster ids. Empty: the field whose values make compact clusters.
    cluster_field: ""
    # Ids that are no cluster. Negative ids never are, nor one whose points are scattered over the scan.
    # ignore_ids: [0]
    # auto follows each publisher. Or reliable, best_effort.
    reliability: auto

    # Which way is up: a direction in the cloud's frame, or a TF frame whose z is up.
    # up: [0.0, 0.0, 1.0]
    gravity_frame: ""

    # Level, merge and track the objects of whole scans. With false, each cluster is judged alone.
    scene: true
    # The TF frame in which to track. Empty: odom, if TF has it.
    fixed_frame: ""

    # Level, merge and track the objects of whole scans. false judges each cluster alone.
    scene: true
    # The TF frame in which to track. Empty: odom, if TF has it.
    fixed_frame: ""

    # A raw scan is segmented by itself. true takes every cloud for one, whatever ids it has.
    segment: false
    # For raw scans, in metres; 0 finds each from the data. Points nearer than min_range are the vehicle's own body.
    sensor_height: 0.0
    cluster_tolerance: 0.0
    min_range: 0.0

    # Seconds for which the markers of a one-cluster message show.
    marker_lifetime: 0.2

    # These three can be changed while the node runs.
    # A class that scores under this is published as unknown.
    min_score: 0.0
    # Latency over this raises a warning. Whole scans that wait for half of it give way to the newest.
    latency_budget_ms: 100.0
    # Seconds without input that raise a warning.
    input_timeout: 2.0
