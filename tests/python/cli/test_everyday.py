"""The cache command, sizes, verify's oracles and tolerances, and inspect's summary."""

import json
import os
import sys

import numpy as np
import pytest
import small_models as small
from onnx import TensorProto, helper

import anyshape


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("ANYSHAPE_PYTHON", sys.executable)


def test_the_cache_is_shown_trimmed_and_cleared(command, cache, tmp_path):
    for factor in (1, 2):
        anyshape.InferenceSession(small.save(small.perceptron(small.FIRST * factor), tmp_path))
    (cache / "notes.txt").write_text("not the cache's")
    old, new = cache.glob("*.anyshape")
    os.utime(old, (0, 0))
    shown = json.loads(command("cache", "--json").stdout)
    assert shown["models"] == 2 and shown["model_bytes"] == old.stat().st_size + new.stat().st_size
    assert command("cache").stdout.startswith(f"{cache}: ")

    assert "freed" in command("cache", "--trim", shown["bytes"] - 1).stdout
    assert list(cache.glob("*.anyshape")) == [new]
    assert json.loads(command("cache", "--trim", "1GB", "--json").stdout)["freed_bytes"] == 0
    command("cache", "--trim", "lots", status=2)
    command("cache", "--clear")
    assert [path.name for path in cache.iterdir()] == ["notes.txt"]


def test_a_stripped_module_for_the_default_targets_has_its_weights_once(command, tmp_path):
    weights = np.random.default_rng(0).standard_normal((1024, 1024), dtype=np.float32)
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    ports = [small.tensor("x", ["n", 1024])], [small.tensor("y", ["n", 1024])]
    model = small.save(small.model_of(nodes, *ports, w=weights), tmp_path)
    module = tmp_path / "m.anyshape"
    text = command("compile", model, "-o", module, "--strip").stdout
    assert f"({module.stat().st_size / 1e6:.1f} MB)" in text
    assert module.stat().st_size < 1.1 * model.stat().st_size
    session = anyshape.InferenceSession(module, allow_compile=False)
    np.testing.assert_array_equal(session.run(None, {"x": np.eye(1024, dtype="f")})[0], weights)


def test_verify_asks_onnxruntime(command, tmp_path, monkeypatch):
    model = small.save(small.classifier(), tmp_path)
    assert "agree with onnxruntime" in command("verify", model, "--against", "onnxruntime").stdout
    command("compile", model, "-o", tmp_path / "m.anyshape", "--target", "spirv")
    words = ["verify", tmp_path / "m.anyshape", "--against", "onnxruntime"]
    assert "only an ONNX file" in command(*words, status=1).stderr
    monkeypatch.setenv("ANYSHAPE_PYTHON", str(tmp_path / "none"))
    assert "cannot start" in command("verify", model, "--against", "onnxruntime", status=1).stderr


def test_verify_names_the_node_at_which_onnxruntime_differs(command, tmp_path):
    model = small.save(
        small.perceptron(small.FIRST * 1e6), tmp_path, save_as_external_data=True, size_threshold=0
    )
    words = ["verify", model, "--against", "onnxruntime"]
    command(*words)
    # The first weights overflow float16.
    error = command(*words, "--precision", "fp16", status=1).stderr
    assert "the first to differ is 'product' of node '/first' (MatMul)" in error
    assert "'y' has NaN in both" in command("verify", model, "--precision", "fp16").stdout


def store(folder, x, y):
    np.save(folder / "input_0.npy", x)
    np.save(folder / "output_0.npy", y)


def test_tolerances_are_flags(command, tmp_path):
    model, x = small.save(small.perceptron(), tmp_path), small.rows(3)
    (y,) = anyshape.InferenceSession(model).run(None, {"x": x})
    store(tmp_path, x, y * np.float32(1.01))
    words = ["verify", model, "--data", tmp_path]
    command(*words, status=1)
    command(*words, "--rtol", "0.02")
    command(*words, "--atol", np.abs(y).max() * 0.02)
    command(*words, "--rtol", "-1", status=2)


def test_a_quantised_model_may_flip_a_rounding_but_no_more(command, tmp_path):
    nodes = [
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["q"]),
        helper.make_node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    ports = [small.tensor("x", ["n"])], [small.tensor("y", ["n"])]
    constants = {"scale": np.array(0.5, "f"), "zero": np.array(0, np.int8)}
    words = ["verify", small.save(small.model_of(nodes, *ports, **constants), tmp_path)]
    words += ["--data", tmp_path]
    x = np.arange(-20, 20, dtype=np.float32)
    store(tmp_path, x, x + np.float32(0.5) * (x == 3))
    assert "but for flipped roundings, which move 'y' by 0.68%" in command(*words).stdout
    command(*words, "--rtol", "1e-3", status=1)
    store(tmp_path, x, x * np.float32(1.1))
    command(*words, status=1)


def test_inspect_opens_with_one_screen(command, tmp_path):
    names = [f"x{i}" for i in range(40)]
    nodes = [helper.make_node("Relu", [name], [f"y{name}"]) for name in names]
    inputs = [small.tensor(name, ["n"]) for name in names]
    model = small.model_of(nodes, inputs, [small.tensor(f"y{name}", ["n"]) for name in names])
    summary, rest = command("inspect", small.save(model, tmp_path)).stdout.split("\n\n", 1)
    assert len(summary.splitlines()) < 24 and "and 37 more" in summary and "kernels: " in summary
    assert "input 'x39': float[n]" in rest


def test_inspect_shows_the_signature_of_what_it_cannot_compile(command, tmp_path):
    nodes = [helper.make_node("Divine", ["x"], ["y"], domain="ours")]
    ports = [small.tensor("x", ["n", 3], TensorProto.INT64)], [small.tensor("y", None)]
    model = small.save(small.model_of(nodes, *ports), tmp_path)
    result = command("inspect", model, status=1)
    assert result.stdout == "input 'x': int64[n, 3]\noutput 'y': float[...]\n"
    assert "ours.Divine" in result.stderr
    assert (
        json.loads(command("inspect", model, "--json", status=1).stdout)["inputs"][0]["name"] == "x"
    )
