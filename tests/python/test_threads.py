"""Threads, forks and signals."""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import helper
from programs import output_of

import anyshape

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")

ZEROS = np.zeros(1 << 16, np.float32)


def session_of(model, **options):
    return anyshape.InferenceSession(model.SerializeToString(), **options)


def count(session, iterations, options=None, x=ZEROS):
    (y,) = session.run(None, {"x": x, "iterations": iterations}, options)
    assert (y == iterations).all()


def slow_to_compile(layers=400):
    """Each of its products has a width, and so a kernel, of its own."""
    nodes = [helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"x{i + 1}"]) for i in range(layers)]
    width = [2 + i * 7 % 31 + i // 31 for i in range(layers + 1)]
    weights = {f"w{i}": np.ones(width[i : i + 2], np.float32) for i in range(layers)}
    ports = [small.tensor("x0", ["n", width[0]])], [small.tensor(f"x{layers}", ["n", width[-1]])]
    return small.model_of(nodes, *ports, **weights)


def wait_for_work(thread, seconds=0.05):
    """Until `thread` has used that much more CPU time, which takes it well into a native call."""
    clock = time.pthread_getcpuclockid(thread.ident)
    start = time.clock_gettime(clock)
    while time.clock_gettime(clock) < start + seconds:
        time.sleep(0.005)


def code_of(action, *arguments):
    try:
        action(*arguments)
    except anyshape.Error as error:
        return error.code


@contextlib.contextmanager
def endless_run(session, x=ZEROS):
    """Goes on in another thread until the block ends, and must then end as cancelled."""
    options, codes = anyshape.RunOptions(), []
    thread = threading.Thread(
        target=lambda: codes.append(code_of(count, session, small.FOR_EVER, options, x))
    )
    thread.start()
    try:
        wait_for_work(thread)
        yield
        assert not codes
    finally:
        options.terminate = True
        thread.join()
    assert codes == ["cancelled"]


@pytest.mark.parametrize("limit", [None, 1 << 24])
@capped()
def test_runs_overlap_without_the_gil_and_terminate_ends_one(limit):
    session = session_of(small.counter(), threads=2, memory_limit=limit)
    with endless_run(session), endless_run(session):
        for iterations in range(10):
            count(session, iterations)


def least_limit_for_counting():
    for limit in range(ZEROS.nbytes, 10 * ZEROS.nbytes, ZEROS.nbytes // 2):
        if code_of(count, session_of(small.counter(), threads=1, memory_limit=limit), 2) is None:
            return limit
    pytest.fail("no limit is enough")


@capped()
def test_a_run_waits_for_the_memory_that_another_holds():
    session = session_of(small.counter(), threads=1, memory_limit=least_limit_for_counting())
    impatient = anyshape.RunOptions()
    with ThreadPoolExecutor(2) as pool:
        with endless_run(session):
            waiting, leaving = (
                pool.submit(code_of, count, session, 2, it) for it in (None, impatient)
            )
            time.sleep(0.1)
            impatient.terminate = True
            assert leaving.result() == "cancelled"
            assert not waiting.done()
        assert waiting.result() is None


def status_of(key):
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


@capped()
def test_eight_threads_take_no_more_than_the_limit():
    text = """g (float[n] x) => (float y) {
        always = Constant<value = int64 {0}>()
        sums = CumSum(x, always)
        y = ReduceMax<keepdims = 0>(sums)
    }"""
    limit_kib, x = 40 << 10, np.ones(4 << 20, np.float32)
    session = session_of(small.parsed(text), threads=1, memory_limit=limit_kib << 10)
    Path("/proc/self/clear_refs").write_text("5")
    before = status_of("VmHWM")
    lengths = [len(x) - 1000 * iteration for iteration in range(24)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: session.run(None, {"x": x[:n]})[0], lengths)) == lengths
    # Each arena has 16 MiB. The threads themselves and huge pages add a little.
    assert 15 << 10 < status_of("VmHWM") - before < limit_kib + (4 << 10)


def workers():
    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    return names.count("anyshape\n")


@capped()
def test_all_models_share_one_pool():
    sessions = [session_of(small.perceptron(), threads=threads) for threads in (3, 2, 3, 3)]
    for session in sessions:
        session.run(None, {"x": small.rows(5000)})
    assert workers() == 2


def long_sums():
    """Its sums are long enough to be shared between threads."""
    return small.parsed("""g (float[n, k] a, float[k, m] b) => (product, total, columns, sums) {
        product = MatMul(a, b)
        total = ReduceSum(a)
        first = Constant<value = int64[1] {0}>()
        columns = ReduceMean(b, first)
        last = Constant<value = int64 {1}>()
        sums = CumSum(a, last)
    }""")


@capped()
def test_results_are_the_same_bits_whether_or_not_the_pool_is_busy():
    random = np.random.default_rng(0)
    shapes = {"a": (7, 20_000), "b": (20_000, 33), "x": (9, small.PIXELS)}
    feed = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    sessions = [session_of(model, threads=3) for model in (long_sums(), small.classifier())]

    def bits(_=None):
        runs = [it.run(None, {i.name: feed[i.name] for i in it.get_inputs()}) for it in sessions]
        return tuple(output.tobytes() for outputs in runs for output in outputs)

    seen = {bits() for _ in range(5)}
    with endless_run(session_of(small.counter(), threads=3), np.zeros(1 << 20, np.float32)):
        seen |= {bits() for _ in range(5)}
    with ThreadPoolExecutor(4) as pool:
        seen |= set(pool.map(bits, range(20)))
    assert len(seen) == 1


@capped()
def test_the_callers_rounding_mode_changes_no_bit():
    session, x = session_of(small.perceptron(), threads=2), small.rows(3000)
    (expected,) = session.run(None, {"x": x})
    maths = ctypes.CDLL("libm.so.6")
    toward_zero = 0xC00 if os.uname().machine == "x86_64" else 0xC00000
    assert maths.fesetround(toward_zero) == 0
    assert session.run(None, {"x": x})[0].tobytes() == expected.tobytes()
    assert maths.fegetround() == toward_zero


def in_a_child(action):
    if (child := os.fork()) == 0:
        status = 1
        try:
            action()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


@capped()
def test_a_child_forked_during_a_run_has_the_pool_and_the_whole_limit():
    session = session_of(small.counter(), threads=2, memory_limit=least_limit_for_counting())

    def run():
        count(session, 50)
        assert workers() == 1

    with endless_run(session):
        in_a_child(run)


@capped(seconds=30)
def test_a_child_forked_during_a_compilation_can_compile(tmp_path):
    done = threading.Event()

    def compile_lookup(name):
        anyshape.compile(small.lookup().SerializeToString(), tmp_path / name, ["x86-64-v2"])

    def fork_often():
        try:
            for _ in range(20):
                wait_for_work(threading.main_thread(), 0.01)
                in_a_child(lambda: compile_lookup("in child"))
        finally:
            done.set()

    # The main thread compiles, since it is the one that also asks for the GIL meanwhile.
    with ThreadPoolExecutor(1) as pool:
        forks = pool.submit(fork_often)
        anyshape.compile(slow_to_compile(12).SerializeToString(), tmp_path / "slow", ["x86-64-v2"])
        while not done.is_set():
            compile_lookup("in parent")
        forks.result()


@contextlib.contextmanager
def ctrl_c(after=0.05):
    def press():
        wait_for_work(threading.main_thread(), after)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=press)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        yield
    thread.join()


@capped()
def test_ctrl_c_stops_an_endless_loop_and_the_session_goes_on():
    session = session_of(small.counter())
    with ctrl_c():
        count(session, small.FOR_EVER)
    count(session, 3)


@capped()
def test_ctrl_c_stops_a_long_run_between_its_kernels():
    layers = 3000
    nodes = [helper.make_node("MatMul", [f"x{i}", "x0"], [f"x{i + 1}"]) for i in range(layers)]
    ports = [small.tensor("x0", ["n", "n"])], [small.tensor(f"x{layers}", ["n", "n"])]
    session = session_of(small.model_of(nodes, *ports), threads=1)
    # All of it would take far longer than the cap allows.
    with ctrl_c():
        session.run(None, {"x0": np.eye(1500, dtype=np.float32)})


@pytest.mark.parametrize("after", [0.05, 0.5])
@capped()
def test_ctrl_c_stops_a_compilation_which_leaves_nothing(after, cache, tmp_path):
    model = small.save(slow_to_compile(), tmp_path)
    with ctrl_c(after):
        anyshape.InferenceSession(model)
    assert not list(cache.glob("*"))
    count(session_of(small.counter()), 2)


def interrupt(*words):
    process = subprocess.Popen(list(map(str, words)))
    while True:
        fields = Path(f"/proc/{process.pid}/stat").read_text().split()
        if int(fields[13]) > 0.3 * os.sysconf("SC_CLK_TCK"):
            break
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    return process.wait()


@capped()
def test_ctrl_c_ends_the_command_which_leaves_nothing(build_dir, tmp_path):
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    program, folder = build_dir / "bin/anyshape", tmp_path / "out"
    folder.mkdir()
    model = small.save(slow_to_compile(), tmp_path)
    assert interrupt(program, "compile", model, "-o", folder / "module") == -signal.SIGINT

    np.save(tmp_path / "iterations.npy", small.FOR_EVER)
    words = [
        "--input",
        f"iterations={tmp_path / 'iterations.npy'}",
        "--dim",
        "n=9",
        "--output-dir",
        folder,
    ]
    assert (
        interrupt(program, "run", small.save(small.counter(), tmp_path), *words) == -signal.SIGINT
    )
    assert not list(folder.iterdir())


@capped()
def test_compiling_and_running_leave_the_signals_of_the_process_alone(tmp_path):
    script = """if True:
        import re, signal, sys, anyshape, numpy
        def caught():
            mask = re.search(r"SigCgt:\\s*(\\w+)", open("/proc/self/status").read())[1]
            return int(mask, 16) % 2**31  # The C library has those above.
        signal.signal(signal.SIGUSR1, lambda *_: print("handled"))
        before = caught()
        anyshape.compile(sys.argv[1], sys.argv[2], ["cpu", "gfx1100"])
        session = anyshape.InferenceSession(sys.argv[2], threads=2)
        session.run(None, {"x": numpy.ones((5000, 24), numpy.float32)})
        assert caught() == before
        signal.raise_signal(signal.SIGUSR1)
    """
    model = small.save(small.perceptron(), tmp_path)
    assert output_of(sys.executable, "-c", script, model, tmp_path / "m.anyshape") == "handled\n"


@capped()
def test_python_exits_cleanly_while_daemon_threads_run(tmp_path):
    script = """if True:
        import sys, threading, time, anyshape, numpy
        session = anyshape.InferenceSession(sys.argv[1])
        def serve():
            while True:
                session.run(None, {"x": numpy.ones((2000, 24), numpy.float32)})
        for _ in range(4):
            threading.Thread(target=serve, daemon=True).start()
        time.sleep(0.1)
        print("served")
    """
    assert output_of(sys.executable, "-c", script, small.save(small.perceptron(), tmp_path))
