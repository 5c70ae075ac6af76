"""Sequences, optionals and maps, which pass to and from the runtime as several arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from anyshape._error import Error
from anyshape._native import PortKind

#: After the name of a sequence's elements, the name of the list of each tensor's rank and extents.
SHAPES = "#shapes"
#: After the name of a map's values, or of a row of them for each map, the name of the keys.
KEYS = "#keys"

NativePort = tuple[str, str, list[int | str | None], PortKind]

_TYPE_OF_KIND = {
    PortKind.sequence: "seq({})",
    PortKind.optional: "optional({})",
    PortKind.optional_sequence: "optional(seq({}))",
}


@dataclass(frozen=True)
class NodeArg:
    """An input or output, as the model declares it."""

    name: str
    #: As "tensor(float)".
    type: str
    #: A size, a name or None for each axis.
    shape: list[int | str | None]


def node_args(ports: Sequence[NativePort], maps: str = "{}") -> list[NodeArg]:
    """One for each value of the model. `maps` spells the type of a value that has keys."""
    elements = {name: element for name, element, _, _ in ports}
    parts = {name + suffix for name in elements for suffix in (SHAPES, KEYS)}
    args = []
    for name, element, shape, kind in ports:
        tensor = f"tensor({element})"
        if name + KEYS in elements:
            args.append(NodeArg(name, maps.format(f"map({elements[name + KEYS]},{tensor})"), []))
        elif name + SHAPES in elements:
            args.append(NodeArg(name, f"seq({tensor})", []))
        elif name not in parts:
            args.append(NodeArg(name, _TYPE_OF_KIND.get(kind, "{}").format(tensor), shape))
    return args


def containers_among(ports: Sequence[NodeArg]) -> dict[str, str]:
    """The type of each port that is no tensor, by its name."""
    return {port.name: port.type for port in ports if not port.type.startswith("tensor(")}


def take_apart(feed: Mapping[str, Any], containers: Mapping[str, str]) -> dict[str, Any]:
    """`feed` with the runtime's inputs in place of each container."""
    arrays = {name: value for name, value in feed.items() if name not in containers}
    for name, declared in containers.items():
        value = feed.get(name)
        if value is None:
            continue
        if declared.startswith("map("):
            if not isinstance(value, Mapping):
                raise Error("invalid_input", f"input '{name}' must be a dict")
            arrays |= {name: list(value.values()), name + KEYS: list(value)}
        elif "seq(" not in declared:
            arrays[name] = value
        elif isinstance(value, list | tuple):
            arrays |= {f"{name}[{i}]": item for i, item in enumerate(value)} or {name: []}
        else:
            raise Error("invalid_input", f"input '{name}' must be a list of arrays")
    return arrays


def put_together(first: NDArray[Any], suffix: str, second: NDArray[Any]) -> list[Any] | None:
    """An output from its two arrays, the second of which has `suffix` in its name."""
    numbers = second.tolist()
    if suffix == KEYS:
        return [dict(zip(numbers, row, strict=True)) for row in first.tolist()]
    if numbers == [-1]:
        return None
    tensors = []
    remaining = iter(numbers)
    for rank in remaining:
        shape = [next(remaining) for _ in range(rank)]
        tensors.append(first[: math.prod(shape)].reshape(shape))
        first = first[math.prod(shape) :]
    return tensors
