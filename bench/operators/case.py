"""One operator as a model, with inputs for any size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ValueInfoProto, helper, numpy_helper

from bench.catalogue import Array, Feed

Maker = Callable[[np.random.Generator, tuple[int, ...]], Array]


@dataclass(frozen=True)
class Given:
    """An input of the run. In `shape`, "n" is the size that grows, as in "n 3 224"."""

    shape: str
    #: The case's own type, unless one is named here.
    dtype: type | None = None
    low: float = -2
    high: float = 2
    make: Maker | None = None

    def dimensions(self, n: int | str) -> list[Any]:
        return [n if word == "n" else int(word) for word in self.shape.split()]

    def values(self, random: np.random.Generator, n: int, dtype: type) -> Array:
        shape = tuple(self.dimensions(n))
        values = (
            self.make(random, shape) if self.make else random.uniform(self.low, self.high, shape)
        )
        return np.asarray(values > 0 if self.dtype is np.bool_ else values, self.dtype or dtype)


@dataclass(frozen=True)
class Weights(Given):
    """A constant of the model."""


Operand = Given | Array | None


@dataclass(frozen=True)
class Case:
    operator: str
    operands: Sequence[Operand]
    #: The usual size, and one at which the work is about ten times as much.
    sizes: tuple[int, int]
    types: Sequence[type] = (np.float32,)
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1
    note: str = ""

    def label(self, dtype: type) -> str:
        return " ".join(filter(None, [self.operator, self.note, np.dtype(dtype).name]))

    def model(self, dtype: type) -> bytes:
        random = np.random.default_rng(0)
        names = ["" if operand is None else f"x{i}" for i, operand in enumerate(self.operands)]
        inputs, constants = [], []
        for name, operand in zip(names, self.operands, strict=True):
            if isinstance(operand, Weights):
                constants.append(numpy_helper.from_array(operand.values(random, 0, dtype), name))
            elif isinstance(operand, Given):
                element = helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype or dtype))
                inputs.append(helper.make_tensor_value_info(name, element, operand.dimensions("n")))
            elif operand is not None:
                constants.append(numpy_helper.from_array(operand, name))
        outputs = [ValueInfoProto(name=f"y{i}") for i in range(self.outputs)]
        node = helper.make_node(self.operator, names, [o.name for o in outputs], **self.attributes)
        graph = helper.make_graph([node], "case", inputs, outputs, constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
        return bytes(model.SerializeToString())

    def feed(self, n: int, dtype: type) -> Feed:
        random = np.random.default_rng(n)
        return {
            f"x{i}": operand.values(random, n, dtype)
            for i, operand in enumerate(self.operands)
            if isinstance(operand, Given) and not isinstance(operand, Weights)
        }
