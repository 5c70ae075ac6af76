"""The PTX interpreter on code from nvcc and Triton, which cannot share a misreading with ours."""

import json
import math
import os
import re
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from cuda_driver import Driver, DriverError

pytestmark = pytest.mark.ptx

FOLDER = Path(__file__).parent


@pytest.fixture(scope="module")
def tools():
    """The environment that ./dev ptx makes of requirements-ptx.txt."""
    return Path(os.environ["ANYSHAPE_PTX_TOOLS"])


@pytest.fixture(scope="module")
def driver():
    return Driver()


@pytest.fixture(scope="module")
def nvcc(tools, tmp_path_factory):
    (program,) = tools.glob("lib/*/site-packages/nvidia/*/bin/nvcc")
    path = tmp_path_factory.mktemp("nvcc") / "kernels.ptx"
    subprocess.run([program, "-arch=sm_80", "-ptx", FOLDER / "kernels.cu", "-o", path], check=True)
    return path.read_text()


@pytest.fixture(scope="module")
def triton(tools, tmp_path_factory):
    """Gives a kernel's PTX, and its threads and shared memory."""
    folder = tmp_path_factory.mktemp("triton")
    settings = {"TRITON_CACHE_DIR": str(folder / "cache"), "TRITON_DEFAULT_FP_FUSION": "1"}
    words = [tools / "bin/python", FOLDER / "triton_kernels.py", folder]
    subprocess.run(words, env=os.environ | settings, check=True)
    return lambda name: (
        (folder / f"{name}.ptx").read_text(),
        json.loads((folder / f"{name}.json").read_text()),
    )


def matrix(rows, columns, dtype):
    """Small integers, or all of int8's, so that every type's products and sums are exact."""
    low, high = (-128, 128) if dtype == np.int8 else (-3, 4)
    return np.random.default_rng([rows, columns]).integers(low, high, (rows, columns)).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def check_tiled_gemm(driver, ptx):
    m, n, k = 37, 21, 50
    a, b, c = matrix(m, k, np.float32), matrix(k, n, np.float32), np.zeros((m, n), np.float32)
    driver.launch(ptx, "tiled_gemm", (3, 2), (16, 16), [a, b, c, m, n, k])
    np.testing.assert_array_equal(c, product(a, b))


def check_wmma_gemm(driver, ptx, name="float16", operand=np.float16, result=np.float32):
    m, n, k = 32, 48, 80
    a, b, c = matrix(m, k, operand), matrix(n, k, operand), matrix(m, n, result)
    wanted = c + product(a, b.T)
    driver.launch(ptx, f"wmma_{name}", (2, 3), (32,), [a, b, c, n, k])
    np.testing.assert_array_equal(c, wanted)


def launch_triton(driver, ptx, needs, name, grid, arguments):
    # Triton adds two pointers to scratch memory, which these kernels do not use.
    arguments = [*arguments, None, None]
    driver.launch(ptx, name, grid, (needs["threads"],), arguments, needs["shared_bytes"])


def check_triton_gemm(driver, ptx, needs, operand=np.float16, result=np.float32):
    m, n, k = 80, 112, 336  # No tile divides them.
    a, b, c = matrix(m, k, operand), matrix(k, n, operand), np.zeros((m, n), result)
    launch_triton(driver, ptx, needs, "gemm", (2, 2), [a, b, c, m, n, k])
    np.testing.assert_array_equal(c, product(a, b))


TYPES = [
    ("float16", np.float16, np.float32),
    ("float16_sums", np.float16, np.float16),
    ("bfloat16", ml_dtypes.bfloat16, np.float32),
    ("int8", np.int8, np.int32),
]


def test_nvccs_shared_memory_gemm(driver, nvcc):
    check_tiled_gemm(driver, nvcc)


@pytest.mark.parametrize(("name", "operand", "result"), TYPES)
def test_nvccs_wmma_gemm(name, operand, result, driver, nvcc):
    assert "wmma.mma.sync" in nvcc
    check_wmma_gemm(driver, nvcc, name, operand, result)


def test_cubs_sort_and_scan(driver, nvcc):
    keys = np.random.default_rng(0).integers(-(2**31), 2**31, 512, np.int32)
    wanted, sums = np.sort(keys), np.zeros_like(keys)
    driver.launch(nvcc, "sort_and_scan", (1,), (128,), [keys, sums])
    np.testing.assert_array_equal(keys, wanted)
    np.testing.assert_array_equal(sums, np.cumsum(wanted, dtype=np.int32))


def test_nvidias_maths_library(driver, nvcc):
    x = np.float32([*np.linspace(-20, 20, 250), 1e-40, -1e-20, 1e6, -3e20, 1, np.nan])
    y = np.zeros((10, len(x)), np.float32)
    driver.launch(nvcc, "functions", (1,), (len(x),), [x, y])
    v = np.float64(x)
    with np.errstate(all="ignore"):
        wanted = [np.exp(v), np.log(abs(v)), np.sin(v), np.tanh(v), np.vectorize(math.erf)(v)]
        wanted += [abs(v) ** 1.5, np.arctan(v), np.fmod(v, np.float32(0.7)), np.cbrt(v), np.exp(v)]
        np.testing.assert_allclose(y, np.float32(wanted), rtol=5e-7, atol=3e-45)


@pytest.mark.parametrize(("name", "operand", "result"), [*TYPES, ("tf32", np.float32, np.float32)])
def test_tritons_gemm(name, operand, result, driver, triton):
    ptx, needs = triton(name)
    assert all(opcode in ptx for opcode in ("mma.sync", "ldmatrix", "cp.async"))
    check_triton_gemm(driver, ptx, needs, operand, result)


def test_tritons_attention(driver, triton):
    length, width = 256, 32
    q, k, v = np.random.default_rng(0).standard_normal((3, length, width)).astype(np.float16)
    out = np.zeros_like(q)
    launch_triton(driver, *triton("attention"), "attention", (4,), [q, k, v, out, length])
    weights = np.exp(product(q, k.T) / np.sqrt(width))
    np.testing.assert_allclose(out, product(weights, v) / weights.sum(1)[:, None], atol=5e-4)


def entry_of(ptx, name):
    """The module's header and one kernel."""
    header, *entries = ptx.split(".visible .entry ")
    return header + ".visible .entry " + next(e for e in entries if e.startswith(f"{name}("))


def mutants(ptx, pattern, replacement=""):
    """One for each match."""
    matches = list(re.finditer(pattern, ptx))
    assert matches
    return [ptx[: m.start()] + m.expand(replacement) + ptx[m.end() :] for m in matches]


def report_of(check, *arguments):
    with pytest.raises(
        DriverError, match=r"kernel '\w+', line \d+, thread \d+ of block \d+"
    ) as got:
        check(*arguments)
    return str(got.value)


def test_each_barrier_that_is_removed_from_nvccs_gemm_is_a_race(driver, nvcc):
    for mutant in mutants(entry_of(nvcc, "tiled_gemm"), r"bar\.sync\s+0;"):
        assert "race: " in report_of(check_tiled_gemm, driver, mutant)


def test_lockstep_does_not_replace_a_warps_barrier(driver, nvcc):
    mutant = re.sub(r"bar\.warp\.sync.*", "", nvcc)
    assert "race: " in report_of(check_wmma_gemm, driver, mutant)


def with_main_loop_changed(ptx, pattern, replacement):
    before, label, rest = ptx.partition("Inner Loop Header")
    changed, count = re.subn(pattern, replacement, rest)
    assert count > 0
    return before + label + changed


def test_the_barriers_of_tritons_main_loop_cannot_be_removed(driver, triton):
    ptx, needs = triton("float16")
    mutant = with_main_loop_changed(ptx, r"bar\.sync\s+0;", "")
    assert re.search(r"race: |before a wait", report_of(check_triton_gemm, driver, mutant, needs))


@pytest.mark.parametrize("replacement", ["", "cp.async.wait_group 3;"], ids=["removed", "lax"])
def test_a_missing_wait_in_tritons_main_loop_is_reported(replacement, driver, triton):
    ptx, needs = triton("float16")
    mutant = with_main_loop_changed(ptx, r"cp\.async\.wait_group\s+2;", replacement)
    assert "read before a wait" in report_of(check_triton_gemm, driver, mutant, needs)


def test_a_store_past_the_end_is_stray(driver, nvcc):
    pattern = r"(st\.global\.f32\s+\[%rd\d+)\]"
    (mutant,) = mutants(entry_of(nvcc, "tiled_gemm"), pattern, r"\1+4]")
    assert "stray write of 4 bytes" in report_of(check_tiled_gemm, driver, mutant)


def test_tritons_stores_are_stray_without_their_guards(driver, triton):
    ptx, needs = triton("float16")
    m, n, k = 48, 64, 32  # One tile, of which the last rows do not exist.
    arrays = [matrix(m, k, np.float16), matrix(k, n, np.float16), np.zeros((m, n), np.float32)]
    mutant = re.sub(r"@%p\d+ (st\.global)", r"\1", ptx)
    report = report_of(launch_triton, driver, mutant, needs, "gemm", (1,), [*arrays, m, n, k])
    assert "stray write of 16 bytes" in report
