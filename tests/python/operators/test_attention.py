"""ONNX's attention operators and those of com.microsoft, each at several sizes from one session."""

import json

import numpy as np
import pytest
from onnx_models import Input, Model, assert_same, peer_session, single, weights

import anyshape

TOKENS = [(1, 1), (2, 5), (1, 37)]
WITH_PAST = [(1, 4, 0, 4), (2, 1, 6, 7), (1, 19, 18, 37)]


def lengths(*values):
    return np.array(values, np.int32)


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1, "scale": 0.3}])
def test_attention_with_shared_heads_and_a_past(attributes):
    new = Input("b s 16"), Input("b s 8"), Input("b s 12")
    operands = *new, Input("s t"), Input("b 2 p 4"), Input("b 2 p 6")
    model = single(
        "Attention", *operands, outputs=3, opset=23, q_num_heads=4, kv_num_heads=2, **attributes
    )
    model.check("b s p t", WITH_PAST)


def test_attention_across_sequences_with_a_bool_mask():
    operands = (
        Input("b h s 8"),
        Input("b h t 8"),
        Input("b h t 3"),
        Input("b 1 s t", np.bool_, -1, 9),
    )
    single("Attention", *operands, opset=23).check("b h s t", [(1, 1, 1, 9), (2, 3, 7, 20)])


def test_causal_attention_is_one_kernel(command, tmp_path):
    x = Input("b 4 s 16")
    (tmp_path / "m.onnx").write_bytes(single("Attention", x, x, x, opset=23, is_causal=1).bytes)
    report = command("inspect", tmp_path / "m.onnx", "--dim", "b=1", "--dim", "s=64", "--json")
    assert json.loads(report.stdout)["dispatches"] == 1


@pytest.mark.parametrize("attributes", [{}, {"interleaved": 1}, {"rotary_embedding_dim": 4}])
def test_rotary_embedding(attributes):
    pairs = attributes.get("rotary_embedding_dim", 8) // 2
    tables = weights(50, pairs), weights(50, pairs, low=0)
    x, positions = Input("b s 24"), Input("b s", np.int64, 0, 50)
    single("RotaryEmbedding", x, *tables, positions, opset=23, num_heads=3, **attributes).check(
        "b s", TOKENS
    )
    single("com.microsoft.RotaryEmbedding", x, positions, *tables, num_heads=3, **attributes).check(
        "b s", TOKENS
    )


def test_rotary_embedding_from_a_first_position():
    operands = Input("b s 24"), Input("1", np.int64, 0, 9), weights(40, 4), weights(40, 4, low=0)
    model = single("com.microsoft.RotaryEmbedding", *operands)
    model.check("b s", [(1, 1), (2, 5)])
    with pytest.raises(anyshape.Error, match="outside its table of 40"):
        model.session().run(None, model.feed(b=1, s=41))


@pytest.mark.parametrize(
    "mask",
    [
        None,
        Input("b", np.int32, 1, 2),
        Input("b s", np.int32, 0, 2),
        Input("b s s", np.int32, 0, 2),
    ],
)
def test_microsoft_attention(mask):
    operands = Input("b s 10"), weights(10, 28) / 2, weights(28), mask, None, Input("1 2 s s")
    model = single("com.microsoft.Attention", *operands, num_heads=2, qkv_hidden_sizes=[8, 8, 12])
    # Under a wholly masked row the scores keep only three digits beside the -10000.
    model.check("b s", TOKENS, atol=2e-3)


def test_microsoft_attention_with_a_past():
    operands = Input("b s 8"), weights(8, 24), weights(24), None, Input("2 b 2 p 4")
    model = single("com.microsoft.Attention", *operands, outputs=2, num_heads=2, unidirectional=1)
    model.check("b s p t", WITH_PAST)


def test_multi_head_attention_with_a_past():
    x, past = Input("b s 8"), Input("b 2 p 4")
    operands = x, x, x, weights(24), Input("b t", np.int32), Input("b 1 s t"), past, past
    model = single(
        "com.microsoft.MultiHeadAttention", *operands, outputs=3, num_heads=2, unidirectional=1
    )
    model.check(
        "b s p t",
        WITH_PAST,
        fill=lambda b, t, **_: {
            "e": np.resize(lengths(1, 1, 0), (b, t)) | np.eye(1, t, dtype=np.int32)
        },
    )


@pytest.mark.parametrize("shape", ["b t 8", "b 2 t 4"])
def test_multi_head_attention_across_sequences(shape):
    operands = Input("b s 8"), Input(shape), Input(shape)
    model = single("com.microsoft.MultiHeadAttention", *operands, num_heads=2, scale=0.7)
    model.check("b s t", [(1, 1, 1), (2, 5, 23)])


def grouped(packed=False, extra=(), **attributes) -> Model:
    new = (Input("b s 128"), None, None) if packed else (Input("b s 64"), *[Input("b s 32")] * 2)
    cache = Input("b 2 p 16"), Input("b 2 p 16"), Input("b", np.int32), Input("", np.int32)
    operator = "com.microsoft.GroupQueryAttention"
    return single(
        operator, *new, *cache, *extra, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


TABLES = weights(40, 8), weights(40, 8, low=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"packed": True, "extra": TABLES, "do_rotary": 1},
        {
            "extra": (*TABLES, Input("b s", np.int64, 0, 40)),
            "do_rotary": 1,
            "rotary_interleaved": 1,
        },
        {"causal": 0},
        {"local_window_size": 3, "softcap": 2.0, "smooth_softmax": 1},
        {"extra": (None, None, None, Input("1 4 s t"), weights(4)), "scale": 0.2},
    ],
)
def test_group_query_attention(options):
    def fill(b, t, **_):
        return {"f": lengths(*[t - 1] * b), "g": np.array(t, np.int32)}

    grouped(**options).check("b s p t", WITH_PAST, fill=fill)


def test_group_query_attention_writes_each_sequence_at_its_own_length_in_a_roomy_cache():
    model = grouped(extra=TABLES, do_rotary=1)
    feed = model.feed(b=2, s=1, p=12) | {"f": lengths(7, 3), "g": np.array(8, np.int32)}
    got, wanted = model.session().run(None, feed), peer_session(model.bytes).run(None, feed)
    assert_same(got[0], wanted[0])
    for cache, wanted_cache in zip(got[1:], wanted[1:], strict=True):
        assert cache.shape == wanted_cache.shape
        assert_same(cache[0, :, :8], wanted_cache[0, :, :8])
        assert_same(cache[1, :, :4], wanted_cache[1, :, :4])
    with pytest.raises(anyshape.Error, match="GroupQueryAttention"):
        model.session().run(None, feed | {"f": lengths(7, 30)})
