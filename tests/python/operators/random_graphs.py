"""Compares Anyshape with ONNX Runtime on seeded random graphs, each compiled once for all sizes.

Each runs at five sets of sizes, which include 0, 1 and primes. A graph that is invalid at every
size must be refused by both engines. The exit status is 1 if they disagree.
"""

import argparse
import os
import random
import re
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, replace

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For scripts, which have no conftest.py.

import numpy as np
import onnx
import onnxruntime
from checked_session import CheckedSession
from onnx import helper
from onnx_models import Input, Model, floats, ints, peer_session, weights

import anyshape

QUIET = onnxruntime.RunOptions()
QUIET.log_severity_level = 4
SYMBOLS = "nmk"
SIZES = [1, 2, 3, 7, 13, 17, 33]
# Sizes that ONNX Runtime takes, though the specification gives them no meaning.
EXPLAINED_REFUSAL = re.compile(
    r"does not fit a padded size|(has a size|has size|a size of) (of )?0"
)


@dataclass(frozen=True)
class Value:
    """A float tensor. Extents are numbers or text, and equal text means equal sizes."""

    name: str
    shape: tuple
    #: No rounding lies behind it, so a comparison has the same answer in both engines.
    is_exact: bool = False


class Graph:
    def __init__(self, seed: int, steps=None):
        self.random = random.Random(seed)
        self.nodes = []
        self.operands = {}
        extents = [*SYMBOLS, *SYMBOLS, 1, 3, 4, 8, 19]
        rank = self.random.randint(1, 4)
        self.values = [self.input(self.random.choices(extents, k=rank))]
        wanted = self.random.randint(2, 8)
        while len(self.values) <= wanted:
            x = self.random.choice(self.values[-3:])
            result = self.random.choice(steps or STEPS)(
                self, x, self.random.randrange(len(x.shape))
            )
            if result:
                self.values.append(result)

    def model(self) -> Model:
        read = {name for node in self.nodes for name in node.input}
        outputs = [v.name for v in self.values[1:] if v.name not in read or self.chance(0.15)]
        return Model(self.nodes, " ".join(outputs), **self.operands)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def pick(self, words: str) -> str:
        return self.random.choice(words.split())

    def operand(self, value) -> str:
        if isinstance(value, Value | str):
            return getattr(value, "name", value)
        name = f"c{len(self.operands)}"
        self.operands[name] = value
        return name

    def input(self, shape) -> Value:
        return Value(self.operand(Input(" ".join(map(str, shape)))), tuple(shape), True)

    def node(self, operator: str, *operands, outputs=1, **attributes) -> str:
        names = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        inputs = [self.operand(operand) for operand in operands]
        domain, _, kind = operator.rpartition(".")
        self.nodes.append(helper.make_node(kind, inputs, names, domain=domain, **attributes))
        return names[0]

    def partner(self, x: Value) -> Value:
        """An earlier value, a new input or a constant, which broadcasts to `x`."""
        earlier = [v for v in self.values if v.shape == x.shape[-len(v.shape) :] and v != x]
        if earlier and self.chance(0.6):
            return self.random.choice(earlier)
        if self.chance(0.5):
            return self.input([e if len(str(e)) == 1 and self.chance(0.8) else 1 for e in x.shape])
        shape = [e if isinstance(e, int) else 1 for e in x.shape]
        return Value(self.operand(weights(*shape)), tuple(shape), True)


def put(shape: tuple, axis: int, *extents) -> tuple:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def changed(name: str, x: Value, *axes: int) -> Value:
    return replace(
        x, name=name, shape=tuple(f"{name}.{k}" if k in axes else e for k, e in enumerate(x.shape))
    )


def function(g, x, axis):
    names = "Relu Abs Neg Tanh Sigmoid Erf Softplus Softsign LeakyRelu Elu HardSwish Gelu Atan"
    return Value(g.node(g.pick(names), x), x.shape)


def arithmetic(g, x, axis):
    operands = g.random.sample([x, g.partner(x)], 2)
    return Value(g.node(g.pick("Add Sub Mul Min Max"), *operands), x.shape)


def choice(g, x, axis):
    other = g.partner(x)
    if x.is_exact and other.is_exact:
        condition = g.node(g.pick("Less GreaterOrEqual"), x, other)
        return replace(x, name=g.node("Where", condition, other, g.node("Floor", x)))


def reduction(g, x, axis):
    keeps = len(x.shape) == 1 or g.chance(0.5)
    name = g.node("Reduce" + g.pick("Sum Max Min L1 L2"), x, ints(axis), keepdims=keeps)
    # An empty axis gives an infinity, on which the engines' later steps need not agree.
    return Value(
        g.node("Clip", name, floats(-99)[0], floats(99)[0]), put(x.shape, axis, *[1] * keeps)
    )


def along_axis(g, x, axis):
    if g.chance(0.3):
        flags = {"reverse": g.chance(0.5), "exclusive": g.chance(0.5)}
        return Value(g.node("CumSum", x, ints(axis)[0], **flags), x.shape)
    return Value(g.node(g.pick("Softmax LogSoftmax"), x, axis=axis), x.shape)


def layer_norm(g, x, axis):
    if isinstance(x.shape[-1], int):
        parameters = weights(x.shape[-1]), weights(x.shape[-1], low=0)
        return Value(g.node("LayerNormalization", x, *parameters, epsilon=0.1), x.shape)


def argument(g, x, axis):
    if x.is_exact:
        best = g.node(g.pick("ArgMax ArgMin"), x, axis=axis, select_last_index=g.chance(0.5))
        return Value(g.node("Cast", best, to=onnx.TensorProto.FLOAT), put(x.shape, axis, 1), True)


def largest(g, x, axis):
    if x.shape[axis] != 1:
        name = g.node("TopK", x, ints(2), outputs=2, axis=axis, largest=g.chance(0.5))
        return replace(x, name=name, shape=put(x.shape, axis, 2))


def transpose(g, x, axis):
    order = g.random.sample(range(len(x.shape)), len(x.shape))
    return replace(
        x, name=g.node("Transpose", x, perm=order), shape=tuple(x.shape[k] for k in order)
    )


def merge_axes(g, x, axis):
    if axis + 1 < len(x.shape):
        product = g.node("ReduceProd", g.node("Shape", x, start=axis, end=axis + 2))
        parts = g.node("Shape", x, end=axis), product, g.node("Shape", x, start=axis + 2)
        name = g.node("Reshape", x, g.node("Concat", *parts, axis=0), allowzero=1)
        return replace(x, name=name, shape=(*x.shape[:axis], name, *x.shape[axis + 2 :]))


def split_axis(g, x, axis):
    if x.shape[axis] in (4, 8, 16) and len(x.shape) < 5:
        halves = 2, x.shape[axis] // 2
        parts = g.node("Shape", x, end=axis), ints(*halves), g.node("Shape", x, start=axis + 1)
        name = g.node("Reshape", x, g.node("Concat", *parts, axis=0), allowzero=1)
        return replace(x, name=name, shape=put(x.shape, axis, *halves))


def join(g, x, axis):
    other = g.random.choice(
        [
            v
            for v in g.values
            if put(v.shape, axis) == put(x.shape, axis) and len(v.shape) == len(x.shape)
        ]
    )
    return changed(g.node("Concat", x, other, axis=axis), replace(x, is_exact=False), axis)


def cut(g, x, axis):
    start, end, step = g.random.choice(
        [(1, 99, 1), (0, -1, 2), (-3, 99, 1), (-1, -99, -1), (5, 0, -2)]
    )
    return changed(g.node("Slice", x, *map(ints, (start, end, axis, step))), x, axis)


def pad(g, x, axis):
    amounts = ints(g.random.randint(0, 2), g.random.randint(0, 2))
    return changed(g.node("Pad", x, amounts, "", ints(axis), mode=g.pick("constant edge")), x, axis)


def repeat(g, x, axis):
    if x.shape[axis] == 1:
        shape = ints(*put((1,) * len(x.shape), axis, 3))
        return replace(x, name=g.node("Expand", x, shape), shape=put(x.shape, axis, 3))
    return changed(g.node("Tile", x, ints(*put((1,) * len(x.shape), axis, 2))), x, axis)


def gather(g, x, axis):
    name = g.node("Gather", x, ints(0, -1, -1, 0), axis=axis)
    return replace(x, name=name, shape=put(x.shape, axis, 4))


def triangle(g, x, axis):
    if len(x.shape) > 1:
        return replace(x, name=g.node("Trilu", x, ints(axis - 1)[0], upper=g.chance(0.5)))


def project(g, x, axis):
    if isinstance(x.shape[-1], int):
        columns = g.random.choice([1, 4, 16, 19, 40])
        name = g.node("MatMul", x, weights(x.shape[-1], columns) / x.shape[-1] ** 0.5)
        return Value(name, (*x.shape[:-1], columns))


def attend(g, x, axis):
    if (rank := len(x.shape)) > 1:
        keys = g.random.choice([v for v in g.values if v.shape == x.shape])
        turned = g.node(
            "Transpose", g.node("Tanh", keys), perm=[*range(rank - 2), rank - 1, rank - 2]
        )
        scores = g.node("MatMul", g.node("Softsign", x), turned)
        return Value(g.node("MatMul", g.node("Softmax", scores), keys), x.shape)


def convolve(g, x, axis):
    if len(x.shape) in (3, 4) and isinstance(x.shape[1], int):
        axes, channels = len(x.shape) - 2, x.shape[1]
        size, stride = g.random.choice([1, 3, 3]), g.random.choice([1, 1, 2])
        window = {"strides": [stride] * axes, "pads": [size // 2] * 2 * axes}
        groups = channels if g.chance(0.25) else 1
        outputs = groups if groups > 1 else g.random.choice([3, 8, 16])
        operator = g.pick("Conv Conv ConvTranspose")
        front = (
            (outputs, channels // groups) if operator == "Conv" else (channels, outputs // groups)
        )
        kernel = weights(*front, *[size] * axes) / size
        name = g.node(operator, x, kernel, weights(outputs), group=groups, **window)
        result = Value(name, put(x.shape, 1, outputs))
        return result if stride == 1 else changed(name, result, 2, 3)


def pool(g, x, axis):
    if len(x.shape) in (3, 4):
        axes = len(x.shape) - 2
        window = {"kernel_shape": [3] * axes, "strides": [2] * axes, "pads": [1] * 2 * axes}
        name = g.node(g.pick("MaxPool AveragePool"), x, ceil_mode=g.chance(0.3), **window)
        return changed(name, replace(x, is_exact=False), 2, 3)


def resize(g, x, axis):
    if len(x.shape) == 4:
        scales = floats(1, 1, g.random.choice([0.5, 2]), 2)
        name = g.node("Resize", x, "", scales, mode=g.pick("nearest linear"))
        return changed(name, replace(x, is_exact=False), 2, 3)


def fused(g, x, axis):
    return Value(g.node("com.microsoft." + g.pick("Gelu FastGelu QuickGelu"), x), x.shape)


def in_doubles(g, x, axis):
    wide = g.node(g.pick("Sin Tanh Sigmoid Neg"), g.node("Cast", x, to=onnx.TensorProto.DOUBLE))
    return Value(g.node("Cast", wide, to=onnx.TensorProto.FLOAT), x.shape)


def through_bytes(g, x, axis):
    if x.is_exact:
        step = floats(0.125)[0], np.uint8(100)
        codes = g.node("com.microsoft.QuantizeLinear", x, *step)
        return replace(x, name=g.node("com.microsoft.DequantizeLinear", codes, *step))


def through_strings(g, x, axis):
    if x.is_exact:
        text = g.node(
            "Cast", g.node("Cast", x, to=onnx.TensorProto.INT64), to=onnx.TensorProto.STRING
        )
        text = g.node("StringConcat", text, np.array(["0"], object))
        table = {"keys_strings": ["00", "-10"], "values_floats": [0.5, -2.0], "default_float": 1.5}
        return replace(x, name=g.node("ai.onnx.ml.LabelEncoder", text, **table))


def squeeze_all(g, x, axis):
    """The rank in the middle depends on the sizes."""
    squeezed = g.node("Neg", g.node("Squeeze", x))
    return replace(x, name=g.node("Reshape", squeezed, g.node("Shape", x), allowzero=1))


def scale_in_floats(g, x, axis):
    size = g.node("Cast", g.node("Shape", x, start=axis, end=axis + 1), to=onnx.TensorProto.FLOAT)
    scaled = g.node("Ceil", g.node("Mul", size, floats(g.random.choice([0.3, 0.7, 0.9]))))
    end = g.node("Cast", scaled, to=onnx.TensorProto.INT64)
    return changed(g.node("Slice", x, ints(0), end, ints(axis)), x, axis)


def classical(g, x, axis):
    if len(x.shape) != 2 or not isinstance(width := x.shape[1], int):
        return None
    listed = weights(3 * width).tolist()
    if x.is_exact and g.chance(0.5):
        stump = {
            "nodes_treeids": [0] * 3,
            "nodes_nodeids": [0, 1, 2],
            "nodes_modes": [g.pick("BRANCH_LEQ BRANCH_GT"), "LEAF", "LEAF"],
            "nodes_featureids": [width - 1, 0, 0],
            "nodes_values": [0.25, 0.0, 0.0],
            "nodes_truenodeids": [1, 0, 0],
            "nodes_falsenodeids": [2, 0, 0],
            "target_treeids": [0, 0],
            "target_nodeids": [1, 2],
            "target_ids": [0, 2],
            "target_weights": listed[:2],
        }
        name = g.node("ai.onnx.ml.TreeEnsembleRegressor", x, n_targets=3, **stump)
    else:
        scaled = g.node("ai.onnx.ml.Scaler", x, offset=listed[:width], scale=listed[-width:])
        name = g.node("ai.onnx.ml.LinearRegressor", scaled, targets=3, coefficients=listed)
    return Value(name, (x.shape[0], 3))


def fused_product(g, x, axis):
    if len(x.shape) == 2 and isinstance(x.shape[1], int):
        operands = x, weights(x.shape[1], 5), weights(5)
        name = g.node("com.microsoft.FusedGemm", *operands, activation=g.pick("Relu Tanh"))
        return Value(name, (x.shape[0], 5))


STEPS = [
    *[fused, in_doubles, through_bytes, through_strings, squeeze_all, scale_in_floats],
    *[classical, fused_product],
    *[function, arithmetic, transpose, project, convolve] * 3,
    *[choice, reduction, along_axis, layer_norm, argument, largest, merge_axes, split_axis, join],
    *[cut, pad, repeat, gather, triangle, attend, pool, resize],
]


def compare_at(model: Model, session, peer, sizes: dict[str, int]) -> str:
    feed = model.feed(**sizes)
    try:
        expected = peer.run(None, feed, QUIET)
    except Exception:  # Its errors have no common base.
        expected = None
    try:
        results = session.run(None, feed)
    except anyshape.Error as error:
        assert error.code == "invalid_input", error
        assert expected is None or EXPLAINED_REFUSAL.search(str(error)), error
        return "are refused by both" if expected is None else "are refused for an empty axis"
    if expected is None:
        return "are refused by ONNX Runtime alone"
    for got, wanted in zip(results, expected, strict=True):
        assert got.shape == wanted.shape, f"the shape is {got.shape}, not {wanted.shape}"
        scale = np.abs(wanted).max(initial=1)
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-4 * scale)
    return "agree"


def compare_refusal(model: Model, error: anyshape.Error, points) -> str:
    """A graph that is refused as it is opened must have no meaning at any size."""
    assert error.code == "invalid_model", error
    for sizes in points:
        try:
            peer_session(model.bytes).run(None, model.feed(**sizes), QUIET)
        except Exception:
            continue
        assert EXPLAINED_REFUSAL.search(str(error)), error
        return "are refused for an empty axis"
    return "are refused by both"


def open_session(model: Model, device: str):
    if device == "guard-pages":
        return CheckedSession(model.bytes, device)
    return model.session(device=device, threads=2)


def compare_graphs(seeds, device: str = "cpu") -> tuple[Counter, list[str]]:
    """Counts the runs by their outcome, and describes each disagreement."""
    counts, disagreements = Counter(), []
    for seed in seeds:
        # The runner has one program, and no session to compile another.
        graph = Graph(seed, [s for s in STEPS if device != "guard-pages" or s is not squeeze_all])
        model = graph.model()
        points = [dict.fromkeys(SYMBOLS, 1)]
        points += [dict(zip(SYMBOLS, graph.random.sample(SIZES, 3), strict=True)) for _ in range(3)]
        points.append(points[-1] | {graph.random.choice(SYMBOLS): 0})
        sizes = "compiling"
        try:
            try:
                session = open_session(model, device)
            except anyshape.Error as error:
                counts[compare_refusal(model, error, points)] += len(points)
                continue
            peer = peer_session(model.bytes)
            for sizes in points:
                counts[compare_at(model, session, peer, sizes)] += 1
        except (AssertionError, anyshape.Error) as error:
            disagreements.append(f"seed {seed}, {sizes}: {' '.join(str(error).split())[:300]}")
    return counts, disagreements


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="a device, or guard-pages")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--show", type=int, metavar="SEED", help="print one graph")
    arguments = parser.parse_args()
    if arguments.show is not None:
        print(onnx.printer.to_text(onnx.load_from_string(Graph(arguments.show).model().bytes)))
        return 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["ANYSHAPE_CACHE_DIR"] = cache
        seeds = range(arguments.first, arguments.first + arguments.count)
        counts, disagreements = compare_graphs(seeds, arguments.device)
    print(*disagreements, f"{len(disagreements)} of {len(seeds)} graphs disagree", sep="\n")
    for outcome, count in counts.most_common():
        print(f"  {count:6} runs {outcome}")
    return 1 if disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
