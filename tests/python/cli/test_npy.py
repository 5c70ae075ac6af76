"""The `.npy` files that `anyshape run` reads and writes."""

import io
import resource
import signal
import subprocess

import numpy as np
import onnx
import pytest
import small_models as small
from onnx import helper

VALUES = np.arange(24).reshape(2, 3, 4) * 37 - 100


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\1\0" + len(text).to_bytes(2, "little") + text.encode() + data


def of_shape(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': True, 'shape': {shape}}}", bytes(64))


def npz():
    file = io.BytesIO()
    np.savez(file, x=VALUES)
    return file.getvalue()


def test_every_form_of_an_array_gives_the_result_of_a_clean_one(command, tmp_path):
    arrays = [
        VALUES.astype(order + code, order=axes)
        for code in ("f2", "f4", "f8", "i1", "i2", "u4", "i8", "?")
        for order in "<>"
        for axes in "CF"
    ]
    arrays += [np.array(2.5, ">f8"), np.zeros((0, 3), ">f4"), np.zeros((3, 0), "f4", order="F")]
    files = [(npy(array), array) for array in arrays]
    files += [(npy(VALUES, (major, 0)), VALUES) for major in (1, 2, 3)]
    # Other writers order and quote the keys as they like, and pad nothing.
    terse = '{"shape":(2L,),"descr":"<i2","fortran_order":False}'
    files.append((with_header(terse, b"\1\0\2\1"), np.int16([1, 258])))
    files.append((npy(np.uint8([0, 1, 2, 255]).view(bool)), np.array([False, True, True, True])))

    nodes, inputs, outputs, words = [], [], [], []
    for i, (contents, array) in enumerate(files):
        element = helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
        nodes.append(helper.make_node("Cast", [f"x{i}"], [f"y{i}"], to=onnx.TensorProto.DOUBLE))
        inputs.append(small.tensor(f"x{i}", array.shape, element))
        outputs.append(small.tensor(f"y{i}", array.shape, onnx.TensorProto.DOUBLE))
        (tmp_path / f"x{i}.npy").write_bytes(contents)
        words += ["--input", f"x{i}={tmp_path}/x{i}.npy"]
    model = small.save(small.model_of(nodes, inputs, outputs), tmp_path)
    command("run", model, *words, "--output-dir", tmp_path)
    for i, (_, array) in enumerate(files):
        result = np.load(tmp_path / f"y{i}.npy")
        np.testing.assert_array_equal(result, array.astype(np.float64), strict=True)


BAD_FILES = {
    "empty": (b"", "it is empty"),
    "cut in the magic": (npy(VALUES)[:4], "cut short"),
    "cut in the header": (npy(VALUES)[:40], "cut short"),
    "cut in the data": (npy(VALUES)[:-1], "it has 319 bytes, and needs at least 320"),
    "a later version": (b"\x93NUMPY\4\0" + npy(VALUES)[8:], "format version 4"),
    "a huge shape": (of_shape((2**30, 2**30)), "cut short"),
    "an overflowing size": (of_shape((2**32, 2**32)), "no tensor can have the shape"),
    "an overflowing extent": (of_shape((2**64,)), "overflows"),
    "a negative extent": (of_shape((-1, -4)), "no tensor can have the shape [-1, -4]"),
    "too many axes": (of_shape((1,) * 65), "more than 64 axes"),
    "a shape of words": (of_shape("(n,)"), "header is malformed"),
    "a missing key": (with_header("{'descr': '<f4', 'shape': ()}", bytes(4)), "malformed"),
    "objects": (npy(np.array([None])), "pickled Python objects"),
    "records": (npy(np.zeros(2, [("shape", "f4"), ("b", "i4")])), "structured array"),
    "strings": (npy(np.array(["text"])), "element type 'U4' is not supported"),
    "complex numbers": (npy(np.complex64([1j])), "element type 'c8' is not supported"),
    "npz": (npz(), "such as a .npz"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(command, tmp_path, kind):
    contents, message = BAD_FILES[kind]
    model, path = small.save(small.perceptron(), tmp_path), tmp_path / "x.npy"
    path.write_bytes(contents)
    (line,) = command("run", model, "--const", f"x={path}", status=1).stderr.splitlines()
    assert f"cannot read '{path}'" in line and message in line


def test_an_output_that_cannot_be_written_whole_leaves_the_old_file(command, build_dir, tmp_path):
    model, folder = small.save(small.perceptron(), tmp_path), tmp_path / "outputs"
    command("run", model, "--dim", "batch=2", "--output-dir", folder)

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    words = [build_dir / "bin/anyshape", "run", model, "--dim", "batch=999", "--output-dir", folder]
    result = subprocess.run(words, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert result.returncode == 1 and "cannot write" in result.stderr
    assert [file.name for file in folder.iterdir()] == ["y.npy"]
    assert np.load(folder / "y.npy").shape == (2, 5)
