"""Scans, sorts and scatters, each compiled once for all sizes."""

import numpy as np
import pytest
from onnx_models import Input, Model, assert_same, ints, single

import anyshape

LENGTHS = [0, 1, 2, 255, 256, 257, 4097, 1_000_003]
SHAPES = [(1, length) for length in LENGTHS] + [(70_000, 5), (3, 40_000), (0, 7), (37, 100)]
COMBINE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}

on_each_device = pytest.mark.parametrize("device", ["cpu", "vulkan"])


def small_integers(shape, dtype=np.float32, limit=8):
    return np.random.default_rng(shape).integers(-limit, limit + 1, shape).astype(dtype)


def argsort_model(dtype=np.float32, **attributes):
    settings = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    nodes = f"k = Shape<start = 1>(x)  values, positions = TopK<{settings}>(x, k)"
    return Model(nodes, "values positions", x=Input("rows n", dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@on_each_device
def test_cumulative_sum_is_exact_at_every_length(device, dtype):
    session = single("CumSum", Input("rows n", dtype), np.int64(1)).session(device=device)
    for shape in SHAPES:
        x = small_integers(shape, dtype)
        np.testing.assert_array_equal(session.run(None, {"a": x})[0], np.cumsum(x, 1), str(shape))


@on_each_device
def test_argsort_is_exact_and_stable_at_every_length(device):
    session = argsort_model(largest=0).session(device=device)
    for shape in SHAPES:
        x = small_integers(shape, limit=shape[1] // 3 + 1)
        values, positions = session.run(None, {"x": x})
        assert_same(positions, np.argsort(x, 1, kind="stable"), str(shape))
        np.testing.assert_array_equal(values, np.sort(x, 1))


@pytest.mark.parametrize(("exclusive", "reverse"), [(1, 0), (0, 1), (1, 1)])
@on_each_device
def test_cumulative_sum_takes_its_axis_at_run_time(device, exclusive, reverse):
    operands = Input("l m n", np.int32), Input("", np.int64)
    session = single("CumSum", *operands, exclusive=exclusive, reverse=reverse).session(
        device=device
    )
    for shape in [(3, 1, 5), (2, 0, 4), (2, 20_000, 3), (40, 33, 35)]:
        x = small_integers(shape, np.int32)
        for axis in [0, 1, -1]:
            turned = np.flip(x, axis) if reverse else x
            sums = np.cumsum(turned, axis, np.int32) - exclusive * turned
            (got,) = session.run(None, {"a": x, "b": np.array(axis)})
            assert_same(got, np.flip(sums, axis) if reverse else sums, f"{shape} {axis}")
    with pytest.raises(anyshape.Error, match="axis 3 is outside a rank of 3"):
        session.run(None, {"a": x, "b": np.array(3)})


@on_each_device
def test_an_exclusive_product_survives_a_zero(device):
    session = single("CumProd", Input("n"), np.int64(0), exclusive=1, opset=26).session(
        device=device
    )
    (got,) = session.run(None, {"a": np.float32([2, 3, 0, 5])})
    assert_same(got, np.float32([1, 2, 6, 0]))


@on_each_device
def test_top_k_takes_k_at_run_time_and_the_lower_index_wins_a_tie(device):
    model = single("TopK", Input("n m", np.int64), Input("1", np.int64), axis=0, outputs=2)
    session = model.session(device=device)
    for shape, counts in [((9, 4), [0, 1, 9]), ((50_000, 2), [1, 5, 3000, 4097])]:
        x = small_integers(shape, np.int64, 500) << 40
        order = np.argsort(-x, 0, kind="stable")
        for k in counts:
            values, positions = session.run(None, {"a": x, "b": ints(k)})
            assert_same(positions, order[:k], f"{shape} {k}")
            assert_same(values, np.take_along_axis(x, order[:k], 0))
    for k in [-1, 50_001]:
        with pytest.raises(anyshape.Error, match=f"it would take {k} of 50000 elements"):
            session.run(None, {"a": x, "b": ints(k)})


@on_each_device
def test_a_sort_puts_nan_last_and_takes_both_zeros_as_equal(device):
    x = np.float32([[np.nan, 0.0, np.inf, -0.0, -np.nan, -np.inf, 1e-42, 0.0, -1e-42]])
    _, positions = argsort_model(largest=0).session(device=device).run(None, {"x": x})
    assert positions.tolist() == [[5, 8, 1, 3, 7, 6, 2, 0, 4]]


def scattered(data, index, updates, reduction):
    result = data.copy()
    if reduction == "none":
        result[index] = updates
    else:
        COMBINE[reduction].at(result, index, updates)
    return result


@pytest.mark.parametrize("reduction", ["none", *COMBINE])
@on_each_device
def test_scatter_elements_applies_duplicates_in_order(device, reduction):
    operands = Input("r n", np.int32), Input("s m", np.int64), Input("s m", np.int32)
    session = single("ScatterElements", *operands, axis=1, reduction=reduction).session(
        device=device
    )
    for rows, room, count in [(3, 5, 0), (3, 5, 9), (2, 1, 5000), (2, 700, 20_000), (9000, 3, 4)]:
        data = small_integers((rows + 1, room), np.int32)
        indices = np.random.default_rng(count).integers(-room, room, (rows, count))
        updates = small_integers((rows, count), np.int32, 1000) | 1
        (got,) = session.run(None, {"a": data, "b": indices, "c": updates})
        index = (np.arange(rows)[:, None], indices)
        assert_same(got, scattered(data, index, updates, reduction), f"{count} updates")


@pytest.mark.parametrize("reduction", ["none", "add"])
@on_each_device
def test_scatter_nd_writes_slices(device, reduction):
    operands = Input("p q w"), Input("m 2 2", np.int64), Input("m 2 w")
    session = single("ScatterND", *operands, reduction=reduction).session(device=device)
    for count, width in [(0, 3), (1, 1), (7, 300), (3000, 5), (4, 0)]:
        data = small_integers((4, 9, width))
        indices = np.random.default_rng(count).integers([-4, -9], [4, 9], (count, 2, 2))
        updates = small_integers((count, 2, width))
        (got,) = session.run(None, {"a": data, "b": indices, "c": updates})
        index = (indices[..., 0], indices[..., 1])
        assert_same(got, scattered(data, index, updates, reduction), f"{count} updates")


@on_each_device
def test_a_scatter_refuses_a_bad_index(device):
    model = single("ScatterElements", Input("n"), Input("m", np.int64), Input("m"))
    session = model.session(device=device)
    for room, index, message in [(3, 3, "index 3"), (3, -4, "index -4"), (0, 0, "of 0 rows")]:
        feed = {"a": np.zeros(room, np.float32), "b": ints(index), "c": np.float32([1])}
        with pytest.raises(anyshape.Error, match=f"ScatterElements.*{message}"):
            session.run(None, feed)


@pytest.mark.parametrize("mode", ["linear", "circular"])
@on_each_device
def test_tensor_scatter_writes_each_sequence_at_its_own_place(device, mode):
    operands = Input("b 2 room 3"), Input("b 2 steps 3"), Input("b", np.int64)
    session = single("TensorScatter", *operands, mode=mode, opset=24).session(device=device)
    cache, updates = small_integers((2, 2, 5, 3)), small_integers((2, 2, 2, 3))
    feed = {"a": cache, "b": updates, "c": ints(1, 4)}
    if mode == "linear":
        with pytest.raises(anyshape.Error, match=r"TensorScatter.*index 5"):
            session.run(None, feed)
        feed["c"] = ints(1, 3)
    wanted = cache.copy()
    for batch, start in enumerate(feed["c"]):
        wanted[batch][:, [start, (start + 1) % 5]] = updates[batch]
    assert_same(session.run(None, feed)[0], wanted)


def test_max_unpool_undoes_a_pool():
    window = "kernel_shape = [2, 2], strides = [2, 2]"
    nodes = f"p, i = MaxPool<{window}>(x)  s = Shape(x)  y = MaxUnpool<{window}>(p, i, s)"
    Model(nodes, x=Input("n 3 h w")).check("n h w", [(1, 2, 2), (2, 7, 10)])
