"""Turns a model's inputs that are sequences or optionals into tensors, for given lengths."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from anyshape._error import Error


def is_container(port: onnx.ValueInfoProto) -> bool:
    return port.type.WhichOneof("value") in ("sequence_type", "optional_type")


def with_tensor_inputs(
    model: bytes, feed: Mapping[str, Any]
) -> tuple[bytes, dict[str, NDArray[Any]]]:
    """`model` with an input of open sizes for each tensor in a container, and the feed for it."""
    result = onnx.load_from_string(model)
    graph = result.graph
    tensors = dict(feed)
    for port in [port for port in graph.input if is_container(port)]:
        if port.name not in feed:
            raise Error("invalid_input", f"input '{port.name}' is missing")
        value = tensors.pop(port.name)
        is_optional = port.type.HasField("optional_type")
        held = port.type.optional_type.elem_type if is_optional else port.type
        if value is None and is_optional:
            operator, parts = "Optional", []
        elif not held.HasField("sequence_type"):
            operator, parts = "Optional", [value]
        elif isinstance(value, list | tuple):
            operator, parts = "SequenceConstruct" if value else "SequenceEmpty", list(value)
            held = held.sequence_type.elem_type
        else:
            raise Error("invalid_input", f"input '{port.name}' must be a list of arrays")
        names = [f"{port.name}[{i}]" for i in range(len(parts))]
        for name, part in zip(names, parts, strict=True):
            tensors[name] = np.asarray(part)
            shape = [None] * tensors[name].ndim
            graph.input.append(
                helper.make_tensor_value_info(name, held.tensor_type.elem_type, shape)
            )
        graph.node.insert(0, helper.make_node(operator, names, [port.name]))
        graph.input.remove(port)
    return result.SerializeToString(), tensors
