"""The command on models whose inputs and outputs have narrow types."""

import ml_dtypes
import numpy as np
import onnx.parser


def save_model(folder):
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["" : 21]>
           g (float16[n] x) => (float16[n] y, bfloat16[n] b, int4[n] q) {
               y = Neg(x)
               b = Cast<to = 16>(x)
               q = Cast<to = 22>(x)
           }"""
    )
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def test_run_reads_prints_and_writes_narrow_values(command, tmp_path):
    x = np.float16([1.5, -3])
    np.save(tmp_path / "x.npy", x)
    words = "run", save_model(tmp_path), "--input", f"x={tmp_path / 'x.npy'}"
    text = command(*words, "--output-dir", tmp_path).stdout
    assert "float16[2] = -1.5, 3" in text and "int4[2] = 1, -3" in text
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), -x, strict=True)
    assert np.load(tmp_path / "b.npy").view(ml_dtypes.bfloat16).tolist() == [1.5, -3]


def test_verify_makes_up_narrow_inputs(command, tmp_path):
    assert "agree with the evaluator" in command("verify", save_model(tmp_path)).stdout
