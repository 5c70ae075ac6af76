"""`terminate` and Ctrl-C end a run in the middle of a kernel, and the session goes on."""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from capped import capped
from programs import output_of
from test_threads import code_of, ctrl_c, session_of, status_of, wait_for_work

import anyshape
from anyshape import Tensor, rtc

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def ones(*shape):
    return np.ones(shape, np.float32)


def noise(count):
    return np.random.default_rng(0).random(count, np.float32)


# The graph, its inputs at a size, a size that takes long, and the largest output at the size 3.
LONG_KERNELS = {
    "pool": (
        """g (float[1, 1, n, n] x) => (y) {
            y = MaxPool<kernel_shape = [4001, 4001], pads = [2000, 2000, 2000, 2000]>(x)
        }""",
        lambda n: {"x": ones(1, 1, n, n)},
        4000,
        1,
    ),
    "product": (
        "g (float[n, n] x) => (y) { y = MatMul(x, x) }",
        lambda n: {"x": ones(n, n)},
        8000,
        3,
    ),
    "convolution with one row of results": (
        "g (float[1, 1, 1, n] x, float[1, 1, 1, k] w) => (y) { y = Conv(x, w) }",
        lambda n: {"x": ones(1, 1, 1, 2 * n), "w": ones(1, 1, 1, n)},
        2_000_000,
        3,
    ),
    "reduction to one number": (
        """g (float[1] x, int64[1] shape) => (y) {
            many = Expand(x, shape)
            y = ReduceSum(many)
        }""",
        lambda n: {"x": ones(1), "shape": [n]},
        10**14,
        3,
    ),
    "attention": (
        """g (float[2, n, 8] q, float[2, 8, n] k) => (y) {
            scores = MatMul(q, k)
            shares = Softmax(scores)
            y = MatMul(shares, q)
        }""",
        lambda n: {"q": ones(2, n, 8), "k": ones(2, 8, n)},
        300_000,
        1,
    ),
    "Fourier transform": (
        "g (float[1, n, 1] x) => (y) { y = DFT(x) }",
        lambda n: {"x": ones(1, n, 1)},
        12_000_017,
        3,
    ),
    "sort": (
        "g (float[n] x, int64[1] k) => (y, places) { y, places = TopK(x, k) }",
        lambda n: {"x": noise(n), "k": [n]},
        30_000_000,
        noise(3).max(),
    ),
}


def stop_after_work(stop, stopped_at):
    """Starts a thread that calls `stop` once the main thread is well into its run."""

    def wait_and_stop():
        wait_for_work(threading.main_thread(), 0.3)
        stopped_at.append(time.process_time())
        stop()

    thread = threading.Thread(target=wait_and_stop)
    thread.start()
    return thread


def assert_stops(case, threads):
    text, feed_of, long, largest = LONG_KERNELS[case]
    session, feed = session_of(small.parsed(text), threads=threads), feed_of(long)
    options, stopped_at = anyshape.RunOptions(), []
    signal.signal(signal.SIGINT, signal.default_int_handler)

    thread = stop_after_work(lambda: setattr(options, "terminate", True), stopped_at)
    assert code_of(session.run, None, feed, options) == "cancelled"
    # CPU time, which a busy machine does not stretch.
    assert time.process_time() - stopped_at.pop() < 1
    thread.join()

    thread = stop_after_work(lambda: os.kill(os.getpid(), signal.SIGINT), stopped_at)
    with pytest.raises(KeyboardInterrupt):
        session.run(None, feed)
    assert time.process_time() - stopped_at.pop() < 1
    thread.join()

    assert session.run(None, feed_of(3))[0].max() == pytest.approx(largest)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("case", LONG_KERNELS)
@capped(megabytes=4096)
def test_one_long_kernel_stops_within_a_second(case, threads):
    assert_stops(case, threads)


@pytest.mark.parametrize("case", ["product", "attention", "sort"])
@capped(megabytes=4096)
def test_finalised_code_stops_too(case, monkeypatch):
    monkeypatch.setenv("ANYSHAPE_FORCE_SPIRV", "1")
    assert_stops(case, 2)


@capped(megabytes=8192)
def test_the_copy_of_a_strided_input_stops_too():
    session = session_of(small.parsed("g (uint8[1, n, m] x) => (y) { y = Identity(x) }"))
    before = status_of("VmHWM")
    with ctrl_c():
        session.run(None, {"x": np.broadcast_to(np.uint8(1), (1, 3, 1 << 30))})
    assert status_of("VmHWM") - before < 2 << 20
    # Its parts end within a row.
    x = (
        np.random.default_rng(0)
        .integers(0, 256, (1, 5_000_001, 3), np.uint8)
        .swapaxes(1, 2)[..., ::-1]
    )
    np.testing.assert_array_equal(session.run(None, {"x": x})[0], x)


@capped()
def test_ctrl_c_stops_the_work_on_constants_while_a_model_opens():
    model = small.parsed("""g (float[1] x) => (y) {
        far = Constant<value = float {1e13}>()
        zero = Constant<value = float {0}>()
        one = Constant<value = float {1}>()
        all = Range(zero, far, one)
        total = ReduceMax(all)
        y = Add(x, total)
    }""")
    with ctrl_c(1):
        session_of(model, threads=1)


@capped()
def test_ctrl_c_stops_a_kernel_of_the_users_own():
    program = rtc.Program(
        "kernel pairs(x: f32[n]) -> y { y[o < 1] = sum(x[i] * x[j] for i < n, j < n) }", "pairs"
    )
    program.compile(f"--offload-arch={anyshape.devices()[0].capabilities[0]}")
    kernel, y = rtc.Module(program.code).kernel("pairs"), Tensor.empty([1])
    with ctrl_c():
        kernel.launch(Tensor(ones(10_000_000)), y)
    kernel.launch(Tensor(ones(5)), y)
    assert y.numpy() == 25


@capped()
def test_ctrl_c_stops_the_compilation_of_such_kernels():
    kernels = (f"kernel k{i}(x: f32[n]) -> y {{ y[i < n] = sin(x[i]) }}" for i in range(5000))
    with ctrl_c(0.3):
        rtc.Program("\n".join(kernels), "many").compile()


@capped(megabytes=2048)
def test_a_module_of_an_earlier_format_stops_between_its_tasks():
    module = Path(__file__).parents[1] / "formats/version-2.anyshape"
    session = anyshape.InferenceSession(module, threads=1, allow_compile=False)
    x, y = np.zeros((5_000_000, 24), np.float32), Tensor(ones(5_000_000, 5))
    options = anyshape.RunOptions()

    def stop_once_it_writes():
        while y[0, 0].numpy() != 0:
            time.sleep(0.001)
        options.terminate = True

    thread = threading.Thread(target=stop_once_it_writes)
    thread.start()
    assert code_of(lambda: session.run(None, {"x": x}, options, out={"y": y})) == "cancelled"
    thread.join()


@pytest.mark.parametrize("target", ["x86-64-v2", "x86-64-v3", "x86-64-v4", "aarch64"])
def test_a_poll_keeps_the_sums_that_are_in_registers(target, tmp_path):
    if target not in anyshape.devices()[0].capabilities:
        pytest.skip(f"this processor is no {target}")
    model = small.parsed("""g (float[m, k] a, float[k, n] b) => (product, total) {
        product = MatMul(a, b)
        total = ReduceMax<keepdims = 0>(b)
    }""")
    anyshape.compile(model.SerializeToString(), tmp_path / "m.anyshape", [target], strip=True)
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 3, it).astype("f") for it in [(13, 100_003), (100_003, 70)])
    b[5, 29] = 7
    session = anyshape.InferenceSession(tmp_path / "m.anyshape")
    product, total = session.run(None, {"a": a, "b": b})
    np.testing.assert_array_equal(product, a @ b)
    assert total == 7


def test_ctrl_c_stops_a_run_on_vulkan():
    script = """if True:
        import signal, anyshape, small_models as small, test_threads as tests
        session = tests.session_of(small.counter(), device="vulkan")
        tests.count(session, 1)
        with tests.ctrl_c():
            tests.count(session, small.FOR_EVER)
        tests.count(session, 3)
        print("went on")
    """
    printed = output_of(sys.executable, "-c", script, cwd=Path(__file__).parent, timeout=300)
    assert printed == "went on\n"
