"""The forms of a KV cache: of fixed capacity, a sliding window, quantised, or shared by beams."""

import numpy as np
import onnx
import pytest
from onnx_models import Input, assert_same, peer_session, single, weights

import anyshape

NEW = Input("b s 64"), Input("b s 32"), Input("b s 32")
COUNTS = Input("b", np.int32)
TOTAL = Input("", np.int32)
TABLES = weights(64, 8), weights(64, 8, low=0)


def grouped(*extra, cache=Input("b 2 p 16"), outputs=3, **attributes):  # noqa: B008
    operands = *NEW, cache, cache, COUNTS, TOTAL, *extra
    heads = {"num_heads": 4, "kv_num_heads": 2}
    return single(
        "com.microsoft.GroupQueryAttention", *operands, outputs=outputs, **heads, **attributes
    )


def assert_decodes_alike(model, steps, capacity, resident=lambda total: total, atol=1e-5):
    """Each engine has a cache of its own. A step is a number of tokens."""
    engines = model.session(), peer_session(model.bytes)
    caches, total = [{}, {}], 0
    for tokens in steps:
        total += tokens
        feed = model.feed(b=1, s=tokens, p=capacity, t=total)
        feed |= {"f": np.int32([total - 1]), "g": np.array(total, np.int32)}
        got, wanted = (it.run(None, feed | own) for it, own in zip(engines, caches, strict=True))
        caches = [{"d": results[1], "e": results[2]} for results in (got, wanted)]
        assert_same(got[0], wanted[0], f"after {total} tokens", atol)
        for name in "de":
            ours, theirs = (own[name] for own in caches)
            assert ours.shape == theirs.shape
            assert_same(ours[:, :, : resident(total)], theirs[:, :, : resident(total)])


@pytest.mark.parametrize("capacity", [4, 7])
@pytest.mark.parametrize("extra", [TABLES, (*TABLES, None, Input("1 4 s t"), weights(4))])
def test_a_sliding_window_evicts_old_tokens(capacity, extra):
    model = grouped(*extra, do_rotary=1, local_window_size=4, sliding_window_cache=1)

    def resident(total):
        return total if total < 4 else 4 + (total - 4) % (capacity - 3)

    for steps in ([2, 1, 1, 1, 1, 1, 1, 1, 3, 11, 1], [13, 1, 2]):
        assert_decodes_alike(model, steps, capacity, resident)


def test_a_sliding_window_must_fit_its_cache():
    model = grouped(local_window_size=4, sliding_window_cache=1)
    feed = model.feed(b=1, s=1, p=3) | {"f": np.int32([0]), "g": np.array(1, np.int32)}
    with pytest.raises(anyshape.Error, match="room for 3 tokens of a window of 4"):
        model.session().run(None, feed)


@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("bits", [8, 4])
def test_a_quantised_cache(bits, kind):
    scale = weights(*([1] if kind == "PER_TENSOR" else [1, 2, 1, 16]), low=0.5) * 4 / 2**bits
    cache = Input("b 2 p 16", np.int8) if bits == 8 else Input("b 2 p 8", np.uint8, 0, 256)
    form = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": bits}
    model = grouped(*[None] * 5, scale, scale * 2, cache=cache, **form)
    assert_decodes_alike(model, [5, 1, 3], 12, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"local_window_size": 4, "sliding_window_cache": 1}])
def test_padded_queries(options):
    model = grouped(*TABLES, *[None] * 7, COUNTS, do_rotary=1, **options)
    fresh, totals = np.int32([4, 2, 0]), np.int32([9, 2, 3])
    feed = model.feed(b=3, s=4, p=6 if options else 12)
    feed |= {"f": totals - 1, "g": np.array(12, np.int32), "q": fresh}
    got, wanted = model.session().run(None, feed), peer_session(model.bytes).run(None, feed)
    for row, (count, total) in enumerate(zip(fresh, totals, strict=True)):
        assert_same(got[0][row, :count], wanted[0][row, :count])
        assert_same(got[1][row, :, :total], wanted[1][row, :, :total])


@pytest.mark.parametrize("which", [1, 2])
def test_the_scores_of_grouped_attention(which):
    def fill(t, **_):
        return {"f": np.int32([t - 1]), "g": np.array(t, np.int32)}

    grouped(outputs=4, qk_output=which, softcap=3.0).check(
        "b s p t", [(1, 5, 0, 5), (1, 1, 6, 7)], fill=fill
    )


def test_sparse_attention():
    starts = np.int32([[0, 1, 3, 5], [0, 1, 2, 4]])
    columns = np.int32([[0, 0, 1, 1, 2], [0, 1, 0, 2, -1]])
    cache = Input("b 2 48 16")
    operands = *NEW, cache, cache, starts, columns, TOTAL, COUNTS
    heads = {"num_heads": 4, "kv_num_heads": 2}
    model = single(
        "com.microsoft.SparseAttention", *operands, outputs=3, sparse_block_size=16, **heads
    )
    seen = np.array([[[1, 0, 0], [1, 1, 0], [0, 1, 1]], [[1, 0, 0], [0, 1, 0], [1, 0, 1]]] * 2)
    bias = np.where(seen, 0, -np.inf).astype(np.float32).repeat(16, 1).repeat(16, 2)[None]
    dense = peer_session(grouped(None, None, None, Input("1 4 s t")).bytes)
    for tokens, total in ((40, 40), (1, 35)):
        feed, scalar = model.feed(b=1, s=tokens), np.array(total, np.int32)
        rows = np.ascontiguousarray(bias[:, :, total - tokens : total, :total])
        wanted = dense.run(
            None,
            {k: feed[k] for k in "abcde"} | {"f": np.int32([total - 1]), "g": scalar, "k": rows},
        )
        assert_same(
            model.session().run(None, feed | {"h": scalar, "i": np.int32([total])})[0], wanted[0]
        )


@pytest.mark.parametrize("beams", [None, Input("1 b 9", np.int32, 0, 3)])
def test_a_decoder_writes_into_a_cache_that_its_beams_share(beams):
    new, cache = Input("b 1 64"), Input("b 2 9 32")
    width = None if beams is None else np.int32([3])
    operands = (
        new,
        new,
        new,
        None,
        None,
        cache,
        cache,
        Input("1", np.int32),
        width,
        beams,
        weights(192),
    )
    model = single(
        "com.microsoft.DecoderMaskedMultiHeadAttention",
        *operands,
        outputs=3,
        num_heads=2,
        past_present_share_buffer=1,
    )
    session, peer = model.session(), peer_session(model.bytes)
    for past in (0, 4, 8):
        feed = model.feed(b=3) | {"h": np.int32([past])}
        for got, wanted in zip(session.run(None, feed), peer.run(None, feed), strict=True):
            assert_same(got, wanted)
    with pytest.raises(anyshape.Error, match="10 tokens, but its cache has room for 9"):
        session.run(None, feed | {"h": np.int32([9])})


def test_the_scores_of_multi_head_attention():
    operands = Input("b s 8"), Input("b t 8"), Input("b t 8"), None, None, None
    past = Input("b 2 3 4")
    model = single(
        "com.microsoft.MultiHeadAttention", *operands, past, past, outputs=4, num_heads=2
    )
    declared = onnx.load_from_string(model.bytes)
    declared.graph.output[3].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    model.bytes = declared.SerializeToString()
    model.check("b s t", [(1, 1, 1), (2, 5, 23)])
