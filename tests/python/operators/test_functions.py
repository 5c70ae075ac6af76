"""A model's own functions."""

import numpy as np
import onnx.parser
import pytest
from onnx_models import assert_same, floats, peer_session

import anyshape

FUNCTIONS = """
<domain: "own", opset_import: ["" : 21]>
Leak <slope: float = 0.5> (x, top) => (y, same) {
  t = LeakyRelu <alpha: float = @slope> (x)
  y = Clip(t, , top)
  same = Identity(x)
}
<domain: "own", opset_import: ["" : 21, "own" : 1]>
Either <factor> (x, flag) => (y) {
  y = If (flag) <
    then_branch = a () => (float[n] t) { t, u = own.Leak <slope: float = @factor> (x) },
    else_branch = b () => (float[n] e) { e = Neg(x) }>
}
<domain: "own", opset_import: ["" : 21]>
Square (x) => (y) { y = MatMul(x, x) }
"""


def model(nodes: str, more: str = "") -> bytes:
    header = '<ir_version: 10, opset_import: ["" : 21, "own" : 1]>'
    graph = f"g (float[n] x, bool flag, float top) => (float[n] y) {{ {nodes} }}"
    return onnx.parser.parse_model(f"{header} {graph} {FUNCTIONS} {more}").SerializeToString()


def test_calls_nest_and_pass_attributes_and_optional_inputs():
    source = model("""t, u = own.Leak(x, top) v = own.Either <factor = 0.25> (t, flag)
                      w, z = own.Leak <slope = 3.0> (v) y = Add(w, u)""")
    session, peer = anyshape.InferenceSession(source), peer_session(source)
    for x, flag in ((floats(-4, 1, 9), True), (floats(2), False)):
        feed = {"x": x, "flag": np.array(flag), "top": np.array(5, np.float32)}
        assert_same(session.run(None, feed)[0], peer.run(None, feed)[0])


def test_an_error_names_the_call():
    with pytest.raises(anyshape.Error, match=r"node 'Square 0/0' \(MatMul\)"):
        anyshape.InferenceSession(model("y = own.Square(top)"))


def test_recursion_is_refused():
    again = '<domain: "own", opset_import: ["own" : 1]> Again (x) => (y) { y = own.Again(x) }'
    with pytest.raises(anyshape.Error, match="call themselves"):
        anyshape.InferenceSession(model("y = own.Again(x)", again))
