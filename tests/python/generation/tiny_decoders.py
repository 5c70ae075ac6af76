"""Seeded decoders of one layer, in the forms that exporters write, and what ONNX Runtime makes of
them without a cache."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

VOCABULARY, CONTEXT, WINDOW = 50, 700, 6
HEADER = '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'

#: onnxruntime-genai's builder: the mask is only summed, and its length is the present's.
GROUPED = """
grouped (int64[b, new] input_ids, int64[b, all] attention_mask,
         REAL[b, 2, old, width] past_k, REAL[b, 2, old, width] past_v)
    => (REAL[b, new, 50] logits,
        REAL[b, 2, any, width] present_k, REAL[b, 2, any, width] present_v) {
    count = ReduceSum<keepdims = 0>(attention_mask, axis1)
    before = Sub(count, one)
    last = Cast<to = 6>(before)
    TOTAL
    total = Cast<to = 6>(size)
    x = Gather(table, input_ids)
    packed = MatMul(x, projection)
    y, present_k, present_v = com.microsoft.GroupQueryAttention<
        num_heads = 4, kv_num_heads = 2, do_rotary = 1 MORE>(
        packed, "", "", past_k, past_v, last, total, cosines, sines)
    logits = MatMul(y, head)
}
"""
MASK_LENGTH = "shape = Shape(attention_mask) size = Gather(shape, one)"
#: The same length, but from the past and the tokens, so that no shape shows where new rows go.
SUMMED_LENGTH = """held = Shape(past_k) old = Gather(held, two) given = Shape(input_ids)
    new = Gather(given, one) size = Add(old, new)"""

#: Optimum and PyTorch: new rows are appended, heads are repeated, and a mask is added.
SPELLED_OUT = """
spelled_out (int64[BATCH, NEW] input_ids, int64[BATCH, all] attention_mask, POSITION_INPUT
             float[BATCH, 2, old, 16] past_k, float[BATCH, 2, old, 16] past_v)
    => (float[BATCH, NEW, 50] logits, float[BATCH, 2, all, 16] present_k,
        float[BATCH, 2, all, 16] present_v) {
    held = Shape(past_k)
    old = Gather(held, two)
    shape = Shape(attention_mask)
    all = Gather(shape, one)
    rows = Range(old, all, one)
    words = Gather(table, input_ids)
    places = Gather(positions, POSITIONS)
    x = Add(words, places)
    packed = MatMul(x, projection)
    split = Reshape(packed, by_head)
    heads = Transpose<perm = [0, 2, 1, 3]>(split)
    q, k, v = Split<axis = 1>(heads, parts)
    present_k = Concat<axis = 2>(past_k, k)
    present_v = Concat<axis = 2>(past_v, v)
    k5 = Unsqueeze(present_k, axis2)
    v5 = Unsqueeze(present_v, axis2)
    kk = Expand(k5, twice)
    vv = Expand(v5, twice)
    keys = Reshape(kk, repeated)
    values = Reshape(vv, repeated)
    turned = Transpose<perm = [0, 1, 3, 2]>(keys)
    scores = MatMul(q, turned)
    columns = Range(zero, all, one)
    down = Unsqueeze(rows, axis1)
    is_past = LessOrEqual(columns, down)
    is_real = Cast<to = 9>(attention_mask)
    spread = Unsqueeze(is_real, axes12)
    is_seen = And(is_past, spread)
    bias = Where(is_seen, nothing, lowest)
    masked = Add(scores, bias)
    weights = Softmax(masked)
    mixed = MatMul(weights, values)
    by_token = Transpose<perm = [0, 2, 1, 3]>(mixed)
    y = Reshape(by_token, merged)
    logits = MatMul(y, head)
}
"""


def _constants(real):
    random = np.random.default_rng(0)
    angles = np.arange(CONTEXT)[:, None] * 0.5 ** np.arange(8)
    reals = {
        "table": random.standard_normal((VOCABULARY, 32)),
        "positions": random.standard_normal((CONTEXT, 32)),
        "projection": random.standard_normal((32, 128)) / 6,
        "head": random.standard_normal((64, VOCABULARY)),
        "cosines": np.cos(angles),
        "sines": np.sin(angles),
        "nothing": 0,
        "lowest": np.finfo(real).min,
    }
    integers = {"zero": 0, "one": 1, "two": 2, "axis1": [1], "axis2": [2], "axes12": [1, 2]}
    integers |= {"by_head": [0, 0, 8, 16], "parts": [4, 2, 2], "twice": [1, 1, 2, 1, 1]}
    integers |= {"repeated": [0, 4, -1, 16], "merged": [0, 0, 64]}
    return [numpy_helper.from_array(np.array(x, real), name) for name, x in reals.items()] + [
        numpy_helper.from_array(np.array(x, np.int64), name) for name, x in integers.items()
    ]


def _model(text, real=np.float32, **words):
    for word, replacement in words.items():
        text = text.replace(word, replacement)
    model = onnx.parser.parse_model(HEADER + text)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(it for it in _constants(real) if it.name in used)
    return model


def grouped(total=MASK_LENGTH, more="", real=np.float32):
    name = "float" if real is np.float32 else "float16"
    return _model(GROUPED, real, REAL=name, TOTAL=total, MORE=more)


def spelled_out(*, has_positions=True, batch="b", new="new"):
    return _model(
        SPELLED_OUT,
        POSITION_INPUT="int64[BATCH, NEW] position_ids," if has_positions else "",
        POSITIONS="position_ids" if has_positions else "rows",
        BATCH=batch,
        NEW=new,
    )


def renamed(model, **names):
    for port in (*model.graph.input, *model.graph.output):
        port.name = names.get(port.name, port.name)
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    return model


def without_cache():
    model = spelled_out(batch="1")
    del model.graph.input[-2:], model.graph.output[1:]
    empty = np.zeros((1, 2, 0, 16), np.float32)
    model.graph.initializer.extend(
        numpy_helper.from_array(empty, it) for it in ("past_k", "past_v")
    )
    return model


def windowed(more=""):
    return grouped(more=f", local_window_size = {WINDOW}{more}")


#: Each form, and the form whose whole text ONNX Runtime takes in one run to the same effect.
FORMS = {
    "grouped": (grouped, grouped),
    "grouped, with lengths that add up": (lambda: grouped(SUMMED_LENGTH), grouped),
    "masked window": (windowed, windowed),
    "ring for a window": (lambda: windowed(", sliding_window_cache = 1"), windowed),
    "spelled out": (spelled_out, spelled_out),
    "unrelated names": (
        lambda: renamed(spelled_out(), past_k="k_0", past_v="v_0", present_k="cat", logits="out"),
        spelled_out,
    ),
    "no positions": (lambda: spelled_out(has_positions=False), spelled_out),
    "one token of one sequence": (lambda: spelled_out(batch="1", new="1"), spelled_out),
    "no cache": (without_cache, spelled_out),
}


def save(model, folder):
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


class Reference:
    def __init__(self, model):
        self._session = onnxruntime.InferenceSession(model.SerializeToString())

    def logits(self, tokens):
        empty = np.zeros((1, 2, 0, 16), np.float32)
        offered = {"input_ids": [tokens], "attention_mask": [[1] * len(tokens)]}
        offered |= {"position_ids": [list(range(len(tokens)))], "past_k": empty, "past_v": empty}
        feed = {port.name: offered[port.name] for port in self._session.get_inputs()}
        return self._session.run(["logits"], feed)[0][0, -1]

    def greedy(self, prompt, count):
        tokens = list(prompt)
        for _ in range(count):
            tokens.append(int(self.logits(tokens).argmax()))
        return tokens[len(prompt) :]


def prompt_of(length):
    return np.random.default_rng(length).integers(0, VOCABULARY, length).tolist()
