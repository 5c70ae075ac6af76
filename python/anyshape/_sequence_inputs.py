"""Turns a model's inputs that are sequences or optionals into tensors, for given lengths."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from anyshape._error import Error

#: For each such input, the operator that makes it and the ranks of that operator's operands.
Form = tuple[tuple[str, tuple[int, ...]], ...]


def containers_of(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    kinds = ("sequence_type", "optional_type")
    return [port for port in model.graph.input if port.type.WhichOneof("value") in kinds]


def take_apart(
    containers: Sequence[onnx.ValueInfoProto], feed: Mapping[str, Any]
) -> tuple[Form, dict[str, Any]]:
    """The form of the containers in `feed`, and the feed for the model `with_form` of it."""
    form = []
    tensors = dict(feed)
    for port in containers:
        if port.name not in feed:
            raise Error("invalid_input", f"input '{port.name}' is missing")
        value = tensors.pop(port.name)
        if value is None and port.type.HasField("optional_type"):
            operator, parts = "Optional", []
        elif not _present_type(port).HasField("sequence_type"):
            operator, parts = "Optional", [value]
        elif isinstance(value, list | tuple):
            operator, parts = "SequenceConstruct" if value else "SequenceEmpty", list(value)
        else:
            raise Error("invalid_input", f"input '{port.name}' must be a list of arrays")
        tensors |= {f"{port.name}[{i}]": part for i, part in enumerate(parts)}
        form.append((operator, tuple(np.ndim(part) for part in parts)))
    return tuple(form), tensors


def with_form(model: bytes, form: Form) -> onnx.ModelProto:
    """`model` with an input of open sizes for each tensor in a container."""
    result = onnx.load_from_string(model)
    for port, (operator, ranks) in zip(containers_of(result), form, strict=True):
        held = _present_type(port)
        if held.HasField("sequence_type"):
            held = held.sequence_type.elem_type
        names = [f"{port.name}[{i}]" for i in range(len(ranks))]
        result.graph.input.extend(
            helper.make_tensor_value_info(name, held.tensor_type.elem_type, [None] * rank)
            for name, rank in zip(names, ranks, strict=True)
        )
        result.graph.node.insert(0, helper.make_node(operator, names, [port.name]))
        result.graph.input.remove(port)
    return result


def _present_type(port: onnx.ValueInfoProto) -> onnx.TypeProto:
    return port.type.optional_type.elem_type if port.type.HasField("optional_type") else port.type
