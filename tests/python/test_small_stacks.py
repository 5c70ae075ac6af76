"""Any thread may call Anyshape, however small its stack is."""

import gc
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import small_models as small
from capped import capped
from programs import output_of
from test_limits import X, chain, from_x, nested_ifs, node

import anyshape
from anyshape import Tensor, rtc

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

HOST = anyshape.devices()[0].capabilities[0]
SMALLEST_KIB = 64


def on_a_stack_of(kib, work):
    """What `work` makes is destroyed on that stack too."""

    def work_and_collect():
        work()
        gc.collect()

    threading.stack_size(kib << 10)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work_and_collect).result()


def check(model, feed, expected, **options):
    (y,) = anyshape.InferenceSession(model, **options).run(None, feed)
    np.testing.assert_allclose(y, expected, rtol=1e-3)


def check_every_way(model, feed, expected, folder):
    """Compiled, from the cache, and from a module."""
    path, module = folder / "model.onnx", folder / "model.anyshape"
    path.write_bytes(model)
    check(path, feed, expected)
    check(path, feed, expected, allow_compile=False)
    anyshape.compile(path, module, [HOST])
    check(module, feed, expected)


@pytest.mark.parametrize(("kib", "length"), [(512, 3000), (SMALLEST_KIB, 10_000)])
@capped(seconds=60)
def test_a_long_chain_of_nodes_that_each_expand_to_a_deep_formula(kib, length, tmp_path):
    # No other thread may take the deepest kernel.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    model = from_x(chain("x", length, lambda a, b: [node("Tanh", [a], [b])])).SerializeToString()
    expected = X.astype(np.float64)
    for _ in range(length):
        expected = np.tanh(expected)
    on_a_stack_of(kib, lambda: check_every_way(model, {"x": X}, expected, tmp_path))


@capped()
def test_control_flow_at_its_deepest(tmp_path):
    feed = {f"flag{level}": True for level in range(48)} | {"x": X}
    on_a_stack_of(SMALLEST_KIB, lambda: check_every_way(nested_ifs(48), feed, -X, tmp_path))


def deep_size(depth):
    """Starts from n + 2, and takes s to 1000 / s + 2 `depth` times."""
    nodes = chain(
        "s",
        depth,
        lambda a, b: [node("Div", ["far", a], [f"{b}/"]), node("Add", [f"{b}/", "two"], [b])],
    )
    start = [node("Shape", ["x"], ["n"], end=1), node("Add", ["n", "two"], ["s"])]
    return from_x(start + nodes, far=np.int64([1000]), two=np.int64([2])).SerializeToString()


@capped()
def test_the_formula_of_a_size_at_its_deepest(tmp_path):
    expected = len(X) + 2
    for _ in range(195):
        expected = 1000 // expected + 2
    on_a_stack_of(
        SMALLEST_KIB, lambda: check_every_way(deep_size(195), {"x": X}, expected, tmp_path)
    )
    with pytest.raises(anyshape.Error, match="nests deeper than the limit of 200") as caught:
        on_a_stack_of(SMALLEST_KIB, lambda: anyshape.InferenceSession(deep_size(205)))
    assert caught.value.code == "unsupported"


def classify(device):
    session = anyshape.InferenceSession(small.classifier().SerializeToString(), device=device)
    x = np.random.default_rng(2).standard_normal((2, small.PIXELS), dtype=np.float32)
    return session.run(None, {"x": Tensor(x, device)})[0]


def launch(device):
    program = rtc.Program(
        f"kernel k(x: f32[n]) -> y {{ y[i < n] = {'-(' * 60}x[i]{')' * 60} }}", "k"
    )
    program.compile(f"--offload-arch={HOST}", "--offload-arch=spirv")
    y = Tensor.empty([4], device=device)
    rtc.Module(program.code, device).kernel("k").launch(Tensor(X[0], device), y)
    np.testing.assert_array_equal(y.numpy(), X[0])


def use_a_device(device):
    """All that the process does with it, from loading its driver on."""
    results = []
    on_a_stack_of(SMALLEST_KIB, lambda: (results.append(classify(device)), launch(device)))
    small.assert_classifies(lambda _: results[0], 2)


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_models_tensors_and_kernels_on_each_device(device):
    script = f"import test_small_stacks as tests; tests.use_a_device('{device}')"
    output_of(sys.executable, "-c", script, cwd=Path(__file__).parent, timeout=300)


def with_small_stacks(*words):
    """The limit is that of the main thread, and the default for all others."""
    return output_of(
        "sh", "-c", f'ulimit -s {SMALLEST_KIB} && exec "$@"', "sh", *words, timeout=300
    )


def test_the_command_where_every_thread_has_a_small_stack(build_dir, tmp_path):
    words = ["verify", small.save(small.classifier(), tmp_path), "--threads", 2]
    assert "all outputs agree" in with_small_stacks(build_dir / "bin/anyshape", *words)


def test_a_c_program_where_every_thread_has_a_small_stack(build_dir, tmp_path):
    model, module = small.perceptron(), tmp_path / "model.anyshape"
    sizes = onnx.load_from_string(deep_size(195)).graph
    # Its second output is there to be loaded, evaluated and destroyed.
    model.graph.node.extend(sizes.node)
    model.graph.initializer.extend(sizes.initializer)
    model.graph.output.extend(sizes.output)
    anyshape.compile(model.SerializeToString(), module, [HOST])
    words = [build_dir / "tests/c/run_module", module, 3]
    assert with_small_stacks(*words) == output_of(*words) != ""
