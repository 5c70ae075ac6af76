"""A bad file gets one error that names the cause, and an odd but ordinary one works."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import struct
import tarfile
import zipfile

import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import TensorProto, helper, numpy_helper
from small_models import model_of, tensor

import anyshape

node = helper.make_node
LFS_POINTER = (
    b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"7" * 64 + b"\nsize 90405214\n"
)
PAGE = b"\n<!doctype html>\n<html><title>Not found</title></html>\n"


def refusal(model):
    with pytest.raises(anyshape.Error) as caught:
        anyshape.InferenceSession(model)
    return f"{caught.value.code}: {caught.value}"


def assert_works(model, **options):
    x = small.rows(3)
    (y,) = anyshape.InferenceSession(model, **options).run(None, {"x": x})
    small.assert_is_perceptron_of(x, y)


def safetensors(header_length):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})
    return struct.pack("<Q", header_length) + header.ljust(header_length).encode() + bytes(4)


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def write_zip(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.pkl", b"")


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


def changed(change):
    model = small.perceptron()
    change(model)
    return model.SerializeToString()


def with_input(position, name):
    return changed(lambda model: model.graph.node[position].input.__setitem__(0, name))


def from_the_future(model):
    model.opset_import[0].version = 99
    model.graph.node[1].op_type = "NextYearsRelu"


WHOLE = small.perceptron().SerializeToString()
BAD_FILES = {
    "empty": (b"", "invalid_model: the model is empty"),
    "truncated": (WHOLE[:1000], "invalid_model: the model is truncated"),
    "unfinished": (bytes(4096), "invalid_model: .* zeros; did its download finish"),
    "pointer": (LFS_POINTER, "invalid_model: .* Git LFS pointer; .* `git lfs pull`"),
    "page": (PAGE, "invalid_model: .* HTML"),
    "json": (b'{"error": "Repository not found"}', "invalid_model: .* JSON"),
    "text": (b"Entry not found", "invalid_model: .* text"),
    "safetensors": (safetensors(64), "invalid_model: .* safetensors"),
    "safetensors that starts as a model": (safetensors(0x108), "invalid_model: .* safetensors"),
    "gguf": (b"GGUF\3\0\0\0" + bytes(16), "invalid_model: .* GGUF"),
    "tflite": (b"\x1c\0\0\0TFL3" + bytes(24), "invalid_model: .* TensorFlow Lite"),
    "ort": (b"\x14\0\0\0ORTM" + bytes(24), "invalid_model: .* ONNX Runtime's own format"),
    "pickle": (pickle.dumps({}), "invalid_model: .* pickle"),
    "npy": (written(lambda file: np.save(file, small.TABLE)), "invalid_model: .* NumPy"),
    "zip": (written(write_zip), "invalid_model: .* ZIP"),
    "tar": (written(write_tar), "invalid_model: .* tar"),
    "gzip": (gzip.compress(WHOLE), "invalid_model: .* gzip"),
    "bzip2": (bz2.compress(WHOLE), "invalid_model: .* bzip2"),
    "xz": (lzma.compress(WHOLE), "invalid_model: .* xz"),
    "tensor": (
        numpy_helper.from_array(small.TABLE).SerializeToString(),
        "invalid_model: this is not an ONNX model",
    ),
    "cycle": (with_input(0, "y"), "invalid_model: the graph has a cycle through node '/first'"),
    "dangling": (with_input(1, "z"), r"invalid_model: node '/relu' \(Relu\) names 'z', which no"),
    "opset": (changed(from_the_future), "unsupported: the model uses opset 99"),
    "data": (
        changed(lambda model: model.graph.initializer[1].dims.append(2)),
        "invalid_model: .*tensor 'second' has 800 bytes of data, but its shape needs 1600",
    ),
    "no data for a huge shape": (
        changed(lambda model: model.graph.initializer[1].dims.append(1 << 40)),
        "invalid_model: .*tensor 'second' has 800 bytes of data",
    ),
}


@pytest.mark.parametrize("name", BAD_FILES)
@capped()
def test_a_bad_file_is_named_alike_by_every_way_in(name, tmp_path, command):
    contents, cause = BAD_FILES[name]
    path = tmp_path / "model.onnx"
    path.write_bytes(contents)
    message = refusal(path)
    assert re.match(cause, message), message
    assert refusal(contents) == message
    said = command("compile", path, "-o", tmp_path / "out", status=1).stderr
    assert said == f"error: {message.split(': ', 1)[1]}\n"
    assert not (tmp_path / "out").exists()


def test_a_path_that_is_no_file_is_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "missing.onnx")
    assert "not a regular file" in refusal(tmp_path)


def out_of_order(model):
    nodes = [helper.make_node("Identity", ["x"], ["unused"]), *reversed(model.graph.node)]
    model.graph.CopyFrom(
        helper.make_graph(
            nodes, "g", model.graph.input, model.graph.output, model.graph.initializer
        )
    )


def with_initializers_as_inputs(model):
    model.graph.input.extend([tensor("first", [24, 40]), tensor("second", ["rows", 5])])


def with_stale_shapes(model):
    model.graph.value_info.extend([tensor("hidden", [1, 7, 7], TensorProto.INT8), tensor("z", [])])
    model.graph.output[0].CopyFrom(tensor("y", [1, 1, 1000]))


def with_question_marks(model):
    model.graph.input[0].CopyFrom(tensor("x", ["?", "?"]))


def with_one_name_for_all(model):
    model.graph.input[0].CopyFrom(tensor("x", ["dynamic", "dynamic"]))


def with_an_unused_domain(model):
    model.opset_import.append(helper.make_opsetid("org.example.unknown", 1000))


def with_an_archive_in_its_description(model):
    model.doc_string = "ustar" * 100


@pytest.mark.parametrize(
    "change",
    [
        out_of_order,
        with_initializers_as_inputs,
        with_stale_shapes,
        with_question_marks,
        with_one_name_for_all,
        with_an_unused_domain,
        with_an_archive_in_its_description,
    ],
)
def test_an_odd_file_works(change):
    assert_works(changed(change))


def test_names_and_paths_may_be_in_any_script(tmp_path):
    x, y, batch = "вход {0} %s", "出力/🙂\n", 'دفعة "1"'
    nodes = [node("Gather", ["βάρη", x], [y], name="ノード {}")]
    ids = tensor(x, [batch], TensorProto.INT64)
    model = model_of(nodes, [ids], [tensor(y, [batch, 4])], βάρη=small.TABLE)
    folder = tmp_path / "мои модели (2)"
    folder.mkdir()
    path = small.save(model, folder, save_as_external_data=True, size_threshold=0, location="重 み")
    anyshape.compile(path, folder / "a module.anyshape", targets=["x86-64-v2", "aarch64"])
    for source in (path, path, folder / "a module.anyshape"):
        session = anyshape.InferenceSession(source)
        assert [(port.name, port.shape) for port in session.get_inputs()] == [(x, [batch])]
        np.testing.assert_array_equal(session.run([y], {x: [3, 1]})[0], small.TABLE[[3, 1]])
        with pytest.raises(anyshape.Error, match=re.escape("node 'ノード {}'")):
            session.run(None, {x: [10]})


def save_with_data(folder, location="weights"):
    """The perceptron, naming `location` for its data, which is written to `weights`."""
    folder.mkdir(parents=True, exist_ok=True)
    model = small.perceptron()
    path = small.save(
        model, folder, save_as_external_data=True, size_threshold=0, location="weights"
    )
    for weight in model.graph.initializer:
        next(entry for entry in weight.external_data if entry.key == "location").value = location
    path.write_bytes(model.SerializeToString())
    return path


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "the external data 'weights' is missing: it should be at '/.*/weights'"),
        (b"", "tensor 'first' needs 3840 bytes at offset 0 of 'weights', which has only 0"),
        (bytes(4000), "tensor 'second' needs 800 bytes at offset 3840 .* is it truncated"),
        (LFS_POINTER, "the external data 'weights' is a Git LFS pointer"),
        (PAGE, "the external data 'weights' is an HTML or XML page"),
    ],
    ids=["missing", "empty", "short", "pointer", "page"],
)
def test_bad_external_data_is_named_even_once_the_model_is_cached(tmp_path, contents, cause):
    path = save_with_data(tmp_path)
    assert_works(path)
    (tmp_path / "weights").unlink()
    if contents is not None:
        (tmp_path / "weights").write_bytes(contents)
    assert re.match(f"invalid_model: .*{cause}", refusal(path))


def test_a_pointer_is_not_taken_for_a_small_tensor(tmp_path):
    model = model_of([node("Neg", ["w"], ["y"])], [], [tensor("y", [4])], w=small.TABLE[0])
    path = small.save(model, tmp_path, save_as_external_data=True, size_threshold=0, location="w")
    (tmp_path / "w").write_bytes(LFS_POINTER)
    assert "Git LFS pointer" in refusal(path)


def test_bytes_have_no_folder_for_external_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "open the model by its path" in refusal(save_with_data(tmp_path).read_bytes())
    assert_works("model.onnx")


@pytest.mark.parametrize("way", ["parent", "absolute", "link", "linked folder"])
def test_external_data_cannot_leave_the_models_folder(tmp_path, way):
    # The name of one folder begins with the other's.
    outside = save_with_data(tmp_path / "model outside").parent
    location = {
        "parent": "../model outside/weights",
        "absolute": str(outside / "weights"),
        "link": "link",
        "linked folder": "folder/weights",
    }[way]
    path = save_with_data(tmp_path / "model", location)
    (path.parent / "link").symlink_to(outside / "weights")
    (path.parent / "folder").symlink_to(outside)
    assert re.match(
        "invalid_model: .*(not a file inside|outside) the model's folder", refusal(path)
    )


def test_the_links_of_a_hugging_face_cache_are_followed(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/0123abc/onnx"
    save_with_data(blobs, "model.onnx_data").rename(blobs / "5f0e")
    (blobs / "weights").rename(blobs / "9c41")
    snapshot.mkdir(parents=True)
    (snapshot / "model.onnx").symlink_to("../../../blobs/5f0e")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/9c41")
    assert_works(snapshot / "model.onnx")
    assert_works(snapshot / "model.onnx", allow_compile=False)


def test_a_link_to_a_model_or_its_folder_finds_the_data(tmp_path):
    path = save_with_data(tmp_path / "version 3")
    (tmp_path / "current.onnx").symlink_to(path)
    (tmp_path / "current").symlink_to(path.parent)
    assert_works(tmp_path / "current.onnx")
    assert_works(tmp_path / "current/model.onnx")


@capped(megabytes=512)
def test_weights_may_be_larger_than_4_gigabytes(tmp_path, monkeypatch):
    # The file and its copy are sparse, and a cache would hash it and store it in full.
    monkeypatch.setenv("ANYSHAPE_NO_CACHE", "1")
    count, width = 1_300_000, 1024
    row = np.arange(width, dtype=np.float32)
    with (tmp_path / "weights").open("wb") as file:
        file.seek((count - 1) * row.nbytes)
        file.write(row.tobytes() + (2 * row).tobytes())

    def external(name, shape, offset):
        weight = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="weights")
        weight.external_data.add(key="offset", value=str(offset))
        return weight

    nodes = [node("Gather", ["table", "ids"], ["rows"]), node("Add", ["rows", "bias"], ["y"])]
    model = model_of(nodes, [tensor("ids", ["n"], TensorProto.INT64)], [tensor("y", None)])
    model.graph.initializer.append(external("table", [count, width], 0))
    model.graph.initializer.append(external("bias", [width], count * row.nbytes))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (y,) = anyshape.InferenceSession(tmp_path / "model.onnx").run(None, {"ids": [count - 1, 5]})
    np.testing.assert_array_equal(y, [3 * row, 2 * row])
