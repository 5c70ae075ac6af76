"""Compiles an ONNX model once, and runs it at any shape.

`import anyshape as ort` runs scripts that were written for onnxruntime.
"""

from anyshape import _native, _ort, rtc
from anyshape._compile import compile
from anyshape._devices import Device, devices
from anyshape._error import Error
from anyshape._generator import Generator
from anyshape._ort import *  # noqa: F403
from anyshape._ort.alias import replace_onnxruntime
from anyshape._provider import provider_library
from anyshape._tensor import Tensor

__version__ = _native.version()
__all__ = [
    "Device",
    "Error",
    "Generator",
    "Tensor",
    "compile",
    "devices",
    "provider_library",
    "replace_onnxruntime",
    "rtc",
]
__all__ += _ort.__all__
