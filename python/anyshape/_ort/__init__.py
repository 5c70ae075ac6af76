"""onnxruntime's names, as a thin layer over CoreSession and Tensor."""

from anyshape._containers import NodeArg
from anyshape._ort.binding import IOBinding
from anyshape._ort.environment import (
    disable_telemetry_events,
    preload_dlls,
    set_default_logger_severity,
    set_default_logger_verbosity,
)
from anyshape._ort.options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from anyshape._ort.providers import get_all_providers, get_available_providers, get_device
from anyshape._ort.session import InferenceSession
from anyshape._ort.value import OrtValue
from anyshape._session import ModelMetadata

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "disable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]
