"""Small models and shaders on the `cuda` device, whose PTX runs in the interpreter of tools/ptx.

A report of the interpreter fails the run that caused it.
"""

import ctypes
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import test_glsl as glsl

import anyshape

sys.path.insert(0, str(Path(__file__).parents[1] / "operators"))
sys.path.insert(0, str(Path(__file__).parents[1] / "generation"))

import tiny_decoders as tiny
from onnx_models import Input, Model, assert_same, ints, peer_session, single, weights


def load_driver(path):
    os.environ["MOCK_GPUS"] = "sm_80"
    ctypes.CDLL(path)  # The runtime then finds it by its name.


@pytest.fixture(scope="module")
def gpu_process(build_dir):
    """A process that has a GPU, which this one must not."""
    driver = str(build_dir / "tests/runtime/driver_mock/libcuda.so.1")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, load_driver, (driver,)) as process:
        yield process


def with_cache(cache, function, *arguments):
    os.environ["ANYSHAPE_CACHE_DIR"] = str(cache)
    return function(*arguments)


@pytest.fixture
def with_gpu(gpu_process, cache):
    """Calls a function in that process."""
    return lambda *call: gpu_process.submit(with_cache, cache, *call).result()


def run_model(model, feeds, precision="fp32"):
    session = anyshape.InferenceSession(model, device="cuda", precision=precision)
    return [session.run(None, feed) for feed in feeds]


MODELS = {
    "split reduction": single("ReduceSum", Input("3 n"), ints(1)),
    "scan": single("CumSum", Input("2 n", np.int64, -1e12, 1e12), np.int64(1)),
    "sort": Model("k = Constant<value_ints = [1]>() y, i = TopK(x, k)", "y i", x=Input("2 n")),
    "doubles": Model("e = Exp(x) y = Div(x, e)", x=Input("n", np.float64)),
    "scatter": single(
        "ScatterElements", Input("7"), Input("n", np.int64, 0, 7), Input("n"), reduction="max"
    ),
    "int8 product": single(
        "MatMulInteger", Input("3 n", np.uint8, 0, 128), Input("n 20", np.int8, -128, 128)
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_agrees_with_onnx_runtime(name, with_gpu):
    model = MODELS[name]
    feeds = [model.feed(n=n) for n in (1, 37, 4099)]
    peer = peer_session(model.bytes)
    for feed, outputs in zip(feeds, with_gpu(run_model, model.bytes, feeds), strict=True):
        for got, wanted in zip(outputs, peer.run(None, feed), strict=True):
            assert_same(got, wanted)


def test_a_product_in_fp16(with_gpu):
    model = single("MatMul", Input("n 96"), weights(96, 70))
    feeds = [model.feed(n=n) for n in (1, 67)]
    for feed, (y,) in zip(feeds, with_gpu(run_model, model.bytes, feeds, "fp16"), strict=True):
        error = np.abs(y - feed["a"] @ weights(96, 70)).max()
        assert 1e-4 < error < 3e-2


def generate(path, prompts):
    generator = anyshape.Generator(path, device="cuda")
    alone = [list(generator.generate(prompt, max_tokens=8)) for prompt in prompts]
    return alone, generator.generate_batch(prompts, max_tokens=8)


@pytest.mark.parametrize("form", ["grouped", "masked window", "spelled out"])
def test_a_generator(form, with_gpu, tmp_path):
    model, prompts = tiny.FORMS[form][0](), [tiny.prompt_of(70), tiny.prompt_of(3)]
    wanted = [tiny.Reference(model).greedy(prompt, 8) for prompt in prompts]
    assert with_gpu(generate, tiny.save(model, tmp_path), prompts) == (wanted, wanted)


def run_shader(name, code):
    return glsl.run(name, code, "cuda")


@pytest.mark.parametrize("name", [name for name in glsl.COMPARED if "subgroup" not in name])
def test_a_shader_agrees_with_the_cpu(name, with_gpu, tmp_path):
    code = glsl.compiled(name, [], tmp_path)
    counters, exact, close = with_gpu(run_shader, name, code)
    wanted_counters, wanted_exact, wanted_close = glsl.run(name, code, "cpu")
    np.testing.assert_array_equal(counters, wanted_counters)
    np.testing.assert_array_equal(exact, wanted_exact)
    np.testing.assert_allclose(close, wanted_close, rtol=1e-5, atol=1e-5, equal_nan=False)


def divergent_rows(words):
    """What subgroup_divergence.comp puts for one subgroup, whose `word(n)` is words[n]."""
    a, lanes = words[0], np.arange(words.shape[1])
    rows = [[] for _ in lanes]

    def put(present, *values):
        for lane in lanes[present]:
            rows[lane] += [int(np.broadcast_to(x, lanes.shape)[lane]) % 2**32 for x in values]

    def ballot(present):
        return (1 << lanes[present]).sum()

    everyone, first = lanes >= 0, a % 3 == 0
    put(first, ballot(first), a[first].sum())
    even = ~first & (a % 2 == 0)
    put(even, np.cumsum(a * even) - a)
    put(~first, ballot(~first), lanes == np.argmax(~first))
    put(everyone, ballot(everyone))
    for iteration in range(4):
        looping = iteration < words[1] % 5
        put(looping, ballot(looping))
        staying = looping & (words[iteration] % 3 != 0)
        put(staying, words[iteration][staying].max(initial=0))
    put(everyone, ballot(everyone))
    living = words[2] % 4 != 0
    put(living, ballot(living), a[np.argmax(living)])
    return [row + [0] * (glsl.ROW_LENGTH - len(row)) for row in rows]


@glsl.FORMS
def test_the_lanes_of_a_warp_meet_again_as_the_source_says(options, with_gpu, tmp_path):
    name, threads = "subgroup_divergence", 24 * glsl.WORKGROUPS
    _, exact, _ = with_gpu(run_shader, name, glsl.compiled(name, options, tmp_path))
    words = np.int64([glsl.read(glsl.WORDS, threads, n) for n in range(4)])
    wanted = [divergent_rows(group) for group in np.split(words, glsl.WORKGROUPS, axis=1)]
    np.testing.assert_array_equal(exact[:threads], np.concatenate(wanted))


def test_a_report_reaches_the_caller(with_gpu, tmp_path):
    source = (glsl.FOLDER / "barriers.comp").read_text().replace("barrier();", "")
    (tmp_path / "racy.comp").write_text(source)
    (tmp_path / "common.glsl").symlink_to(glsl.FOLDER / "common.glsl")
    code = glsl.compiled(tmp_path / "racy", [], tmp_path)
    with pytest.raises(anyshape.Error, match=r"line \d+, thread \d+ of block 0: race: "):
        with_gpu(run_shader, "racy", code)
