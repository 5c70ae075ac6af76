"""Outputs that are sequences or empty optionals, which leave the runtime as two arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from anyshape import _native

#: After the name of the elements, the name of the list of each tensor's rank and extents.
SHAPES = "#shapes"
#: After the name of a matrix with a row of values for each map, the name of their keys.
KEYS = "#keys"


def sequences_of(model: _native.Model | _native.Unspecialised) -> dict[str, str]:
    """For each such output, the name of its second array."""
    ports = {name for name, _, _ in model.outputs()}
    return {name: name + end for name in ports for end in (SHAPES, KEYS) if name + end in ports}


def sequence_type(element: str, second: str) -> str:
    return f"seq(map(int64,{element}))" if second.endswith(KEYS) else f"seq({element})"


def run_with_sequences(
    run: Callable[[list[str]], list[Any]], names: Sequence[str], sequences: Mapping[str, str]
) -> list[Any]:
    """The outputs called `names`, from a function that gives the runtime's outputs by name."""
    results = run([*names, *(sequences[name] for name in names if name in sequences)])
    seconds = iter(results[len(names) :])
    for position, name in enumerate(names):
        if name in sequences:
            build = _zip if sequences[name].endswith(KEYS) else _unpack
            results[position] = build(results[position], next(seconds).tolist())
    return results[: len(names)]


def _zip(rows: NDArray[Any], keys: list[int]) -> list[dict[int, float]]:
    return [dict(zip(keys, row, strict=True)) for row in rows.tolist()]


def _unpack(elements: NDArray[Any], shapes: list[int]) -> list[NDArray[Any]] | None:
    if shapes == [-1]:
        return None
    tensors = []
    numbers = iter(shapes)
    for rank in numbers:
        shape = [next(numbers) for _ in range(rank)]
        tensors.append(elements[: math.prod(shape)].reshape(shape))
        elements = elements[math.prod(shape) :]
    return tensors
