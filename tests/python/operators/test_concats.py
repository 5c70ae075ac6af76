"""Concats whose parts are computed in their places."""

import pytest
from onnx_models import Input, Model, ints, weights

CONVOLUTIONS = {f"w{i}": weights(8, 8 * i, 1, 1) for i in (1, 2, 3, 4)}
NETWORKS = {
    "nested": """
        a = Conv(x, w1) b = Conv(a, w1) ab = Concat<axis = 1>(a, b)
        c = Conv(ab, w2) abc = Concat<axis = 1>(ab, c)
        d = Conv(abc, w3) abcd = Concat<axis = 1>(abc, d) last = Conv(abcd, w4)""",
    "flat": """
        a = Conv(x, w1) b = Conv(a, w1) ab = Concat<axis = 1>(a, b)
        c = Conv(ab, w2) abc = Concat<axis = 1>(a, b, c)
        d = Conv(abc, w3) abcd = Concat<axis = 1>(a, b, c, d) last = Conv(abcd, w4)""",
    "split": """
        both = Conv(x, wide) a, b = Split<axis = 1, num_outputs = 2>(both)
        c = Conv(b, w1) d = Conv(c, w1) abcd = Concat<axis = 1>(a, b, c, d)
        last = Conv(abcd, w4)""",
}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_densely_connected_block_copies_nothing(name, command, tmp_path):
    nodes = NETWORKS[name] + " y = GlobalMaxPool(last)"
    model = Model(nodes, x=Input("n 8 h w"), wide=weights(16, 8, 1, 1), **CONVOLUTIONS)
    model.check("n h w", [(1, 1, 1), (2, 5, 7)], atol=1e-4)
    (tmp_path / "model.onnx").write_bytes(model.bytes)
    assert (
        "part is stored elsewhere"
        not in command("inspect", tmp_path / "model.onnx", "--json").stdout
    )


def test_an_inner_concat_may_be_an_output_too():
    nodes = """
        a = Exp(x) b = Neg(x) y = Concat<axis = 1>(a, b) c = Abs(x)
        z = Concat<axis = 1>(y, c) w = Concat<axis = 1>(c, y)"""
    Model(nodes, "y z w", x=Input("n 3")).check("n", [0, 1, 4])


def test_a_loop_appends_a_concat_that_is_also_read():
    nodes = """
        y, total = Loop<body = step (int64 i, bool going, float[m] list, float[1] sum)
                => (bool on, float[k] longer, float[1] more) {
            on = Identity(going) a = Add(x, sum) b = Neg(a) pair = Concat<axis = 0>(a, b)
            most = ReduceMax(pair) more = Add(sum, most)
            longer = Concat<axis = 0>(list, pair)
        }>(count, , x, zero)"""
    model = Model(nodes, "y total", x=Input("n"), count=ints(6), zero=weights(1))
    model.check("n", [1, 50])
