"""Runs the operator tests in the checking interpreter, with the worst accuracy that Vulkan allows.

The arguments are pytest's. Each session that a test gets from onnx_models.Model is an
InterpretedSession.
"""

import sys

import numpy as np
import onnx_models
import pytest
from checked_session import CheckedSession

import anyshape

# Vulkan lets a device flush them. test_worst_accuracy.py has this test for normal numbers.
NEEDS_DENORMALS = "test_exp_and_log_keep_the_digits_of_a_double"


class InterpretedSession(CheckedSession):
    """The kernels of the `spirv` target."""

    def __init__(self, model: bytes, *, corrected: bool = True):
        super().__init__(model, "worst-accuracy" if corrected else "uncorrected")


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
