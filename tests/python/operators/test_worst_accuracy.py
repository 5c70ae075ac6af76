"""What a device with the worst accuracy that Vulkan allows must still get right."""

import subprocess
import sys
from pathlib import Path

import conformance
import numpy as np
import onnx
import pytest
from interpreted import InterpretedSession
from onnx_models import Input, Model, floats

import anyshape.backend

N = np.arange(1, 501, dtype=np.float32)
ROW = Input("n")
DOUBLES = Input("n", np.float64)
TO_INT = f"Cast<to = {onnx.TensorProto.INT32}>"

# For each case: the model, its inputs, and the right answer.
CASES = {
    "floor": (Model("q = Div(a, b) y = Floor(q)", a=ROW, b=ROW), {"a": N, "b": N}, N / N),
    "ceil": (Model("q = Div(a, b) y = Ceil(q)", a=ROW, b=ROW), {"a": 7 * N, "b": N}, 7 * N / N),
    "round": (
        Model("q = Div(a, b) y = Round(q)", a=ROW, b=ROW),
        {"a": N * (N + 0.5), "b": N},
        np.round(N + 0.5),
    ),
    "cast": (Model(f"q = Div(a, b) y = {TO_INT}(q)", a=ROW, b=floats(41)), {"a": 41 * N}, N),
    "comparison": (
        Model("q = Div(a, b) y = Equal(q, b)", a=ROW, b=ROW),
        {"a": N * N, "b": N},
        N == N,
    ),
    "output": (Model("y = Div(a, b)", a=ROW, b=ROW), {"a": N, "b": N[::-1]}, N / N[::-1]),
    "through a sum in another kernel": (
        Model(
            f"q = Div(a, b) s = MatMul(q, ones) y = {TO_INT}(s)",
            a=Input("n 4"),
            b=Input("n 1"),
            ones=np.ones((4, 3), np.float32),
        ),
        {"a": np.outer(N, floats(1, 2, 3, 4)), "b": N[:, None]},
        np.full((len(N), 3), 10),
    ),
    "mean": (
        Model("m = ReduceMean<keepdims = 0>(a, axis) y = Floor(m)", a=Input("n k"), axis=[1]),
        {"a": N[:, None].repeat(41, 1)},
        N,
    ),
    "reciprocal": (Model("y = Reciprocal(a)", a=ROW), {"a": N}, 1 / N),
    "root": (Model("r = Sqrt(a) y = Floor(r)", a=ROW), {"a": N * N}, N),
    "remainder": (Model("y = Mod<fmod = 1>(a, b)", a=ROW, b=ROW), {"a": 9 * N, "b": N}, 0 * N),
    "saturated tanh": (Model("y = Tanh(a)", a=ROW), {"a": 10 + N}, N / N),
    "saturated sigmoid": (
        Model("y = Sigmoid(a)", a=ROW),
        {"a": floats(0, 30, np.inf)},
        [0.5, 1, 1],
    ),
    "quantisation of ties": (
        Model("y = QuantizeLinear(a, scale)", a=ROW, scale=np.float32(3)),
        {"a": 3 * (N % 250 + 0.5)},
        np.round(N % 250 + 0.5),
    ),
    "huge, tiny and special operands": (
        Model("y = Div(a, b)", a=ROW, b=ROW),
        {
            "a": floats(3e38, 1e-42, 1, -1, 0, np.inf, 1, np.nan, 3e38),
            "b": floats(3e38, 1e-42, 0, 0, 0, -2, np.inf, 1, 0.25),
        },
        [1, 1, np.inf, -np.inf, np.nan, -np.inf, 0, np.nan, np.inf],
    ),
    "doubles": (
        Model("q = Div(a, b) y = Sqrt(q)", a=DOUBLES, b=DOUBLES),
        {"a": np.float64(N), "b": np.float64(N[::-1])},
        np.sqrt(np.float64(N) / np.float64(N[::-1])),
    ),
}


def test_whole_powers_are_exact():
    model = Model("y = Pow(a, b)", a=ROW, b=ROW)
    [powers] = InterpretedSession(model.bytes).run(None, {"a": N % 12, "b": N % 7})
    np.testing.assert_array_equal(powers, (N % 12) ** (N % 7))


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_exact_only_with_the_correction(case):
    model, feed, wanted = CASES[case]
    [corrected] = InterpretedSession(model.bytes).run(None, feed)
    np.testing.assert_array_equal(corrected, wanted)
    [uncorrected] = InterpretedSession(model.bytes, corrected=False).run(None, feed)
    assert not np.array_equal(uncorrected, wanted, equal_nan=True)


@pytest.mark.parametrize("case", CASES)
def test_the_answer_is_exact_on_vulkan(case):
    model, feed, wanted = CASES[case]
    np.testing.assert_array_equal(model.session(device="vulkan").run(None, feed)[0], wanted)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vulkan_divides_and_takes_roots_as_ieee_754_does(dtype):
    a, b = np.frombuffer(np.random.default_rng(0).bytes(1 << 20), dtype).reshape(2, -1)
    model = Model("q = Div(a, b) r = Sqrt(a)", "q r", a=Input("n", dtype), b=Input("n", dtype))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            model.session(device="vulkan").run(None, {"a": a, "b": b}), [a / b, np.sqrt(a)]
        )


@pytest.mark.parametrize(
    ("operator", "exact", "x"),
    [
        ("Exp", np.exp, np.linspace(-700, 700, 999)),
        ("Log", np.log, np.geomspace(1e-300, 1e300, 999)),
    ],
)
def test_exp_and_log_of_doubles_keep_their_digits(operator, exact, x):
    [y] = InterpretedSession(Model(f"y = {operator}(x)", x=DOUBLES).bytes).run(None, {"x": x})
    np.testing.assert_allclose(y, exact(x), rtol=1e-15)


def test_the_families_of_operators_that_compute_on_floats_pass():
    folder = Path(__file__).parent
    families = "attention elementwise images microsoft narrow quantized recurrent reductions signal"
    files = [folder / f"test_{family}.py" for family in families.split()]
    subprocess.run([sys.executable, folder / "interpreted.py", "-q", *files], check=True)


class NodeTestSession(InterpretedSession):
    def __init__(self, model, **options):
        graph = onnx.load_from_string(model).graph
        for port in (*graph.input, *graph.output):
            if port.type.tensor_type.elem_type in (0, onnx.TensorProto.STRING):
                raise anyshape.Error("unsupported", "the runner takes only tensors of numbers")
        super().__init__(model)

    def _specialised(self):
        return []


def test_the_node_tests_of_onnx_pass(monkeypatch):
    monkeypatch.setattr(anyshape.backend, "InferenceSession", NodeTestSession)
    outcomes = {name: conformance.run_test(name, "interpreter") for name in conformance.all_tests()}
    print(conformance.summarize("interpreter", outcomes))
    faults = [f"{name}: {each.reason}" for name, each in outcomes.items() if each.kind == "failed"]
    assert not faults, "\n".join(faults)
    assert sum(each.kind == "passed" for each in outcomes.values()) >= 2000
