"""Arrays in any form and of any size are either taken as they are meant, or refused."""

import ml_dtypes
import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import helper

import anyshape


def session_of(text, **options):
    return anyshape.InferenceSession(small.parsed(text).SerializeToString(), **options)


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def in_records(x):
    records = np.zeros(x.shape, [("before", np.uint8), ("x", x.dtype)])
    records["x"] = x
    return records["x"]


def big_endian(x):
    return x if x.dtype.kind == "V" else x.astype(x.dtype.newbyteorder(">"))


FORMS = {
    "strided": lambda x: np.stack([x, x], -1)[..., 1],
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "in Fortran's order": lambda x: x.copy(order="F"),
    "unaligned": unaligned,
    "read-only": read_only,
    "in records": in_records,
    "big-endian": big_endian,
    "all at once": lambda x: np.flip(unaligned(big_endian(np.flip(x).T)).T),
}
TYPES = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16, np.int64, np.int16, np.uint8, bool]


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
@pytest.mark.parametrize("dtype", TYPES)
def test_an_array_in_any_form_gives_the_result_of_a_clean_one(device, dtype):
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    name = small.TensorProto.DataType.Name(element).lower()
    session = session_of(
        f"""g ({name}[a, b, c] x, {name} s) => (float[a, b, c] y, {name}[a, b, c] same) {{
            wide = Cast<to = 1>(x)
            step = Cast<to = 1>(s)
            y = Add(wide, step)
            same = Identity(x)
        }}""",
        device=device,
    )
    for shape in [(3, 5, 37), (1, 4, 1), (2, 0, 3)]:
        x = np.random.default_rng(0).integers(0, 3, shape).astype(dtype)
        for title, form in FORMS.items():
            y, same = session.run(None, {"x": form(x), "s": form(np.array(1, dtype))})
            np.testing.assert_array_equal(y, x.astype(np.float32) + 1, title)
            assert (same.dtype, same.shape, same.tobytes()) == (x.dtype, shape, x.tobytes()), title


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_any_byte_but_0_is_true_as_it_is_to_numpy(device):
    session = session_of(
        """g (bool[n] a, bool[n] b) => (bool[n] both, bool[n] other, int32[n] number) {
            both = And(a, b)
            other = Not(a)
            number = Cast<to = 6>(a)
        }""",
        device=device,
    )
    a, b = np.uint8([[0, 1, 2, 255, 4] * 9, [2, 2, 1, 0, 128] * 9]).view(bool)
    both, other, number = session.run(None, {"a": a, "b": b})
    assert both.tolist() == [False, True, True, False, True] * 9
    assert other.tolist() == [True, False, False, False, False] * 9
    assert number.tolist() == [0, 1, 1, 1, 1] * 9


def code_of(session, feed):
    with pytest.raises(anyshape.Error) as caught:
        session.run(None, feed)
    return caught.value.code


@capped(megabytes=512)
def test_sizes_that_overflow_or_find_no_memory_are_errors():
    session = session_of(
        """g (float[n] x, int64[3] shape) => (float[a, b, c] y, float total) {
            y = Expand(x, shape)
            shares = Softmax<axis = 0>(y)
            total = ReduceSum<keepdims = 0>(shares)
        }"""
    )
    one = np.ones(1, np.float32)
    for shape, code in [
        ([2**10, 2**10, 2**10], "out_of_memory"),
        ([2**15, 2**15, 2**15], "out_of_memory"),
        ([2**20, 2**20, 2**20], "out_of_memory"),
        ([2**32, 2**32, 1], "invalid_input"),
        ([2**63 - 1] * 3, "invalid_input"),
        ([0, 2**62, 2**62], "invalid_input"),
        ([-5, 2, 2], "invalid_input"),
        ([-(2**63), 2, 2], "invalid_input"),
    ]:
        assert code_of(session, {"x": one, "shape": shape}) == code, shape
        assert session.run(None, {"x": one, "shape": [2, 3, 4]})[1] == 12


@capped(megabytes=512)
def test_an_input_that_is_too_large_to_copy_is_an_error():
    session = session_of(
        """g (float[n] a, float[m] b) => (float y) {
            first = ReduceSum<keepdims = 0>(a)
            second = ReduceSum<keepdims = 0>(b)
            y = Add(first, second)
        }"""
    )
    for dtype in ("<f4", ">f4"):
        for count in (2**30, 2**45, 2**61 - 1):
            x = np.broadcast_to(np.ones(1, dtype), count)
            assert code_of(session, {"a": x, "b": x}) == "out_of_memory", (dtype, count)
    assert session.run(None, {"a": [1, 2], "b": [4]})[0] == 7


ROWS, COLUMNS = 2**16 + 1, 2**15


def sparse(*shape):
    """Its untouched pages take no memory."""
    x = np.zeros(ROWS * COLUMNS, np.uint8)
    x[[5, 2**31 - 1, 2**31, -1]] = 1, 2, 3, 4
    return x.reshape(shape)


@capped(megabytes=6000, seconds=60)
def test_the_cpu_reads_more_than_2_to_the_31_elements():
    session = session_of(
        """g (uint8[n, m] x, int64[k] rows, int64[k] places) => (most, chosen, picked, last) {
            across = Constant<value = int64[1] {1}>()
            most = ReduceMax<keepdims = 0>(x, across)
            chosen = Gather(x, rows)
            all = Constant<value = int64[1] {-1}>()
            flat = Reshape(x, all)
            picked = Gather(flat, places)
            end = Constant<value = int64[1] {9223372036854775807}>()
            last = Slice(flat, all, end)
        }"""
    )
    x = sparse(ROWS, COLUMNS)
    feed = {"x": x, "rows": [-1, 2**16 - 1], "places": [2**31, -1]}
    most, chosen, picked, last = session.run(None, feed)
    assert {row: most[row] for row in most.nonzero()[0]} == {0: 1, 2**16 - 1: 2, 2**16: 4}
    np.testing.assert_array_equal(chosen, x[feed["rows"]])
    assert (picked.tolist(), last.tolist()) == ([3, 4], [4])


@capped(megabytes=6000, seconds=60)
def test_the_cpu_writes_more_than_2_to_the_31_elements():
    session = session_of("g (uint8[n] x) => (uint8[n] y) { y = BitwiseNot(x) }")
    (y,) = session.run(None, {"x": sparse(-1)})
    assert y[[5, 2**31 - 1, 2**31, -1]].tolist() == [254, 253, 252, 251]
    assert np.count_nonzero(y) == y.size == ROWS * COLUMNS
