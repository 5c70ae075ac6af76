import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import small_models as small

import anyshape


@pytest.fixture
def model(tmp_path):
    return small.save(small.perceptron(), tmp_path)


def save_pb(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save_tensor(onnx.numpy_helper.from_array(array), path)


@pytest.mark.parametrize(
    "words",
    [[], ["sing"], ["compile", "m"], ["run", "m", "--dim", "n"], ["run", "m", "--dim", "n=-1"]],
)
def test_wrong_usage_exits_with_2(command, words):
    assert command(*words, status=2).stderr.startswith("error: ")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give --dim batch=N"),
        (["--dim", "length=3"], "no dimension 'length'; they have batch"),
        (["--input", "x=none.npy"], "cannot read 'none.npy'"),
        (["--device", "tpu"], "device 'tpu' is not available"),
    ],
)
def test_a_failure_exits_with_1_and_one_message(command, model, words, message):
    (line,) = command("run", model, *words, status=1).stderr.splitlines()
    assert line.startswith("error: ") and message in line


def test_run_reads_npy_and_pb_and_writes_npy(command, model, tmp_path):
    x = small.rows(3)
    np.save(tmp_path / "c.npy", x)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(x))
    save_pb(tmp_path / "x.pb", x)
    for name in ("c.npy", "fortran.npy", "x.pb"):
        folder = tmp_path / "outputs" / name
        result = command("run", "--input", f"x={tmp_path / name}", model, "--output-dir", folder)
        assert result.stdout.startswith("output 'y': float[3, 5] = ")
        small.assert_is_perceptron_of(x, np.load(folder / "y.npy"))


def test_run_makes_up_valid_inputs(command, tmp_path):
    path = small.save(small.lookup(), tmp_path)
    command("run", path, "--dim", "length=2", "--output-dir", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "_out_negated.npy"), -small.TABLE[[1, 1]])


def test_compile_applies_its_options(command, tmp_path):
    path, module = small.save(small.difference(), tmp_path), tmp_path / "model.anyshape"
    np.save(tmp_path / "b.npy", np.ones((3, 2), np.float32))
    options = ["--fix-dim", "batch=3", "--const", f"b={tmp_path / 'b.npy'}", "--no-fast-math"]
    command("compile", path, "-o", module, *options)
    assert "float[3, 2]" in command("run", module).stdout
    command("verify", module)


def test_readelf_lists_a_module(command, model, tmp_path):
    module = tmp_path / "model.anyshape"
    command("compile", model, "-o", module, "--target", "x86-64-v2", "--target", "aarch64")
    result = subprocess.run(["readelf", "-SW", module], capture_output=True, text=True, check=True)
    assert not result.stderr
    for section in ("manifest", "graph", "weights", "x86-64-v2.image", "aarch64.plans"):
        assert f".anyshape.{section}" in result.stdout

    command("inspect", module, "--extract", tmp_path / "images")
    for target in ("x86-64-v2", "aarch64"):
        assert (tmp_path / f"images/{target}.so").read_bytes().startswith(b"\x7fELF")

    module.write_bytes(module.read_bytes()[:-100])
    assert "damaged" in command("inspect", module, status=1).stderr


def test_verify_agrees_with_the_evaluator(command, model):
    assert "agree with the evaluator" in command("verify", model).stdout


def test_verify_compares_with_stored_outputs(command, tmp_path):
    path = small.save(small.difference(), tmp_path)
    a = np.float32([[1, 2], [3, 4]])
    for name, array in {"input_0": a, "input_1": 3 * a, "output_0": -2 * a}.items():
        save_pb(tmp_path / f"data/test_data_set_0/{name}.pb", array)
    assert "agree with the stored" in command("verify", path, "--data", tmp_path / "data").stdout

    save_pb(tmp_path / "data/test_data_set_0/output_0.pb", np.float32([[-2, -4], [0, -8]]))
    message = command("verify", path, "--data", tmp_path / "data", status=1).stderr
    assert "output 'y' differs" in message and "at [1, 0], is -6 but should be 0" in message


def test_verify_names_the_first_node_that_differs(command, tmp_path):
    # The evaluator sums in double precision, and so survives what overflows a float.
    nodes = [
        onnx.helper.make_node("Neg", ["x"], ["negated"], name="/before"),
        onnx.helper.make_node("MatMul", ["negated", "w"], ["sum"], name="/overflowing"),
        onnx.helper.make_node("Abs", ["sum"], ["y"], name="/after"),
    ]
    inputs, outputs = [small.tensor("x", ["n", 3])], [small.tensor("y", ["n", 16])]
    weights = np.ones((3, 16), np.float32)
    path = small.save(small.model_of(nodes, inputs, outputs, w=weights), tmp_path)
    np.save(tmp_path / "x.npy", np.float32([[3e38, 3e38, -3e38], [-3e38, 3e38, 3e38]]))
    message = command("verify", path, "--input", f"x={tmp_path / 'x.npy'}", status=1).stderr
    assert "the first to differ is node '/overflowing' (MatMul)" in message


def test_bench_profiles_each_dispatch(command, model):
    text = command("bench", model, "--dim", "batch=64", "--threads", "1", "--profile").stdout
    for expected in ("float[64, 24]", "latency: median", "peaks: ", "GFLOP/s", "'/second'"):
        assert expected in text


def test_inspect_gives_the_plan_and_its_figures(command, model):
    text = command("inspect", model).stdout
    assert "input 'x': float[batch, 24]" in text and "node '/second' (MatMul)" in text
    assert json.loads(command("inspect", model, "--json").stdout)["arena_bytes"] is None

    facts = json.loads(command("inspect", model, "--json", "--dim", "batch=100").stdout)
    assert facts["inputs"] == [{"name": "x", "type": "tensor(float)", "shape": ["batch", 24]}]
    assert 1 <= facts["dispatches"] <= 2 and facts["copies"] == 0
    assert facts["bytes_written"] >= 100 * 5 * 4
    assert facts["arena_bytes"] >= facts["peak_live_bytes"]


def test_the_package_holds_the_command(command):
    words = [sys.executable, "-m", "anyshape", "devices"]
    assert subprocess.check_output(words, text=True).startswith("cpu: ")
    assert anyshape.__version__ in command("--version").stdout
