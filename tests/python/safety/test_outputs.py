"""No output replaces a file that its command reads, by any name or link."""

import os

import numpy as np
import pytest
import small_models as small
from onnx import helper, numpy_helper
from test_session import failure

import anyshape

HOST = anyshape.devices()[0].capabilities[0]
INPUTS = ["model.onnx", "weights", "spare", "b.npy"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """y, z = a - b + w, w. The model also names the file `spare`, and never reads it."""
    folder = tmp_path / "work"
    folder.mkdir()
    monkeypatch.chdir(folder)
    model = small.difference((2,), (2,))
    model.graph.node[0].output[0] = "difference"
    model.graph.node.append(helper.make_node("Add", ["difference", "weights"], ["y"]))
    model.graph.node.append(helper.make_node("Identity", ["weights"], ["z"]))
    model.graph.output.append(small.tensor("z", [2]))
    for name in ("weights", "spare"):
        model.graph.initializer.append(numpy_helper.from_array(np.float32([1, 2]), name))
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    small.save(model, folder, save_as_external_data=True, **options)
    for name in "ab":
        np.save(name, np.float32([5, 7]))
    (folder / "out").mkdir()
    return folder


@pytest.fixture
def refuses(command, folder):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    def run(*words):
        before = contents()
        assert "is the same file as the input" in command(*words, status=1).stderr
        assert contents() == before

    return run


def other_name(file, way):
    if way == "symlink":
        os.symlink(file, "other")
    elif way == "hard link":
        os.link(file, "other")
    elif way == "linked folder":
        os.symlink(".", "other")
    return {"itself": file, "detour": f"out/../{file}", "linked folder": f"other/{file}"}.get(
        way, "other"
    )


@pytest.mark.parametrize("way", ["itself", "detour", "symlink", "hard link", "linked folder"])
@pytest.mark.parametrize("file", INPUTS)
def test_neither_a_module_nor_a_page_replaces_an_input(file, way, refuses):
    output, flags = other_name(file, way), ["model.onnx", "--const", "b=b.npy", "--target", "spirv"]
    refuses("compile", *flags, "-o", output, "--strip")
    refuses("inspect", *flags, "--html", output, "--extract", "out")


def test_nor_the_file_that_a_link_among_the_inputs_leads_to(refuses):
    os.symlink("model.onnx", "link.onnx")
    refuses("compile", "link.onnx", "-o", "model.onnx")
    refuses("compile", "link.onnx", "-o", "link.onnx")


@pytest.mark.parametrize("file", [*INPUTS, "a.npy"])
def test_a_run_writes_no_output_if_one_would_replace_an_input(file, refuses):
    os.link(file, "out/z.npy")
    for _ in ("compiled", "cached"):
        refuses("run", "model.onnx", "--const=b=b.npy", "--input=a=a.npy", "--output-dir=out")


@pytest.mark.parametrize(("target", "image"), [("spirv", "spirv.0.spv"), (HOST, f"{HOST}.so")])
def test_extracted_code_replaces_no_input(target, image, refuses):
    os.rename("model.onnx", image)
    refuses("inspect", image, "--target", target, "--extract", "missing/..")


def test_a_page_does_not_replace_its_profile(command, refuses, folder):
    (folder / "profile").write_text(command("bench", "model.onnx", "--profile", "--json").stdout)
    refuses("inspect", "model.onnx", "--profile", "profile", "--html", "profile")


def test_a_module_is_finalised_in_place_but_not_compiled_in_place(command, refuses):
    command("compile", "model.onnx", "-o", "m.anyshape", "--target", "spirv")
    refuses("compile", "m.anyshape", "-o", "m.anyshape", "--strip")
    said = command("finalize", "m.anyshape", "-o", "m.anyshape", "--target", "sm_80").stdout
    assert said.endswith("for spirv, sm_80\n")


@pytest.mark.parametrize("file", ["model.onnx", "weights"])
def test_compile_in_python_replaces_no_input(file, folder):
    before = (folder / file).read_bytes()
    message = failure(anyshape.compile, "model.onnx", folder / file, ["spirv"])
    assert message.startswith("invalid_input") and "is the same file as the input" in message
    assert (folder / file).read_bytes() == before
