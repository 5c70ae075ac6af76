"""What decode attention reads on a GPU, as the checking interpreter counts it."""

import json

import onnx
import pytest
from programs import output_of
from tiny_decoders import HEADER, save

KEYS, WIDTH, SHARED_HEADS = 2000, 64, 3
STEP = """
step (REAL[b, new, 960] x, REAL[b, 3, old, 64] k, REAL[b, 3, old, 64] v, int32[b, all] mask)
    => (REAL[b, new, 576] y, REAL[b, 3, any, 64] keys, REAL[b, 3, any, 64] values)
    <int64 one = {1}, int32 less = {1}, int64[1] axis = {1}> {
    shape = Shape(mask)
    size = Gather(shape, one)
    total = Cast<to = 6>(size)
    counts = Expand(total, axis)
    last = Sub(counts, less)
    y, keys, values = com.microsoft.GroupQueryAttention<num_heads = 9, kv_num_heads = 3 MORE>(
        x, "", "", k, v, last, total)
}
"""


def dispatches_of(build_dir, folder, target, real="float", more=""):
    text = STEP.replace("REAL", real).replace("MORE", more)
    path = save(onnx.parser.parse_model(HEADER + text), folder)
    cache = f"1,{SHARED_HEADS},{KEYS},{WIDTH}"
    sizes = ["x=1,1,960", f"k={cache}", f"v={cache}", f"mask=1,{KEYS}"]
    options = ["100", "heavy", f"--target={target}", "--compute-units=132"]
    printed = output_of(build_dir / "bin/anyshape-traffic", path, folder / "code", *options, *sizes)
    return json.loads(printed)["dispatches"]


def loaded_bytes(workgroup):
    return workgroup["bytes_used"] - workgroup["bytes_stored"]


@pytest.mark.parametrize("target", ["spirv", "sm_90"])
@pytest.mark.parametrize(("real", "size"), [("float", 4), ("float16", 2)])
def test_it_fills_the_device_and_reads_the_cache_once(real, size, target, build_dir, tmp_path):
    pieces, *others = dispatches_of(build_dir, tmp_path, target, real)
    assert pieces["family"] == "attention" and pieces["tasks"] >= 128
    cache_bytes = 2 * SHARED_HEADS * KEYS * WIDTH * size
    # Beside the cache, each workgroup reads its queries, and the last of a head has spare keys.
    assert 1 <= pieces["tasks"] * loaded_bytes(pieces["workgroups"][0]) / cache_bytes < 1.15
    assert all(other["operations"] < KEYS for other in others)


def test_keys_that_a_mask_hides_are_not_read(build_dir, tmp_path):
    pieces, *_ = dispatches_of(build_dir, tmp_path, "spirv", more=", local_window_size = 100")
    # All data is 0 here, so the sequence has one token, and it is the last keys that are hidden.
    visible, hidden = map(loaded_bytes, pieces["workgroups"])
    assert hidden < visible / 10
