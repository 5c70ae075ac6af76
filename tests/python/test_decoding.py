"""A cache grows in place. That no kernel copies it is counted in tests/compiler/growth_test.cpp."""

import re

import numpy as np
import onnx
import pytest
from test_tensor import model_of, numbers, session_of

import anyshape
from anyshape import Tensor

STEP = """
step (float[b, 2, new, 4] x, float[b, 2, old, 4] k, float[b, 2, old, 4] v)
    => (float[b, 2, new, 4] y, float[b, 2, all, 4] keys, float[b, 2, all, 4] values) {
    fresh = Tanh(x)
    keys = Concat<axis = 2>(k, fresh)
    values = Concat<axis = -2>(v, x)
    turned = Transpose<perm = [0, 1, 3, 2]>(keys)
    scores = MatMul(x, turned)
    weights = Softmax(scores)
    y = MatMul(weights, values)
}
"""

# The past has other readers, the present other outputs, and a size comes from data.
BUSY = """
busy (float[b, old] past, float[b, new] x)
    => (float[b, all] present, float[b, all] twin, float[n] flat,
        float[b, m] both, int64[2, f] at) {
    present = Concat<axis = 1>(past, x)
    twin = Identity(present)
    any = Constant<value = int64[1] {-1}>()
    flat = Reshape(present, any)
    both = Concat<axis = 1>(past, past)
    at = NonZero(present)
}
"""

# The total length comes from the mask's shape, as in the files that ONNX Runtime's tools write.
GROUPED = """
grouped (float[b, new, 32] x, float[b, 1, old, 8] k, float[b, 1, old, 8] v, int32[b, all] mask)
    => (float[b, new, 16] y, float[b, 1, any, 8] keys, float[b, 1, any, 8] values)
    <int64[1] axis = {1}, int64 length = {1}, int32 one = {1}> {
    count = ReduceSum<keepdims = 0>(mask, axis)
    last = Sub(count, one)
    shape = Shape(mask)
    size = Gather(shape, length)
    total = Cast<to = 6>(size)
    y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
        x, "", "", k, v, last, total)
}
"""

HALVES = """
halves (float16[b, new, 8] x, float16[b, 2, old, 4] k, float16[b, 2, old, 4] v, int32[b] last,
        int32[b, all] mask)
    => (float16[b, new, 8] y, float16[b, 2, any, 4] keys, float16[b, 2, any, 4] values)
    <int64 length = {1}> {
    shape = Shape(mask)
    size = Gather(shape, length)
    total = Cast<to = 6>(size)
    y, keys, values = NODE
}
"""

# Only `a` is given back with nothing else reading it, and in the same order.
WRITTEN = """
written (float[n, n] a, float[n, n] b, float[n, n] c, int64[m, 2] at, float[m] x)
    => (float[n, n] next_a, float[n, n] next_b, float[n, n] next_c, float[n, n] change) {
    next_a = ScatterND(a, at, x)
    next_b = ScatterND(b, at, x)
    change = Sub(next_b, b)
    turned = Transpose(c)
    next_c = ScatterND(turned, at, x)
}
"""

pytestmark = pytest.mark.parametrize("device", ["cpu", "vulkan"])


def attend(x, keys, values):
    weights = np.exp(np.float64(x) @ keys.swapaxes(2, 3))
    return weights / weights.sum(-1, keepdims=True) @ values


def test_a_cache_grows_from_nothing_and_leaves_its_room_alone(device):
    session = session_of(STEP, device)
    for batch, room in ((1, 9), (3, 23)):
        tokens = numbers(batch, 2, 9, 4) / 4
        expected = np.full((2, batch, 2, room, 4), np.nan, np.float32)
        keys, values = cache = Tensor(expected, device)
        for start, end in ((0, 5), (5, 6), (6, 6), (6, 7), (7, 9)):
            x = tokens[:, :, start:end]
            feed = {"x": x, "k": keys[:, :, :start], "v": values[:, :, :start]}
            out = {"keys": keys[:, :, :end], "values": values[:, :, :end]}
            (y,) = session.run(["y"], feed, out=out)
            expected[:, :, :, start:end] = np.tanh(x), x
            np.testing.assert_allclose(cache.numpy(), expected, atol=1e-6)
            np.testing.assert_allclose(y, attend(x, *expected[:, :, :, :end]), atol=1e-5)


def test_a_cache_that_is_not_in_place_is_copied_there(device):
    session = session_of(STEP, device)
    x = numbers(2, 2, 1, 4) / 4
    same, present = np.s_[:, :, :3], np.s_[:, :, :4]
    # Elsewhere, shifted either way, with another stride, and with other room than the values.
    for room, past, place in (
        (8, np.s_[:, :, 5:], present),
        (8, np.s_[:, :, 1:4], present),
        (8, same, np.s_[:, :, 1:5]),
        (8, np.s_[:, :, :6:2], present),
        (8, np.s_[:, :, :6:2], np.s_[:, :, ::2]),
        (6, same, present),
    ):
        k, v = numbers(2, 2, room, 4) / 4, -numbers(2, 2, 8, 4)
        keys, values = Tensor(k, device), Tensor(v, device)
        feed = {"x": x, "k": keys[past], "v": values[same]}
        (y,) = session.run(["y"], feed, out={"keys": keys[place], "values": values[present]})
        k[place] = np.concatenate([k[past], np.tanh(x)], 2)
        v[:, :, 3:4] = x
        np.testing.assert_allclose(keys.numpy(), k, atol=1e-6)
        np.testing.assert_array_equal(values.numpy(), v)
        np.testing.assert_allclose(y, attend(x, k[place], v[present]), atol=1e-5)


def test_a_cache_may_have_other_users_and_is_checked_before_it_is_written(device):
    session = session_of(BUSY, device)
    for batch in (1, 3):
        array = numbers(batch, 7)
        cache = Tensor(array, device)
        # What is appended lies where it will be overwritten.
        feed = {"past": cache[:, :3], "x": cache[:, 4:2:-1]}
        for wrong in (4, 6):
            with pytest.raises(anyshape.Error, match=rf"has the shape \[{batch}, 5\], but"):
                session.run(None, feed, out={"present": cache[:, :wrong]})
        _, twin, flat, both, at = session.run(None, feed, out={"present": cache[:, :5]})
        array[:, 3:5] = array[:, 4:2:-1]
        np.testing.assert_array_equal(cache.numpy(), array)
        np.testing.assert_array_equal(twin, array[:, :5])
        np.testing.assert_array_equal(flat, array[:, :5].ravel())
        np.testing.assert_array_equal(both, np.tile(array[:, :3], 2))
        np.testing.assert_array_equal(at, np.nonzero(twin))


def growing_inputs(command, text, folder):
    onnx.save(model_of(text), folder / "model.onnx")
    return re.findall("input '(.*)' grows into", command("inspect", folder / "model.onnx").stdout)


def test_the_cache_of_grouped_attention_grows_in_place(device, command, tmp_path):
    assert growing_inputs(command, GROUPED, tmp_path) == ["k", "v"]
    session = session_of(GROUPED, device)
    tokens = numbers(2, 5, 32) / 8
    # The past is either as long as the text so far, or the whole of the room.
    for least in (0, 7):
        k, v = np.zeros((2, 2, 1, least, 8), np.float32)
        keys, values = Tensor(np.zeros((2, 2, 1, 7, 8), np.float32), device)
        for start, end in ((0, 3), (3, 4), (4, 5)):
            feed = {"x": tokens[:, start:end], "mask": np.ones((2, end), np.int32)}
            past, present = np.s_[:, :, : max(start, least)], np.s_[:, :, : max(end, least)]
            out = {"keys": keys[present], "values": values[present]}
            in_place = session.run(None, feed | {"k": keys[past], "v": values[past]}, out=out)
            _, k, v = copied = session.run(None, feed | {"k": k, "v": v})
            for got, wanted in zip(in_place, copied, strict=True):
                np.testing.assert_array_equal(np.asarray(got), wanted)
        np.testing.assert_array_equal(k[:, 0, :5], tokens[:, :, 16:24])


@pytest.mark.parametrize(
    "node",
    [
        'Attention<q_num_heads = 2, kv_num_heads = 2>(x, x, x, "", k, v)',
        'com.microsoft.MultiHeadAttention<num_heads = 2>(x, x, x, "", "", "", k, v)',
        "com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2>"
        "(x, x, x, k, v, last, total)",
    ],
    ids=lambda node: node.partition("<")[0],
)
def test_a_float16_cache_grows_in_place(node, device, command, tmp_path):
    text = HALVES.replace("NODE", node)
    assert growing_inputs(command, text, tmp_path) == ["k", "v"]
    x, expected = np.float16(numbers(2, 1, 8) / 8), np.float16(numbers(2, 2, 2, 6, 4) / 8)
    keys, values = cache = Tensor(expected, device)
    feed = {"x": x, "k": keys[:, :, :3], "v": values[:, :, :3], "last": [3, 3]}
    out = {"keys": keys[:, :, :4], "values": values[:, :, :4]}
    (y,) = session_of(text, device).run(["y"], feed | {"mask": [[1] * 4] * 2}, out=out)
    expected[:, :, :, 3:4] = heads = x.reshape(2, 2, 1, 4)
    np.testing.assert_array_equal(cache.numpy(), expected, strict=True)
    wanted = attend(heads / 2, *expected[:, :, :, :4])
    np.testing.assert_allclose(y, wanted.reshape(2, 1, 8), atol=1e-3)


def test_an_input_is_overwritten_only_if_nothing_needs_what_it_held(device, command, tmp_path):
    assert growing_inputs(command, WRITTEN, tmp_path) == ["a"]
    array = numbers(3, 4, 4)
    tensor = Tensor(array, device)
    feed = dict(zip("abc", tensor, strict=True))
    out = {f"next_{name}": place for name, place in feed.items()}
    feed |= {"at": [[0, 1], [3, 2]], "x": [20.0, 30.0]}
    (change,) = session_of(WRITTEN, device).run(["change"], feed, out=out)
    expected = np.stack([array[0], array[1], array[2].T])
    expected[:, [0, 3], [1, 2]] = 20, 30
    np.testing.assert_array_equal(tensor.numpy(), expected)
    np.testing.assert_array_equal(change, expected[1] - array[1])
