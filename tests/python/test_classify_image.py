import sys
from pathlib import Path

import pytest
import small_models as small
from onnx import helper
from PIL import Image
from programs import output_of

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/classify_image.py"


@pytest.mark.parametrize("size", [("height", "width"), (8, 12)])
def test_the_example_names_the_strongest_colour(size, tmp_path):
    nodes = [helper.make_node("ReduceMean", ["pixels"], ["logits"], axes=[2, 3], keepdims=0)]
    pixels, logits = small.tensor("pixels", [1, 3, *size]), small.tensor("logits", [1, 3])
    model = small.save(small.model_of(nodes, [pixels], [logits]), tmp_path)
    labels = tmp_path / "labels"
    labels.write_text("red\ngreen\nblue\n")
    pictures = [tmp_path / "blue.png", tmp_path / "red.png"]
    for path, width in zip(pictures, (30, 70), strict=True):
        Image.new("RGB", (width, 50), path.stem).save(path)

    printed = output_of(sys.executable, EXAMPLE, model, *pictures, "--labels", labels, "--top", 1)
    assert [line.split("\t")[2] for line in printed.splitlines()] == ["blue", "red"]
