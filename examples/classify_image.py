"""Prints the likeliest classes of pictures, by an ImageNet classifier such as a ResNet.

But for its import, this is a script for onnxruntime. The model takes [batch, 3, height, width] and
gives logits. In a checkout, `python bench/models.py resnet18` exports such a file.

Needs: pip install numpy pillow
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import anyshape as ort

# Of ImageNet's red, green and blue.
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
SHORTER_SIDE = 224


def pixels_of(path: Path, shape: list[int | str | None]) -> NDArray[np.float32]:
    """Crops the picture only if the model's shape demands it."""
    picture = Image.open(path).convert("RGB")
    _, _, height, width = shape
    if isinstance(height, int) and isinstance(width, int):
        picture = ImageOps.fit(picture, (width, height))
    else:
        picture = ImageOps.cover(picture, (SHORTER_SIDE, SHORTER_SIDE))
    scaled = (np.asarray(picture, np.float32) / 255 - MEAN) / DEVIATION
    return np.asarray(scaled.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="an ONNX file or a module")
    parser.add_argument("pictures", nargs="+", type=Path)
    parser.add_argument("--labels", type=Path, help="a file with a line for each class")
    parser.add_argument("--top", type=int, default=3, help="default: %(default)s")
    arguments = parser.parse_args()
    labels = arguments.labels.read_text().splitlines() if arguments.labels else None

    session = ort.InferenceSession(arguments.model, providers=["CPUExecutionProvider"])
    (port,) = session.get_inputs()
    for path in arguments.pictures:
        logits = session.run(None, {port.name: pixels_of(path, port.shape)})[0][0]
        odds = np.exp(logits - logits.max())
        for index in np.argsort(-odds)[: arguments.top]:
            print(f"{path}\t{odds[index] / odds.sum():.4f}\t{labels[index] if labels else index}")


if __name__ == "__main__":
    main()
