import re

import numpy as np
import pytest
from kernel_checks import (
    ATTENTION,
    HOST,
    PAGE,
    SPIRV,
    check,
    compiled,
    documented,
    every_way,
    failure,
    floats,
    only_kernel,
)

from anyshape import Tensor, rtc


def in_kernel(*lines):
    return "kernel f(x: f32[n, k], ids: i32[n]) -> y {\n" + "\n".join(lines) + "\n}\n"


def test_the_first_example_of_the_manual_runs():
    names = {}
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1], names)
    assert names["y"].numpy().tolist() == [[-2, -1, 3], [-1, -1, 2]]


@every_way
def test_lookups_fills_scalars_and_narrow_types(device, option):
    kernel = only_kernel(documented("blur_rows"), device, option)
    table = floats(9, 5).astype(np.float16)
    for ids in map(np.int32, ([3, 0, 8, 8], [1], [])):
        rows = np.pad(np.float32(table[ids]), [(1, 1), (0, 0)])
        expected = np.float16(0.5 * (rows[:-2] + rows[1:-1] + rows[2:]))
        check(kernel, device, [table, ids, np.float32(0.5)], expected)
    inputs = [table, np.int32([9]), np.float32(1)]
    message = failure("invalid_input", check, kernel, device, inputs, table[:1])
    assert message == "'rows' on line 2, reading 'table': index 9 is outside its table of 9 rows"


@every_way
def test_the_documented_matmul_at_awkward_sizes(device, option):
    kernel = only_kernel(documented("matmul"), device, option)
    for m, k, n in [(1, 1, 1), (13, 21, 35), (16, 8, 32), (5, 0, 3), (0, 4, 4)]:
        a, b = floats(m, k), floats(k, n)
        check(kernel, device, [a, b], a @ b)


@every_way
def test_the_documented_online_softmax(device, option):
    kernel = only_kernel(documented("log_sum_exp"), device, option)
    for n, k in [(1, 1), (3, 2500), (2, 0)]:
        x = 30 * floats(n, k) + np.arange(k, dtype=np.float32) / 10
        x[0, :1100] = -np.inf
        check(kernel, device, [x], np.logaddexp.reduce(x, axis=1, initial=-np.inf))


def test_a_running_maximum_may_only_shift_an_exponent():
    source = documented("log_sum_exp").replace("sum(exp(", "sum(abs(")
    assert "total reads an accumulator before its loop has ended" in failure(
        "invalid_model", compiled, source
    )


def test_only_a_loop_that_asks_for_it_is_pipelined():
    source = documented("matmul")
    assert compiled(source, SPIRV).loops.count("allocate ahead") == 2
    assert "ahead" not in compiled(source.replace("pipeline c.steps depth 2", ""), SPIRV).loops


def test_the_families_pipeline_the_loops_that_stage_tiles():
    product = re.sub(r"  schedule cpu.*", "}", documented("matmul"), flags=re.DOTALL)
    assert "allocate ahead" in compiled(product, SPIRV).loops
    # The queries, the keys and the values.
    assert compiled(ATTENTION, SPIRV).loops.count("allocate ahead") == 3


WINDOW = """kernel f(x: f32[n]) -> y {
  t[i < n] = x[i]
  y = sum(t[i] for i < n)
  schedule gpu {
    split y.i by %d into piece, part
    compute_at t, y.piece
    split t.i by 64 into copy, thread
    reorder t.thread, copy
    bind t.thread to threads
    unroll t.copy
    pipeline y.piece depth 2
  }
}"""


def test_a_pipeline_may_hold_48_values_a_thread():
    kernel = only_kernel(WINDOW % (64 * 48), "vulkan", SPIRV)
    for length in (0, 5, 7000):
        x = np.float32(np.arange(length) % 7)
        check(kernel, "vulkan", [x], np.asarray(x.sum()))
    message = failure("invalid_model", compiled, WINDOW % (64 * 49), SPIRV)
    assert "y.piece is pipelined, but would load 49 values a thread ahead, of 48 at most" in message


@every_way
def test_a_kernel_without_a_schedule_may_have_several_results(device, option):
    source = """kernel head(x: f32[n, k], w: f32[k, m]) -> p, top {
      scores[i < n, j < m] = sum(x[i, s] * w[s, j] for s < k)
      top[i < n] = max(scores[i, j] for j < m)
      e[i < n, j < m] = exp(scores[i, j] - top[i])
      total[i < n] = sum(e[i, j] for j < m)
      p[i < n, j < m] = e[i, j] / total[i]
    }"""
    kernel = only_kernel(source, device, option)
    for n, k, m in [(7, 19, 33), (1, 2, 1)]:
        x, w = floats(n, k), floats(k, m)
        top = (x @ w).max(1)
        e = np.exp(x @ w - top[:, None])
        check(kernel, device, [x, w], e / e.sum(1, keepdims=True), top)


def test_values_mean_what_numpy_means():
    x, a = floats(11), np.arange(-5, 6, dtype=np.int32)
    i = np.arange(11)
    cases = {
        "-x[i] * 2 + 1 / 4.0 - i": np.float32(-x * 2 + 0.25 - i),
        "select(x[i] > 0 and not i == 3 or a[i] != 2, tanh(x[i]), -inf)": np.where(
            (x > 0) & (i != 3) | (a != 2), np.tanh(x), np.float32(-np.inf)
        ),
        "a[i] / 2 * 10 + a[i] % 3": np.int32(np.trunc(a / 2) * 10 + np.fmod(a, 3)),
        "((a[i] << 2) ^ 5) & 127": ((a << 2) ^ 5) & 127,
        "x[(i - 3) % n] + x[n - 1 - i / 2]": x[(i - 3) % 11] + x[10 - i // 2],
        "f64(x[i]) * 0.1 + 1E+1": np.float64(x) * 0.1 + 10,
        "bitcast_u32(x[i]) >> 31": x.view(np.uint32) >> 31,
        "u8(i) * 100": np.uint8(i * 100 % 256),
        "i * n >= 44": i >= 4,
        "product(x[j] for j < min(n, 3))": np.full(11, x[:3].prod()),
    }
    names = [f"y{number}" for number in range(len(cases))]
    lines = [f"{name}[i < n] = {value}\n" for name, value in zip(names, cases, strict=True)]
    source = f"kernel f(x: f32[n], a: i32[n]) -> {', '.join(names)} {{\n{''.join(lines)}}}"
    check(only_kernel(source), "cpu", [x, a], *cases.values())


@pytest.mark.parametrize("schedule", ["", "schedule cpu {}\nschedule gpu {}"])
@pytest.mark.parametrize(("device", "option"), [("cpu", HOST), ("vulkan", SPIRV)])
def test_names_that_the_compiler_uses_are_free(device, option, schedule):
    source = f"""kernel kernel0(out: f32[r0, threads], in0: f32[a0, subgroup]) -> t1 {{
      t1[i1 < r0, i0 < a0] = sum(out[i1, d0] * in0[i0, p0] for d0 < threads, p0 < subgroup)
      {schedule}
    }}"""
    a, b = floats(2, 3), floats(4, 5)
    check(only_kernel(source, device, option), device, [a, b], np.outer(a.sum(1), b.sum(1)))


def test_what_cannot_be_proved_is_checked_at_the_launch():
    kernel = only_kernel(
        "kernel f(x: f32[n], y: f32[m]) -> z { z[i < n - 1] = x[i + 1] * y[2 * i] }"
    )
    x, y = floats(4), floats(5)
    check(kernel, "cpu", [x, y], x[1:] * y[::2])
    check(kernel, "cpu", [x[:0], y[:0]], x[:0])
    message = failure("invalid_input", check, kernel, "cpu", [x, y[:4]], x[1:])
    assert message.startswith("'z' on line 1: the index on axis 0 of 'y' may leave its length, m")


BLUR_LOOPS = """\
# blur for spirv
kernel blur(x: device f32, y: device f32; n) threads 32 {
  for y.block in (max(n - 1, 0) + 31)/32 task {
    let y.thread.n = min(-32*y.block + max(n - 1, 0), 32)
    for y.thread in 32 thread {
      if y.thread < y.thread.n {
        allocate twice: f32[2]
        for twice.i in 2 {
          twice[twice.i] = 2.0 * x[twice.i + 32*y.block + y.thread]
        }
        y[32*y.block + y.thread] = twice[0] + twice[1]
      }
    }
  }
}
"""


def test_a_schedule_gives_exactly_its_loops():
    source = """kernel blur(x: f32[n]) -> y {
      twice[i < n] = 2 * x[i]
      y[i < n - 1] = twice[i] + twice[i + 1]
      schedule gpu {
        split y.i by 32 into block, thread
        bind y.block to workgroups
        bind y.thread to threads
        compute_at twice, y.%s
      }
    }"""
    x = floats(100)
    for loop, allocation in [("block", "workgroup f32[33]"), ("thread", "f32[2]")]:
        assert f"allocate twice: {allocation}\n" in compiled(source % loop, SPIRV).loops
        kernel = only_kernel(source % loop, "vulkan", SPIRV)
        check(kernel, "vulkan", [x], 2 * (x[:-1] + x[1:]))
    assert compiled(source % "thread", SPIRV).loops == BLUR_LOOPS


@every_way
def test_the_steps_that_the_manual_does_not_show(device, option):
    common = """inline twice
        cache_write y as z
        merge y.i, j into all
        split y.all by 4 into piece, part tail %s
        compute_at z, y.piece
        compute_whole z.i
        pad_rows z"""
    source = f"""kernel f(x: f32[3, k]) -> y {{
      twice[i < 3, j < k] = 2 * x[i, j]
      y[i < 3, j < k] = twice[i, j] + twice[2 - i, j]
      schedule cpu {{
        {common % "every"}
        unroll y.part
      }}
      schedule gpu {{
        {common % "peel"}
        bind y.piece to workgroups
        bind y.part to threads
      }}
    }}"""
    x = floats(3, 7)
    check(only_kernel(source, device, option), device, [x], 2 * (x + x[::-1]))


TOTAL = "t[i < n] = sum(x[i, j] for j < k)\ny[i < n, j < k] = x[i, j] / t[i]\n"


def scheduled(kind, *steps):
    return in_kernel(TOTAL + f"schedule {kind} {{", *steps, "}")


# The mark ▸ stands before what is blamed.
MISTAKES = [
    ("▸", "expected 'kernel'"),
    ("kernel f(x: ▸float[n]) -> y {}", "type"),
    ("kernel f(x: f32[n], ▸x: f32) -> y {}", "'x' is already defined"),
    ("kernel f(x: f32[n]) -> ▸x {}", "needs a definition of its own"),
    (in_kernel("y = 1") + "kernel ▸f() -> y { y = 1 }", "already a kernel 'f'"),
    (in_kernel("y[i < n] = ▸z[i]"), "'z' is not defined"),
    (in_kernel("y[i▸] = 1"), "a length, as in 'i < n'"),
    (in_kernel("y[i < n] = ▸dot4(ids[i], 1)"), "unknown function 'dot4'"),
    (in_kernel("y[i < n] = ▸x[i]"), "'x' has rank 2"),
    (in_kernel("y[i < n, j < k] = x[i, ▸j + 1]"), "x[... else 0] gives 0 outside"),
    (in_kernel("y[i < n] = x[i, 0] ▸+ ids[i]"), "has an operand of type f32 where it needs i32"),
    (in_kernel("y[i < n] = ids[i] ▸* 0.5"), "has an operand of type"),
    (in_kernel("y[i < n] = 1 / 2 ▸* x[i, 0]"), "has an operand of type"),
    (in_kernel("y[i < n] = u8(ids[i]) ▸+ 256"), "256 does not fit in u8"),
    (in_kernel("y[i < n] = x[i, ▸x[i, 0]]"), "an index is an integer"),
    (in_kernel("y[i < n] = x[i, ▸u64(ids[i])]"), "convert it with i64()"),
    (in_kernel("y[i < n] = 2 * ▸sum(x[i, j] for j < k)"), "the whole right side"),
    (in_kernel("y[i < n] = x[i, 0] ▸\N{MINUS SIGN} 1"), "plain ASCII"),
    (in_kernel("y = " + "(" * 64 + "▸(1" + ")" * 65), "64 open brackets at most"),
    (in_kernel("y in ▸disk = 1"), "one of host, device, workgroup, private"),
    (in_kernel("▸y in host = 1"), "'y' is a result, and so lies in device memory"),
    (in_kernel("▸t in private = 1", "y = t"), "in private memory only with a schedule"),
    (in_kernel("▸t in host = 1", "y = t", "schedule cpu {}"), "cannot be in host memory"),
    (scheduled("gpu", "store_in ▸t, device"), "cannot be in device memory"),
    (scheduled("cpu", "▸tile y.i"), "one of split, merge"),
    (scheduled("cpu", "unroll ▸y.s"), "the loops of 'y' are now [y.i, y.j]"),
    (scheduled("cpu", "split y.i by ▸0 into a, b"), "a factor must be from 1"),
    (scheduled("cpu", "vectorize ▸y.j"), "has no constant bound"),
    (scheduled("cpu", "bind y.i to ▸threads"), "a CPU's loops are bound to tasks"),
    (scheduled("cpu", "compute_at t, y.j", "bind ▸y.j to tasks"), "outermost output loop"),
    (scheduled("cpu", "store_in ▸t, workgroup"), "cannot be in workgroup memory"),
    (scheduled("cpu", "split y.j by 300 into a, b", "unroll ▸y.b"), "more than 256 copies"),
    (
        scheduled(
            "cpu",
            "split y.i by 16 into a, b tail every",
            "split y.j by 16 into c, d tail every",
            "▸split y.c by 16 into e, f tail every",
        ),
        "more than 1024 bodies",
    ),
    (scheduled("gpu", "▸pipeline y.j depth 3"), "only the depth 2 is implemented"),
    (scheduled("cpu", "pipeline ▸y.j depth 2"), "only a GPU's loops can be"),
    (scheduled("gpu", "pipeline y.j depth 2", "split ▸y.j by 2 into a, b"), "no serial loop"),
    (scheduled("gpu", "pipeline ▸y.j depth 2"), "does not begin by loading an input"),
    (scheduled("cpu", "inline ▸t"), "nor a reduction"),
    (scheduled("gpu", "split y.j by 256 into a, b", "bind ▸y.b to threads"), "more than 128"),
    (in_kernel("t[i < 500000] = i", "y = sum(t[i] for i < 500000)", "▸schedule gpu {}"), "holds"),
]


@pytest.mark.parametrize(("marked", "reason"), MISTAKES, ids=[reason for _, reason in MISTAKES])
def test_a_mistake_is_logged_with_its_place(marked, reason):
    before = marked[: marked.index("▸")].split("\n")
    source = marked.replace("▸", "")
    program = rtc.Program(source, "k")
    message = failure("invalid_model", program.compile, SPIRV if "gpu" in source else HOST)
    assert program.log == message + "\n"
    heading, line, caret = message.split("\n")[-3:]
    assert heading.startswith(f"k:{len(before)}:{len(before[-1]) + 1}: error: "), heading
    assert reason in heading
    assert (line, caret) == (source.split("\n")[len(before) - 1], " " * len(before[-1]) + "^")


def test_an_unread_tensor_is_a_warning_and_stays_a_parameter():
    source = in_kernel("y[i < n] = ids[i] + 1")
    assert compiled(source).log.startswith("k:1:10: warning: 'x' is never read\n")
    check(only_kernel(source), "cpu", [floats(2, 2), np.int32([1, 2])], np.int32([2, 3]))


def test_the_way_a_source_was_saved_changes_nothing():
    source = "# Größe\n" + documented("blur_rows").replace(" + rows[i, j]", "\n + rows[i, j]")
    code = compiled(source, SPIRV).code
    for saved in (
        source.encode("utf-8-sig"),
        source.encode("latin-1"),
        source.replace("\n", " \r\n"),
        source.replace("\n", "\r").replace("  ", "\t"),
    ):
        assert compiled(saved, SPIRV).code == code
    assert "must be UTF-8" in failure("invalid_model", compiled, source.encode("utf-16"))


def test_a_result_may_be_a_strided_view_of_a_parameter():
    kernel = only_kernel("kernel f(x: f32[n]) -> y { y[i < n] = x[n - 1 - i] }")
    x = Tensor(np.arange(6, dtype=np.float32))
    kernel.launch(x[:3], x[::2])
    assert x.numpy().tolist() == [2, 1, 1, 3, 0, 5]
