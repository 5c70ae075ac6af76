"""A stand-in for InferenceSession whose kernels anyshape-runner checks as they run."""

import json
import os
import subprocess
import typing
import weakref
from pathlib import Path

import numpy as np
from onnx import helper, numpy_helper

import anyshape
from anyshape._error import Code


class CheckedSession:
    """tools/runner/main.cpp describes the modes and the messages."""

    def __init__(self, model: bytes, mode: str):
        program = Path(os.environ["ANYSHAPE_BUILD_DIR"]) / "bin/anyshape-runner"
        self._process = subprocess.Popen(
            [program, mode],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        weakref.finalize(self, self._process.__exit__, None, None, None)
        self._outputs = self._ask(model)

    def run(self, names, feed) -> list[np.ndarray]:
        tensors = [
            numpy_helper.from_array(np.asarray(x)).SerializeToString() for x in feed.values()
        ]
        results = {}
        forms = self._ask(json.dumps(list(feed)).encode(), *tensors)
        for name, form in zip(self._outputs, forms, strict=True):
            dtype = helper.tensor_dtype_to_np_dtype(form["type"])
            results[name] = np.frombuffer(self._receive(), dtype).reshape(form["shape"]).copy()
        return [results[name] for name in names or self._outputs]

    def _receive(self) -> bytes:
        length = self._process.stdout.readline()
        assert length, f"anyshape-runner ended with status {self._process.wait()}"
        return self._process.stdout.read(int(length))

    def _ask(self, *messages: bytes):
        for message in messages:
            self._process.stdin.write(b"%d\n%b" % (len(message), message))
        self._process.stdin.flush()
        reply = json.loads(self._receive())
        if isinstance(reply, dict):
            raise anyshape.Error(typing.get_args(Code)[reply["code"] - 1], reply["message"])
        return reply
