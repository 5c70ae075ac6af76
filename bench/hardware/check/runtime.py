"""The runtime library's C API, through ctypes."""

import ctypes
import math
import os
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from functools import cache
from pathlib import Path
from typing import Any

from .compare import Output, Record

BUNDLE = Path(__file__).resolve().parent.parent
UNSUPPORTED = 3


class Error(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


@cache
def _library() -> ctypes.CDLL:
    folder = BUNDLE / "lib"
    # A library that is loaded is found by its name from then on. The system's own come first.
    for spare in (*folder.glob("libfmt*"), *folder.glob("libvulkan*")):
        try:
            ctypes.CDLL(spare.name)
        except OSError:
            ctypes.CDLL(str(spare))
    return ctypes.CDLL(str(folder / "libanyshape_runtime.so"))


def _text(function: str, *arguments: object) -> str:
    entry = _library()[f"anyshape_{function}"]
    entry.restype = c_char_p
    return str(entry(*arguments).decode(errors="replace"))


def _call(function: str, *arguments: object) -> None:
    if code := getattr(_library(), f"anyshape_{function}")(*arguments):
        raise Error(code, _text("last_error"))


def _make(stack: ExitStack, kind: str, function: str, *arguments: object) -> c_void_p:
    """A handle that lasts as long as `stack`."""
    handle = c_void_p()
    _call(function, *arguments, byref(handle))
    stack.callback(getattr(_library(), f"anyshape_{kind}_destroy"), handle)
    return handle


def _form(tensor: Record) -> tuple[int, c_size_t, Any]:
    shape = tensor["shape"]
    return tensor["type"], c_size_t(len(shape)), (c_int64 * len(shape))(*shape)


def _elements(tensor: Record) -> bytes:
    """The stored ones repeat until the tensor is full."""
    data, size = bytes.fromhex(tensor["data"]), math.prod(tensor["shape"]) * tensor["width"]
    return bytes(data * -(-size // max(len(data), 1)))[:size]


def devices() -> list[Record]:
    facts = ("name", "kind", "description")
    return [
        {fact: _text(f"device_{fact}", c_size_t(index)) for fact in facts}
        for index in range(_library().anyshape_device_count())
    ]


def new_tensor(stack: ExitStack, device: str, form: Record) -> c_void_p:
    return _make(stack, "tensor", "tensor_create", device.encode(), *_form(form))


def open_model(stack: ExitStack, path: Path, device: str) -> c_void_p:
    options = _make(stack, "options", "options_create")
    _call("options_set_device", options, device.encode())
    return _make(stack, "model", "model_open", os.fsencode(path), options)


class Run:
    """One set of inputs. With a `device`, they and the outputs stay there."""

    def __init__(self, stack: ExitStack, model: c_void_p, trial: Record, device: str = "") -> None:
        self._run = _make(stack, "run", "run_create", model)
        self._inputs = [_elements(tensor) for tensor in trial["inputs"]]
        self._outputs = {}
        for tensor, data in zip(trial["inputs"], self._inputs, strict=True):
            name = tensor["name"].encode()
            if device:
                handle = new_tensor(stack, device, tensor)
                _call("tensor_write", handle, data, c_size_t(len(data)))
                _call("run_set_input_tensor", self._run, name, handle)
            else:
                _call("run_set_input", self._run, name, *_form(tensor), None, data)
        for tensor in trial["outputs"] if device else []:
            self._outputs[tensor["name"]] = handle = new_tensor(stack, device, tensor)
            # Else it could still hold the right answer, from the last job.
            size = math.prod(tensor["shape"]) * tensor["width"]
            _call("tensor_write", handle, bytes(size), c_size_t(size))
            _call("run_set_output_tensor", self._run, tensor["name"].encode(), handle)

    def execute(self) -> None:
        _call("run_execute", self._run)

    def output(self, expected: Record) -> Output:
        kind, rank, data = c_int32(), c_size_t(), c_void_p()
        extents = ctypes.POINTER(c_int64)()
        results = map(byref, (kind, rank, extents, data))
        _call("run_get_output", self._run, expected["name"].encode(), *results)
        shape = [extents[axis] for axis in range(rank.value)]
        size = math.prod(shape) * expected["width"] if kind.value == expected["type"] else 0
        if expected["name"] not in self._outputs:
            return Output(kind.value, shape, ctypes.string_at(data, size))
        buffer = ctypes.create_string_buffer(size)
        _call("tensor_read", self._outputs[expected["name"]], buffer, c_size_t(size))
        return Output(kind.value, shape, buffer.raw)
