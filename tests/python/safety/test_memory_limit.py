"""What `memory_limit` counts and what it does not: see docs/limits.md."""

import numpy as np
import small_models as small
from test_threads import code_of, session_of

MIB = 1 << 20
TOTAL = "g (float[n] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }"


def code_at(limit, text, x):
    session = session_of(small.parsed(text), threads=1, memory_limit=limit)
    return code_of(session.run, None, {"x": x})


def test_an_input_counts_only_if_it_is_copied():
    x = np.ones(2 * MIB, np.float32)
    assert code_at(MIB, TOTAL, x) is None
    assert code_at(MIB, TOTAL, x[::2]) == "out_of_memory"
    assert code_at(5 * MIB, TOTAL, x[::2]) is None


def test_an_output_counts_only_while_its_run_is_in_flight():
    text, x = "g (float[n] x) => (float[n] y) { y = Neg(x) }", np.ones(MIB, np.float32)
    assert code_at(3 * MIB, text, x) == "out_of_memory"
    session = session_of(small.parsed(text), threads=1, memory_limit=5 * MIB)
    assert all((y == -1).all() for (y,) in [session.run(None, {"x": x}) for _ in range(4)])


def test_each_threads_scratch_counts():
    # One row of shares is all that the kernel keeps.
    model = small.parsed("""g (float[n, m] x) => (y) {
        shares = Softmax(x)
        y = ReduceMax<keepdims = 0>(shares, across)
        across = Constant<value = int64[1] {1}>()
    }""")
    feed = {"x": np.ones((1, MIB // 4), np.float32)}
    for threads, code in [(1, None), (64, "out_of_memory")]:
        session = session_of(model, threads=threads, memory_limit=32 * MIB)
        assert code_of(session.run, None, feed) == code


def test_weights_and_their_packing_do_not_count():
    nodes = [small.helper.make_node("MatMul", ["x", "w"], ["y"])]
    ports = [small.tensor("x", ["n", 1024])], [small.tensor("y", ["n", 1024])]
    model = small.model_of(nodes, *ports, w=np.ones((1024, 1024), np.float32))
    session = session_of(model, threads=1, memory_limit=MIB)
    assert (session.run(None, {"x": np.ones((2, 1024), np.float32)})[0] == 1024).all()
