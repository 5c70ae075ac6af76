"""A small file cannot ask for much time, memory or stack: see docs/limits.md.

ANYSHAPE_TEST_COUNT sets the length of the long chains.
"""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from capped import capped
from onnx import AttributeProto, TensorProto, helper
from small_models import model_of, tensor

import anyshape

node = helper.make_node
LENGTH = int(os.environ.get("ANYSHAPE_TEST_COUNT", "2000"))
X = np.arange(12, dtype=np.float32).reshape(3, 4)


def on_a_small_stack(function):
    threading.stack_size(256 << 10)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def result_of(model, **feed):
    contents = model if isinstance(model, bytes) else model.SerializeToString()
    return on_a_small_stack(lambda: anyshape.InferenceSession(contents).run(None, feed)[0])


def assert_refused(model, cause):
    with pytest.raises(anyshape.Error, match=cause) as caught:
        result_of(model)
    assert caught.value.code == "unsupported"


def from_x(nodes, **weights):
    """A model from x[n, 4] to what the last node gives."""
    output = helper.make_empty_tensor_value_info(nodes[-1].output[0])
    return model_of(nodes, [tensor("x", ["n", 4])], [output], **weights)


def chain(first, count, step):
    """`step` takes the names of a value and of the next, and gives the nodes between."""
    names = [first, *(f"{first}{position}" for position in range(count))]
    return [each for a, b in itertools.pairwise(names) for each in step(a, b)]


def field(number, contents):
    """For messages that are too deep or too long for the protobuf library."""
    length, prefix = len(contents), bytearray([number << 3 | 2])
    while length >= 128:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes([*prefix, length]) + contents


def with_nodes(model, nodes):
    """`model` with serialised nodes added."""
    graph = model.graph.SerializeToString() + nodes
    model.ClearField("graph")
    return model.SerializeToString() + field(7, graph)


@capped()
def test_too_many_nodes():
    model = with_nodes(from_x([node("Neg", ["x"], ["y"])]), field(1, b"") * 20_000_000)
    assert_refused(model, "more nodes than the limit of 1000000")


@capped()
def test_too_many_attributes():
    def negation(count):
        attributes = {f"__{position}": 0 for position in range(count)}
        return from_x([node("Neg", ["x"], ["y"], **attributes)])

    np.testing.assert_array_equal(result_of(negation(256), x=X), -X)
    assert_refused(negation(257), "limit of 256")


def nested_ifs(depth):
    def graph_of(nodes):
        return field(1, nodes) + field(12, tensor("y", None).SerializeToString())

    def branch(name, graph):
        start = AttributeProto(name=name, type=AttributeProto.GRAPH).SerializeToString()
        return field(5, start + field(6, graph))

    inner = node("Neg", ["x"], ["y"]).SerializeToString()
    otherwise = branch("else_branch", graph_of(node("Abs", ["x"], ["y"]).SerializeToString()))
    for level in range(depth):
        start = node("If", [f"flag{level}"], ["y"]).SerializeToString()
        inner = start + otherwise + branch("then_branch", graph_of(inner))
    flags = [tensor(f"flag{level}", [], TensorProto.BOOL) for level in range(depth)]
    return with_nodes(
        model_of([], [tensor("x", ["n", 4]), *flags], [tensor("y", None)]), field(1, inner)
    )


@capped()
def test_subgraphs_nest_up_to_the_limit():
    flags = {f"flag{level}": True for level in range(48)}
    np.testing.assert_array_equal(result_of(nested_ifs(48), x=X, **flags), -X)
    assert_refused(nested_ifs(49), "nest deeper than the limit of 48")
    assert_refused(nested_ifs(3000), "nest deeper than the limit of 48")


@capped()
def test_types_may_nest_without_end():
    nested = tensor("x", [1]).type.SerializeToString()
    for _ in range(10_000):
        nested = field(4, field(1, nested))
    model = model_of([node("Identity", ["x"], ["y"])], [], [tensor("y", None)])
    assert_refused(with_nodes(model, field(11, field(1, b"x") + field(2, nested))), "a container")


def calls(depth, width, innermost):
    """Each function calls the next `width` times."""
    model = from_x([node(f"F{depth}", ["x"], ["y"], domain="own")])
    for level in range(depth + 1):
        name = f"F{level - 1}"
        body = chain("x", width, lambda a, b, name=name: [node(name, [a], [b], domain="own")])
        body = body if level else [innermost]
        model.functions.append(
            helper.make_function("own", f"F{level}", ["x"], body[-1].output, body, [])
        )
    return model


@capped(megabytes=512)
def test_functions_cannot_grow_without_bound():
    negate = node("Neg", ["x"], ["y"])
    np.testing.assert_array_equal(result_of(calls(47, 1, negate), x=X), -X)
    assert_refused(calls(5000, 1, negate), "nest deeper than the limit of 48")
    assert_refused(calls(40, 2, negate), "more nodes than the limit of 1000000")
    heavy = node("Neg", ["x"], ["y"], name="n" * 1_000_000)
    assert_refused(calls(12, 2, heavy), "above the limit of 256 MiB")


@capped()
def test_nested_loops_are_not_unrolled_without_bound():
    ports = [tensor("iteration", [], TensorProto.INT64), tensor("more", [], TensorProto.BOOL)]
    inner = node("Identity", ["x"], ["y"])
    for _ in range(12):
        body = helper.make_graph(
            [inner], "body", [*ports, tensor("x", None)], [ports[1], tensor("y", None)]
        )
        inner = node("Loop", ["count", "", "x"], ["y"], body=body)
    assert_refused(from_x([inner], count=np.int64(16)), "more nodes than the limit of 100000")


@capped()
def test_ranks_go_up_to_the_limit():
    def unsqueezed(rank):
        nodes = [node("Unsqueeze", ["x", "axes"], ["tall"]), node("Neg", ["tall"], ["y"])]
        return from_x(nodes, axes=np.arange(rank - 2))

    np.testing.assert_array_equal(result_of(unsqueezed(32), x=X), -X.reshape([1] * 30 + [3, 4]))
    assert_refused(unsqueezed(33), "its result has rank 33, above the limit of 32")
    assert_refused(unsqueezed(4000), "limit of 32")
    assert_refused(unsqueezed(100_000), "limit of 32")
    model = from_x([node("Add", ["x", "w"], ["y"])], w=np.float32([1]))
    model.graph.initializer[0].dims.extend([1] * 32)
    assert_refused(model, "tensor 'w' has rank 33")
    model.graph.input[0].CopyFrom(tensor("x", [None] * 100_000))
    assert_refused(model, "input 'x' has rank 100000")


@capped()
@pytest.mark.parametrize(
    ("operator", "cause"),
    [("Reshape", "limit of 32"), ("Expand", "limit of 32"), ("SplitToSequence", "at most 256")],
)
def test_a_long_list_of_sizes_from_data_is_refused(operator, cause):
    model = from_x([node(operator, ["x", "sizes"], ["y"])])
    model.graph.input.append(tensor("sizes", [4095], TensorProto.INT64))
    assert_refused(model, cause)


@capped()
def test_a_sequence_cannot_be_built_without_bound():
    nodes = chain("s", 9000, lambda a, b: [node("SequenceInsert", [a, "x"], [b])])
    model = from_x([node("SequenceEmpty", [], ["s"]), *nodes])
    assert_refused(model, "more tensors than the limit of 8192")


@capped()
def test_the_formula_of_a_size_cannot_grow_without_bound():
    def of_size(count, step):
        nodes = [node("Shape", ["x"], ["s"], end=1), *chain("s", count, step)]
        return from_x(nodes, three=np.int64([3]), two=np.int64([2]))

    assert_refused(
        of_size(100, lambda a, b: [node("Mul", [a, a], [b])]), "more parts than the limit of 20000"
    )

    def one_and_a_half(a, b):
        return [node("Mul", [a, "three"], [f"{b}*3"]), node("Div", [f"{b}*3", "two"], [b])]

    assert_refused(of_size(1000, one_and_a_half), "formula of a size")


@capped(megabytes=256)
@pytest.mark.parametrize("maker", ["ConstantOfShape", "Expand", "Range", "Tile"])
def test_a_huge_constant_is_not_built_to_be_folded(maker):
    inputs = {
        "ConstantOfShape": ["huge"],
        "Expand": ["zero", "huge"],
        "Range": ["zero", "far", "one"],
        "Tile": ["zero", "huge"],
    }
    nodes = [
        node(maker, inputs[maker], ["all"]),
        node("Slice", ["all", "start", "end"], ["some"]),
        node("Add", ["x", "some"], ["y"]),
    ]
    numbers = {"zero": np.float32([0]), "one": np.float32([1]), "far": np.float32([1 << 40])}
    sizes = {"huge": np.int64([1 << 40]), "start": np.int64([0]), "end": np.int64([4])}
    expected = X + np.arange(4) * (maker == "Range")
    np.testing.assert_array_equal(result_of(from_x(nodes, **numbers, **sizes), x=X), expected)


@pytest.mark.parametrize(("count", "is_folded"), [(1000, True), (20_000, False)])
def test_only_a_small_constant_is_computed_while_compiling(count, is_folded, tmp_path):
    nodes = [node("Sqrt", ["squares"], ["roots"]), node("Gather", ["roots", "x"], ["y"])]
    roots = np.arange(count, dtype=np.float32) % 1000
    ports = [tensor("x", ["n"], TensorProto.INT64)], [tensor("y", None)]
    model, module = model_of(nodes, *ports, squares=roots**2), tmp_path / "model.anyshape"
    anyshape.compile(model.SerializeToString(), module, [anyshape.devices()[0].capabilities[0]])
    assert (roots.tobytes() in module.read_bytes()) == is_folded
    assert anyshape.InferenceSession(module).run(None, {"x": [7, -1]})[0].tolist() == [7, 999]


@capped(megabytes=256)
def test_a_huge_constant_that_is_needed_is_an_error():
    nodes = [*chain("w", 40, lambda a, b: [node("Concat", [a, a], [b], axis=0)])]
    with pytest.raises(anyshape.Error) as caught:
        result_of(from_x(nodes, w=np.float32([1, 2])), x=X)
    assert caught.value.code == "out_of_memory"


WEIGHTS = {
    "one": np.float32(1),
    "eye": np.eye(4, dtype=np.float32),
    "iteration": np.int64([1, 2, 3, 0]),
    "rows": np.int64([-1, 4]),
}
# The nodes of one link, and what it does.
LINKS = {
    "add": (lambda a, b: [node("Add", [a, "one"], [b])], lambda x: x + 1),
    "transpose": (lambda a, b: [node("Transpose", [a], [b])], lambda x: x.T),
    "product": (lambda a, b: [node("MatMul", [a, "eye"], [b])], lambda x: x),
    "gather": (
        lambda a, b: [node("Gather", [a, "iteration"], [b], axis=1)],
        lambda x: np.roll(x, -1, 1),
    ),
    "softmax": (
        lambda a, b: [node("Softmax", [a], [b])],
        lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    ),
    "reshape": (
        lambda a, b: [node("Transpose", [a], [f"{b}T"]), node("Reshape", [f"{b}T", "rows"], [b])],
        lambda x: x.T.reshape(-1, 4),
    ),
}


@capped(megabytes=512 + LENGTH // 25, seconds=20 + LENGTH // 100)
@pytest.mark.parametrize("link", LINKS)
def test_a_long_chain(link):
    step, function = LINKS[link]
    expected = X
    for _ in range(LENGTH):
        expected = function(expected)
    model = from_x(chain("x", LENGTH, step), **WEIGHTS)
    np.testing.assert_allclose(result_of(model, x=X), expected, rtol=1e-5)


@capped(megabytes=512 + LENGTH // 25, seconds=20 + LENGTH // 100)
def test_long_chains_of_sizes():
    floats = chain("f", LENGTH, lambda a, b: [node("Add", [a, "one"], [b])])
    start = [node("Shape", ["x"], ["s"]), node("Cast", ["s"], ["f"], to=TensorProto.FLOAT)]
    result = result_of(from_x(start + floats, **WEIGHTS), x=X)
    np.testing.assert_array_equal(result, [3 + LENGTH, 4 + LENGTH])

    flips = chain(
        "s", LENGTH // 2 * 2, lambda a, b: [node("Slice", [a, "back", "far", "axis", "back"], [b])]
    )
    nodes = [*flips, node("Reshape", ["x", flips[-1].output[0]], ["y"])]
    model = from_x(nodes, back=np.int64([-1]), far=np.int64([-9]), axis=np.int64([0]))
    model.graph.input.append(tensor("s", [2], TensorProto.INT64))
    np.testing.assert_array_equal(result_of(model, x=X, s=[2, 6]), X.reshape(2, 6))


@capped(megabytes=512 + LENGTH // 25, seconds=20 + LENGTH // 100)
def test_a_sum_of_many():
    model = from_x([node("Sum", ["x"] * LENGTH, ["y"])])
    np.testing.assert_array_equal(result_of(model, x=X), X * LENGTH)
