"""Real models move no byte needlessly, and their arenas waste little."""

import json
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from bench.catalogue import MODELS, SUITES

pytestmark = pytest.mark.models

MOST_COPIES = {"minilm": 0, "bert": 0, "vit": 0, "resnet18": 1, "resnet50": 1}


@pytest.fixture(autouse=True)
def no_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_CACHE_DIR", str(tmp_path / "cache"))


def graph_of(path):
    return onnx.load(path, load_external_data=False).graph


def inspect(model, source, target, dims):
    path, feed = model.require(source), model.inputs(dims)
    words = [sys.executable, "-m", "anyshape", "inspect", path, "--json", "--target", target]
    for port in graph_of(path).input:
        for axis, dimension in enumerate(port.type.tensor_type.shape.dim):
            if not dimension.HasField("dim_value"):
                words += ["--dim", f"{port.name}:{axis}={feed[port.name].shape[axis]}"]
    return json.loads(subprocess.check_output(words))


def rows_with_sources():
    """Each benchmark row from its first file, and the first row of each model from the others."""
    seen = set()
    for row in SUITES["all"]:
        sources = MODELS[row.model].sources
        for source in sources[:1] if row.model in seen else sources:
            yield pytest.param(row, source, id=f"{row.label} {source}")
        seen.add(row.model)


@pytest.mark.parametrize("target", ["cpu", "spirv"])
@pytest.mark.parametrize(("row", "source"), list(rows_with_sources()))
def test_copies_are_few_and_the_arena_is_tight(row, source, target):
    model = MODELS[row.model]
    dims = row.dims[: len(model.check_dims[0])]
    facts = inspect(model, source, target, dims)
    copies = [step for step in facts["plan"] if step["is_copy"]]
    assert all(copy["nodes"] and copy["copy_reason"] for copy in copies)
    if row.model in MOST_COPIES:
        assert facts["copies"] <= MOST_COPIES[row.model], copies
    if row.model != "piper":  # Its sizes come from data, so only a run knows them.
        assert facts["peak_live_bytes"] <= facts["arena_bytes"] <= 1.1 * facts["peak_live_bytes"]


@pytest.mark.parametrize("target", ["cpu", "spirv"])
@pytest.mark.parametrize("source", MODELS["minilm"].sources)
def test_minilm_stores_only_what_its_layers_hand_on(source, target):
    model, tokens = MODELS["minilm"], 128
    matrices = [tuple(w.dims) for w in graph_of(model.require(source)).initializer]
    matrices = [shape for shape in matrices if len(shape) == 2]
    width = max(matrices)[1]  # The vocabulary is the longest table.
    inner = max(columns for rows, columns in matrices if rows == width)
    layers = matrices.count((width, inner))
    # Q, K and V, attention's result, two sums, two norms, and the wide layer.
    written = layers * (8 * width + inner) + 3 * width
    # The wide layer is alive together with its input, which the sum after it needs, and that sum.
    alive = inner + 2 * width
    if target == "spirv":
        # A GPU stores Q again where the model scales it.
        written += layers * width

    facts = inspect(model, source, target, (1, tokens))
    assert facts["dispatches"] <= 60
    assert facts["bytes_written"] <= 4 * tokens * written
    assert facts["arena_bytes"] <= 1.1 * 4 * tokens * alive
