"""Values in an input that would take a kernel outside its memory, or make a processor trap."""

import numpy as np
import pytest
from onnx import helper
from onnx_models import Input, Model, ints, single

import anyshape


@pytest.fixture(params=["cpu", "vulkan", "finalised"])
def device(request, monkeypatch):
    if request.param != "finalised":
        return request.param
    monkeypatch.setenv("ANYSHAPE_FORCE_SPIRV", "1")
    return "cpu"


def index(shape, dtype=np.int64):
    return Input(shape, dtype, 0, 2)


TABLE = Input("r 6")
#: The operator, its operands, of which `b` or else `c` has the indices, and its attributes.
INDEXED = {
    "Gather": ("Gather", [TABLE, index("k")], {}),
    "Gather of columns": ("Gather", [Input("6 r"), index("k", np.int32)], {"axis": 1}),
    "Gather from weights": ("Gather", [np.ones((5, 6), np.float32), index("k")], {}),
    "Gather of one row": ("Gather", [TABLE, index("")], {}),
    "GatherElements": ("GatherElements", [TABLE, index("k 6")], {}),
    "GatherND": ("GatherND", [Input("r r 6"), index("k 2")], {}),
    "ScatterElements": ("ScatterElements", [TABLE, index("k 6"), Input("k 6")], {}),
    "ScatterElements that adds": (
        "ScatterElements",
        [Input("r"), index("k", np.int32), Input("k")],
        {"reduction": "add"},
    ),
    "ScatterND": ("ScatterND", [Input("r r 6"), index("k 2"), Input("k 6")], {}),
    "TensorScatter": (
        "TensorScatter",
        [Input("k r 6"), Input("k 1 6"), index("k")],
        {"opset": 24},
    ),
    "MaxUnpool": ("MaxUnpool", [Input("1 1 r"), index("1 1 r")], {"kernel_shape": [1]}),
    "NegativeLogLikelihoodLoss": ("NegativeLogLikelihoodLoss", [Input("k r"), index("k")], {}),
}


@pytest.mark.parametrize("case", INDEXED)
def test_an_index_out_of_range_names_its_node_and_the_next_run_works(case, device):
    operator, operands, attributes = INDEXED[case]
    model = single(operator, *operands, **attributes)
    session = model.session(device=device)
    feed = model.feed(r=5, k=70)
    (expected,) = session.run(None, feed)
    name = "c" if operator == "TensorScatter" else "b"
    limits = np.iinfo(feed[name].dtype)
    # The low half of 2^32 would be a good index.
    for bad in (5, -6, min(2**32, limits.max), limits.max, limits.min):
        indices = feed[name].copy()
        indices.flat[-1] = bad
        with pytest.raises(anyshape.Error) as caught:
            session.run(None, feed | {name: indices})
        assert caught.value.code == "invalid_input"
        node = f"({operator.rpartition('.')[2]})"
        assert f"{node}: index {bad} is outside its table of 5 rows" in str(caught.value)
    np.testing.assert_array_equal(session.run(None, feed)[0], expected)


def test_the_node_is_the_one_at_fault_among_several_in_a_kernel(device):
    nodes = [
        helper.make_node("Gather", ["table", "i"], ["p"], name="words"),
        helper.make_node("Gather", ["table", "j"], ["q"], name="places"),
        helper.make_node("Add", ["p", "q"], ["y"]),
    ]
    model = Model(nodes, table=TABLE, i=index("k"), j=index("k"))
    session, feed = model.session(device=device), model.feed(r=5, k=2)
    for name, node in [("i", "words"), ("j", "places")]:
        with pytest.raises(anyshape.Error, match=f"node '{node}' .Gather.: index 9 is outside"):
            session.run(None, feed | {name: ints(0, 9)})
    with pytest.raises(anyshape.Error, match="it has 2 indices into a table of 0 rows"):
        session.run(None, model.feed(r=0, k=2))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint16, np.uint64])
def test_integer_division_never_traps(dtype, device):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    pairs = [(7, 0), (0, 0), (most, 0), (least, 0), (7, 2)] + [(least, -1)] * (least < 0)
    a, b = np.array(pairs * 7, dtype).T
    operands = {"a": Input("n", dtype), "b": Input("n", dtype), "zero": dtype(0)}
    nodes = "q = Div(a, b) m = Mod(a, b) r = Mod<fmod = 1>(a, b) z = Div(a, zero)"
    session = Model(nodes, "q m r z", **operands).session(device=device)
    quotient, modulus, remainder, by_zero = session.run(None, {"a": a, "b": b})
    # As in NumPy, a division by 0 gives 0, and one that overflows wraps.
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(quotient, a // b)
        np.testing.assert_array_equal(modulus, a % b)
        np.testing.assert_array_equal(remainder, np.fmod(a, b))
    assert not by_zero.any()


def test_integer_division_of_constants_and_sizes_never_traps():
    least = np.iinfo(np.int64).min
    folded = Model("y = Div(a, b) z = Mod(a, b)", "y z", a=ints(7, least), b=ints(0, -1))
    assert [it.tolist() for it in folded.session().run(None, {})] == [[0, least], [0, 0]]

    model = Model("n = Shape(x) y = Div(seven, n)", x=Input("n"), seven=ints(7))
    session = model.session()
    assert session.run(None, model.feed(n=2))[0] == 3
    with pytest.raises(anyshape.Error, match=r"\(Div\)"):
        session.run(None, model.feed(n=0))
