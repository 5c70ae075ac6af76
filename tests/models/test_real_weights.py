"""Real models, compiled once, agree with ONNX Runtime at every shape.

The files come from `python bench/models.py`.
"""

import shutil
import sys
from pathlib import Path

import pytest

import anyshape

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.catalogue import MODELS, TOLERANCE, relative_error
from bench.engines import OnnxRuntime

FILES = [
    pytest.param(model, source, id=f"{model.name}.{source}")
    for model in MODELS.values()
    for source in model.sources
]


@pytest.fixture
def module_path(tmp_path, monkeypatch):
    """A place for the module and the cache, emptied afterwards: each holds all the weights."""
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))
    yield tmp_path / "model.anyshape"
    shutil.rmtree(tmp_path)


@pytest.mark.models
@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize(("model", "source"), FILES)
def test_one_compilation_agrees_with_onnx_runtime_at_several_shapes(
    model, source, device, module_path, capsys
):
    path = model.require(source)
    anyshape.compile(str(path), str(module_path), targets=["cpu" if device == "cpu" else "spirv"])
    session = anyshape.InferenceSession(str(module_path), device=device, allow_compile=False)
    names = [output.name for output in session.get_outputs()]
    reference = OnnxRuntime(threads=1)
    reference.open(path)

    errors = {}
    # The first and the last shape are the largest, and Vulkan may be running in software.
    for dims in model.check_dims if device == "cpu" else model.check_dims[1:4]:
        feed = model.inputs(dims)
        outputs = zip(names, session.run(None, feed), reference.run(feed), strict=True)
        errors[dims] = {name: relative_error(actual, wanted) for name, actual, wanted in outputs}

    with capsys.disabled():
        worst = (f"{dims} {max(by_name.values()):.1e}" for dims, by_name in errors.items())
        print(f"\n{path.name} on {device}: {', '.join(worst)}", end=" ")
    wrong = {
        (dims, name): error
        for dims, by_name in errors.items()
        for name, error in by_name.items()
        if error > TOLERANCE
    }
    assert not wrong
