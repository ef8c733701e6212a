from sct_ros.runtime.onnx_backend import OnnxBackend
def open_backend(bundle, backend, precision, engines):
    return OnnxBackend(bundle.graphs)
