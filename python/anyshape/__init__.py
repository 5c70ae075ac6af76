"""Compiles an ONNX model once, and runs it at any shape."""

from anyshape import _native, rtc
from anyshape._compile import compile
from anyshape._devices import Device, devices
from anyshape._error import Error
from anyshape._session import InferenceSession, ModelMetadata, NodeArg, RunOptions
from anyshape._tensor import Tensor

__version__ = _native.version()
__all__ = [
    "Device",
    "Error",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "Tensor",
    "compile",
    "devices",
    "rtc",
]
