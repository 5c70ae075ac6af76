"""GLSL compute shaders give the same results on Vulkan and finalised for the CPU."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from anyshape import Tensor, rtc

FOLDER = Path(__file__).parents[1] / "native/shaders"
# Vulkan is no reference for these, which have tests of their own.
APART = {"clusters", "halves", "precision"}
COMPARED = sorted({path.stem for path in FOLDER.glob("*.comp")} - APART)
FORMS = pytest.mark.parametrize("options", [[], ["-Os"]], ids=["plain", "optimised"])

# As in common.glsl.
MOST_THREADS, ROW_LENGTH, INPUT_LENGTH, COUNTERS = 1024, 128, 4096, 64
GRID, WORKGROUPS, LANES = (3, 2, 2), 12, 8
_random = np.random.default_rng(0)
WORDS = _random.integers(0, 2**32, INPUT_LENGTH, np.uint32)
FLOATS = _random.uniform(-1, 1, INPUT_LENGTH).astype(np.float32)


def compiled(name, options, folder):
    path = folder / "shader.spv"
    words = ["glslangValidator", "--target-env", "vulkan1.2", *options, "-o", path]
    subprocess.run([*words, FOLDER / f"{name}.comp"], check=True)
    return path.read_bytes()


def run(name, code, device):
    """Gives the counters, and each thread's rows of exact and of close results."""
    inputs = Tensor(np.concatenate([WORDS, FLOATS.view(np.uint32)]), device)
    outputs = Tensor(np.zeros(COUNTERS + 2 * MOST_THREADS * ROW_LENGTH, np.uint32), device)
    addressed = Tensor(WORDS[::-1].copy(), device)
    pushed = struct.pack("QIf4I", rtc.address(addressed), 3, 1.5, 11, 12, 13, 14)
    pushed = pushed[: {"layouts": 32, "addresses": 8}.get(name, 0)]
    rtc.Module(code, device).kernel("main").launch(
        inputs, outputs, grid=GRID, push_constants=pushed
    )
    counters, rows = np.split(outputs.numpy(), [COUNTERS])
    exact, close = rows.reshape(2, MOST_THREADS, ROW_LENGTH)
    return counters, exact, close.view(np.float32)


def read(numbers, threads, n):
    """`word(n)` or `real(n)` of each thread."""
    return numbers[(np.arange(threads) * 7 + n) % INPUT_LENGTH]


@pytest.fixture(scope="module")
def vulkan_lanes(tmp_path_factory):
    code = compiled("subgroup_arithmetic", [], tmp_path_factory.mktemp("probe"))
    return run("subgroup_arithmetic", code, "vulkan")[1][0, 0]


@FORMS
@pytest.mark.parametrize("name", COMPARED)
def test_the_cpu_agrees_with_vulkan(name, options, tmp_path, vulkan_lanes):
    if name.startswith("subgroup") and vulkan_lanes != LANES:
        pytest.skip(f"Vulkan's subgroups have {vulkan_lanes} lanes, and the CPU's {LANES}")
    code = compiled(name, options, tmp_path)
    counters, exact, close = run(name, code, "cpu")
    wanted_counters, wanted_exact, wanted_close = run(name, code, "vulkan")
    assert np.count_nonzero(exact) + np.count_nonzero(close) >= 8 * WORKGROUPS
    np.testing.assert_array_equal(counters, wanted_counters)
    np.testing.assert_array_equal(exact, wanted_exact)
    np.testing.assert_allclose(close, wanted_close, rtol=1e-5, atol=1e-5, equal_nan=False)


@FORMS
def test_clusters_and_quads_in_subgroups_of_which_the_last_is_not_full(options, tmp_path):
    threads = 20
    _, exact, _ = run("clusters", compiled("clusters", options, tmp_path), "cpu")
    rows = exact[: WORKGROUPS * threads].reshape(WORKGROUPS, threads, -1)
    words = read(WORDS, WORKGROUPS * threads, 0).reshape(WORKGROUPS, threads)
    for a, row in zip(words, rows, strict=True):
        lane = np.arange(threads)
        sums = np.add.reduceat(a, [0, 8, 16], dtype=np.uint64)[lane // LANES]
        wanted = [
            np.full(threads, 3),
            a.reshape(-1, 4).sum(1, np.uint32).repeat(4),
            a.reshape(-1, 2).max(1).repeat(2),
            *(a[source] for source in (lane // 4 * 4 + 2, lane ^ 2, lane ^ 3)),
            a[np.where(lane % 4 < 2, lane + 2, lane - 1)],
            sums % 2**32,
            sums // 2**32,
        ]
        np.testing.assert_array_equal(row[:, : len(wanted)].T, wanted)


@FORMS
def test_arithmetic_follows_ieee_754_and_never_traps(options, tmp_path):
    threads = 32 * WORKGROUPS
    counters, exact, close = run("precision", compiled("precision", options, tmp_path), "cpu")
    x, y, z = (read(FLOATS, threads, n) for n in range(3))
    words, divisors = read(WORDS, threads, 0), read(WORDS, threads, 1) % 2
    wanted = [np.arcsin(x), np.arccos(x), np.sin(100 * x)]
    np.testing.assert_allclose(close[:threads, :3].T, wanted, rtol=1e-6, atol=1e-6)
    rounded = np.stack([x * 1e-20 * (y * 1e-20), x / y, np.sqrt(abs(x)), x * y + z])
    np.testing.assert_array_equal(exact[:threads, :4].T, rounded.view(np.uint32))
    np.testing.assert_array_equal(exact[:threads, 4] * divisors, words * divisors)
    assert counters.view(np.uint64)[0] == words.sum(dtype=np.uint64)
    assert counters.view(np.float32)[2] == (words % 16).sum() / 4


@FORMS
def test_a_double_is_rounded_to_a_half_once(options, tmp_path):
    threads = 32 * WORKGROUPS
    _, exact, _ = run("halves", compiled("halves", options, tmp_path), "cpu")
    below = read(WORDS, threads, 0) % 1024 + 1024
    halves = exact[:threads, :1].copy().view(np.float16)
    np.testing.assert_array_equal(halves.T, [below, below + 1])
