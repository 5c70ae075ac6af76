"""The commands explain copies, and work on plans with loops and sizes from data."""

import json

import numpy as np
import onnx
import pytest

import anyshape

SCATTER = """
scatter (float[n] x, int64[2] where, float[2] updates) => (float[n] y) {
    old = Exp(x)
    [update] new = ScatterElements(old, where, updates)
    [sum] y = Add(old, new)
}
"""

# It halves x for as long as the sum is above 1, and stacks what each iteration leaves.
LOOP = """
halve (float[n] x) => (float[n] last, float[iterations, n] all) {
    always = Constant<value = bool {1}>()
    last, all = Loop("", always, x) <
        body = iteration (int64 i, bool unused, float[n] before) => (bool more, after, row) {
            half = Constant<value = float {0.5}>()
            one = Constant<value = float {1}>()
            after = Mul(before, half)
            row = Identity(after)
            total = ReduceSum<keepdims = 0>(after)
            more = Greater(total, one)
        }
    >
}
"""


def save(text, folder):
    path = folder / "model.onnx"
    onnx.save(onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]>' + text), path)
    return path


def test_inspect_names_the_conflict_that_forced_a_copy(command, tmp_path):
    path = save(SCATTER, tmp_path)
    reason = "node 'sum' (Add) reads the old contents"
    assert f"is a copy for node 'update' (ScatterElements): {reason}\n" in (
        command("inspect", path).stdout
    )
    plan = json.loads(command("inspect", path, "--json").stdout)["plan"]
    assert [step["copy_reason"] for step in plan if step["is_copy"]] == [reason]


def test_the_commands_take_a_plan_with_steps(command, tmp_path):
    path = save(LOOP, tmp_path)
    text = command("inspect", path, "--dim", "n=8").stdout
    assert "\nloop " in text and "  grow " in text
    assert "  transfer " in command("inspect", path, "--target", "spirv").stdout
    assert "agree with the evaluator" in command("verify", path, "--dim", "n=8").stdout
    assert " all " in command("bench", path, "--profile", "--dim", "n=8").stdout


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_loop_stacks_as_many_rows_as_its_data_decides(device, tmp_path):
    session = anyshape.InferenceSession(str(save(LOOP, tmp_path)), device=device)
    for length, iterations in ((1024, 12), (2, 3), (256, 10)):
        last, rows = session.run(None, {"x": np.full(length, 4, np.float32)})
        expected = np.outer(4 / 2.0 ** np.arange(1, iterations + 1), np.ones(length))
        np.testing.assert_array_equal(rows, expected)
        np.testing.assert_array_equal(last, expected[-1])


def test_the_memory_limit_ends_a_loop_that_grows_for_ever(tmp_path):
    session = anyshape.InferenceSession(str(save(LOOP, tmp_path)), memory_limit=1 << 20)
    with pytest.raises(anyshape.Error, match="the memory limit is 1048576"):
        session.run(None, {"x": np.full(1000, np.inf, np.float32)})
    assert session.run(None, {"x": np.ones(4, np.float32)})[1].shape == (2, 4)
