"""Outputs that are sequences or empty optionals, which leave the runtime as two flat arrays."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

from numpy.typing import NDArray

from anyshape import _native

#: After the name of the elements, the name of the list of each tensor's rank and extents.
SHAPES = "#shapes"


def sequences_of(model: _native.Model | _native.Unspecialised) -> set[str]:
    ports = {name for name, _, _ in model.outputs()}
    return {name for name in ports if name + SHAPES in ports}


def run_with_sequences(
    run: Callable[[list[str]], list[Any]], names: Sequence[str], sequences: Collection[str]
) -> list[Any]:
    """The outputs called `names`, from a function that gives the runtime's outputs by name."""
    results = run([*names, *(name + SHAPES for name in names if name in sequences)])
    shapes = iter(results[len(names) :])
    return [
        _unpack(result, next(shapes).tolist()) if name in sequences else result
        for name, result in zip(names, results, strict=False)
    ]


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
