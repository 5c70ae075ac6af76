"""Anyshape as an `onnx.backend`. This module needs the onnx package; the others do not."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from anyshape._devices import devices
from anyshape._error import Error
from anyshape._ort import InferenceSession

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

#: The newest that the compiler reads. The onnx package may know later ones.
_NEWEST_OPSET = 29


class BackendRep(base.BackendRep):
    """A compiled model.

    `specialised` names the inputs that decide structure, such as axes. The model is compiled for
    each value of those on its first use, and likewise for each length of a sequence or optional.
    """

    def __init__(self, model: onnx.ModelProto, device: str, options: Mapping[str, Any]) -> None:
        given = {weight.name for weight in model.graph.initializer} | {*options.get("consts", ())}
        self._inputs = [port.name for port in model.graph.input if port.name not in given]
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.graph.output])
        options = {**options, "device": device.lower()}
        self._session = InferenceSession(model.SerializeToString(), **options)

    @property
    def specialised(self) -> list[str]:
        return self._session._specialised()

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a mapping by name, a list in the model's order, or the only array."""
        return self._outputs(*self._session.run(None, self._by_name(inputs), **kwargs))

    def _by_name(self, inputs: Any) -> Mapping[str, Any]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(values) != len(self._inputs):
            raise Error(
                "invalid_input", f"the model has {len(self._inputs)} inputs, not {len(values)}"
            )
        return dict(zip(self._inputs, values, strict=True))


class Backend(base.Backend):
    """Devices are Anyshape's, in either case. Other keywords are those of `InferenceSession`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        # The runner of the onnx package passes its tolerances along.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(model, device, options)

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except Error as error:
            if error.code != "unsupported":
                raise
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each input that the node names."""
        names = [name for name in node.input if name]
        if len(inputs) != len(names):
            raise Error("invalid_input", f"the node has {len(names)} inputs, not {len(inputs)}")
        feed = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True)}
        ports = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        results = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = min(onnx.defs.onnx_opset_version(), _NEWEST_OPSET)
        opsets = [helper.make_opsetid("", kwargs.pop("opset_version", newest))]
        graph = helper.make_graph([node], "node", ports, results)
        return cls.run_model(helper.make_model(graph, opset_imports=opsets), feed, device, **kwargs)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        names = {str(found) for found in devices()}
        return device.lower() in names | {name.partition(":")[0] for name in names}


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
