"""Draws the README's chart from what `race.py --json` wrote, without and with `--fast`."""

import argparse
import json
import math
from html import escape
from pathlib import Path
from statistics import geometric_mean, median

#: Whether it is of the fast race, the engine, the legend's text and the colour.
SERIES = [
    (False, "anyshape", "Anyshape, float32", "#7fb2e5"),
    (False, "openvino", "OpenVINO, float32", "#f0c08a"),
    (True, "anyshape", 'Anyshape, precision="fast"', "#1560a8"),
    (True, "openvino", "OpenVINO's default", "#c76b0a"),
]
LEFT, TOP, WIDTH, BAR, ROW = 190, 70, 540, 6, 31


def speeds(race: Path, engine: str) -> dict[str, float]:
    """For each row, the median of the rounds' speeds over ONNX Runtime's; then their mean."""
    result = {}
    for row in json.loads(race.read_text())["rows"]:
        times = zip(row["milliseconds"]["onnxruntime"], row["milliseconds"][engine], strict=True)
        result[row["row"]] = median(theirs / own for theirs, own in times)
    return result | {"geometric mean": geometric_mean(result.values())}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return (
        f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'
    )


def chart(plain: Path, fast: Path) -> str:
    series = [speeds(fast if is_fast else plain, engine) for is_fast, engine, _, _ in SERIES]
    labels = list(series[0])
    most = math.ceil(max(max(values.values()) for values in series))
    bottom = TOP + ROW * len(labels)
    width, height = LEFT + WIDTH + 30, bottom + 25
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="12">',
        box(0, 0, width, height, "white"),
        text(10, 20, "Speed as a multiple of ONNX Runtime's with its defaults. Longer is faster."),
    ]
    for multiple in range(most + 1):
        x = LEFT + WIDTH * multiple / most
        parts.append(box(x, TOP - 5, 1, bottom - TOP + 5, "black" if multiple == 1 else "#ddd"))
        parts.append(text(x, bottom + 15, f"{multiple}x", "middle"))
    for i, (values, (_, _, name, colour)) in enumerate(zip(series, SERIES, strict=True)):
        parts += [box(10 + 190 * i, 36, 12, 12, colour), text(27 + 190 * i, 46, name)]
        for row, label in enumerate(labels):
            parts.append(
                box(LEFT, TOP + ROW * row + BAR * i, WIDTH * values[label] / most, BAR, colour)
            )
    parts += [
        text(LEFT - 8, TOP + ROW * row + 16, label, "end") for row, label in enumerate(labels)
    ]
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plain", type=Path)
    parser.add_argument("fast", type=Path)
    print(chart(**vars(parser.parse_args())))
