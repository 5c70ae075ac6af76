"""Compares an output with what the bundle expects, without NumPy."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

#: An object of the bundle's JSON files.
Record = dict[str, Any]

# By ONNX's number of the type.
_FORMATS = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13), "fBbHhiqBedIQ", strict=True))
_BFLOAT16 = 16
_WORDS = {1: "B", 2: "H", 4: "I", 8: "Q"}


@dataclass
class Output:
    type: int
    shape: list[int]
    data: bytes


def _numbers(data: bytes, expected: Record) -> Sequence[float]:
    if "values" in expected:
        return [expected["values"][code] for code in data]
    if expected["type"] == _BFLOAT16:
        widened = b"".join(b"\0\0" + data[at : at + 2] for at in range(0, len(data), 2))
        return struct.unpack(f"{len(data) // 2}f", widened)
    return struct.unpack(f"{len(data) // expected['width']}{_FORMATS[expected['type']]}", data)


def difference(output: Output, expected: Record, tolerance: float | None) -> str | None:
    """Says what is wrong, if anything.

    `tolerance` bounds the relative L2 error. Without it each element has the bounds in `expected`.
    """
    if (output.type, output.shape) != (expected["type"], expected["shape"]):
        return (
            f"has type {output.type} and shape {output.shape}, "
            f"not {expected['type']} and {expected['shape']}"
        )
    if expected["data"] is None:
        return None
    stored = bytes.fromhex(expected["data"])
    if output.data == stored:
        return None
    words: Any = memoryview(output.data)
    sampled = words.cast(_WORDS[expected["width"]])[:: expected.get("step", 1)].tobytes()
    pairs = list(zip(_numbers(sampled, expected), _numbers(stored, expected), strict=True))
    if tolerance is not None:
        norm = max(math.fsum(b * b for _, b in pairs), 1e-300)
        error = math.sqrt(math.fsum((a - b) * (a - b) for a, b in pairs) / norm)
        return None if error <= tolerance else f"has a relative error of {error:.1e}"
    for position, (a, b) in enumerate(pairs):
        if a == b or (math.isnan(a) and math.isnan(b)):
            continue
        bound = expected.get("atol", 0) + expected.get("rtol", 0) * abs(b)
        if not (math.isfinite(b) and abs(a - b) <= bound):
            return f"has {a} at {position}, not {b}"
    return None
