"""The node tests of the onnx package, which it makes in memory, and what each has to give."""

import functools
import re
import warnings
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests


@dataclass
class Dispute:
    """Tests whose stored outputs the specification contradicts or leaves open."""

    pattern: str
    operator: str
    specification: str  # The words of that operator's text that settle it.
    reason: str
    # Within which the outputs must still agree. Without it only types and shapes are compared.
    atol: float | None = None


DISPUTES = [
    Dispute(
        r"test_cast(like)?_FLOAT(16)?_to_U?INT[24](_expanded)?",
        "Cast",
        "Casting from floating point to: … fixed point: undefined if OOR.",
        "They store 0 for inputs that are out of range.",
    ),
    Dispute(
        r"test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        "AveragePool",
        "The output of each pooling window is divided by the number of elements (exclude pad when "
        "attribute count_include_pad is zero).",
        "It has no pads, but also counts the taps that ceil_mode takes beyond the tensor, which "
        "are neither elements nor pads. ONNX Runtime does not count them either.",
    ),
    Dispute(
        r"test_logsoftmax_small_log_probability_float(32|64)_axis_.*_expanded(_ver18)?",
        "ReduceSum",
        "Computes the sum of the input tensor's elements along the provided axes.",
        "That sum has the type of the input, in which 1 + 3e-8 (for double 1 + 8e-18) is 1, so its "
        "Log is 0. They store the output of the LogSoftmax that these nodes are expanded from.",
        atol=1e-7,
    ),
    Dispute(
        r"test_dft_inverse(_opset19)?",
        "DFT",
        r"x[m, n] = \frac{1}{N} \sum_{k=0}^{N-1} e^{2 \pi j \frac{k n}{N} } y[m, k]",
        "They store rounding errors of 2e-7 where that sum is exactly 0.",
        atol=1e-6,
    ),
]
# Their stored outputs are NumPy's random numbers. test_random.py checks the distributions.
RANDOM = r"test_(bernoulli.*|training_dropout(_default)?(_mask)?)"


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list[tuple[list, list]]  # The inputs and the outputs of each run.
    rtol: float
    atol: float | None  # Without it only types and shapes are compared.
    exemption: str = ""  # "disputed" or "random", if it does not count as a pass.

    def tolerances(self, dtype: np.dtype) -> dict:
        """Those of the onnx package's own runner."""
        rtol = max(self.rtol, 2**-6) if dtype.name == "bfloat16" else self.rtol
        return {"rtol": rtol, "atol": self.atol}


def as_arrays(value):
    if isinstance(value, list | tuple):
        return [as_arrays(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def as_case(test) -> Case:
    data_sets = [(as_arrays(inputs), as_arrays(outputs)) for inputs, outputs in test.data_sets]
    case = Case(test.name, test.model, data_sets, test.rtol, test.atol)
    for dispute in DISPUTES:
        if re.fullmatch(dispute.pattern, test.name):
            return replace(case, atol=dispute.atol, exemption="disputed")
    return replace(case, atol=None, exemption="random") if re.fullmatch(RANDOM, test.name) else case


@functools.cache
def node_tests() -> dict[str, Case]:
    # Some overflow or divide by zero on purpose, as they work out their outputs.
    with warnings.catch_warnings(action="ignore"):
        tests = load_model_tests(kind="node")
    return {test.name: as_case(test) for test in sorted(tests, key=lambda test: test.name)}
