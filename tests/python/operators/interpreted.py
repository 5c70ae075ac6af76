"""Runs the operator tests in the checking interpreter, with the worst accuracy that Vulkan allows.

The arguments are pytest's. Each session that a test gets from onnx_models.Model is an
InterpretedSession.
"""

import json
import os
import subprocess
import sys
import typing
import weakref
from pathlib import Path

import numpy as np
import onnx_models
import pytest
from onnx import helper, numpy_helper

import anyshape
from anyshape._error import Code

# Vulkan lets a device flush them. test_worst_accuracy.py has this test for normal numbers.
NEEDS_DENORMALS = "test_exp_and_log_keep_the_digits_of_a_double"


class InterpretedSession:
    """The kernels of the `spirv` target. tools/interpreter/program has the messages."""

    def __init__(self, model: bytes, *, corrected: bool = True):
        program = Path(os.environ["ANYSHAPE_BUILD_DIR"]) / "bin/anyshape-interpret"
        self._process = subprocess.Popen(
            [program] if corrected else [program, "--uncorrected"],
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
        return self._process.stdout.read(int(self._process.stdout.readline()))

    def _ask(self, *messages: bytes):
        for message in messages:
            self._process.stdin.write(b"%d\n%b" % (len(message), message))
        self._process.stdin.flush()
        reply = json.loads(self._receive())
        if isinstance(reply, dict):
            raise anyshape.Error(typing.get_args(Code)[reply["code"] - 1], reply["message"])
        return reply


class StandIn(InterpretedSession):
    """Skips a test that needs what only the Python package has."""

    def __init__(self, model: onnx_models.Model, device="vulkan", threads=None, **options):
        if options or device != "vulkan":
            pytest.skip("the interpreter stands only for Vulkan, with default options")
        try:
            super().__init__(model.bytes)
        except anyshape.Error as error:
            if "with --const" in str(error):
                pytest.skip("the interpreter does not compile again for each value of an input")
            raise

    def run(self, names, feed):
        if not all(isinstance(x, np.ndarray | np.generic) for x in feed.values()):
            pytest.skip("the interpreter takes only arrays")
        return super().run(names, feed)

    def __getattr__(self, name):
        pytest.skip(f"the interpreter has no {name}")


if __name__ == "__main__":
    onnx_models.Model.session = lambda model, **options: StandIn(model, **options)
    sys.exit(pytest.main(["-k", f"not {NEEDS_DENORMALS}", *sys.argv[1:]]))
