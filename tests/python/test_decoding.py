"""A cache grows in place. That no kernel copies it is counted in tests/compiler/growth_test.cpp."""

import numpy as np
import pytest
from test_tensor import numbers, session_of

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
