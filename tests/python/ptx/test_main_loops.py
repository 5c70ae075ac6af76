"""What ptxas makes of the main loops, and the instruments of ./dev kernels that need nvdisasm."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).resolve().parents[3]))

from bench import disassembly, main_loops, matrix_report
from bench.catalogue import MODELS

pytestmark = pytest.mark.ptx


@pytest.mark.parametrize("level", [0, 4])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_one_row_of_int4_takes_at_most_four_instructions_a_weight(has_zero_points, level, tmp_path):
    sass = main_loops.int4_loop(tmp_path, has_zero_points, level)
    # Masking, subtracting and multiplying are three.
    assert 3 < main_loops.instructions_a_weight(sass) <= 4
    assert disassembly.loaded_bytes(sass).count(16) >= 8


def test_the_traffic_of_tritons_loops_is_that_of_their_tiles(tmp_path):
    loops = {loop.name: loop for loop in main_loops.triton_loops(tmp_path / "triton")}
    # An iteration reads 2 bytes for each row and column, and does 2 FLOPs for each result.
    assert loops["gemm-128x128x32-4warps-4stages"].bytes_a_flop() == (128 + 128) / (128 * 128)
    assert loops["gemm-128x256x64-8warps-3stages"].bytes_a_flop() == (128 + 256) / (128 * 256)
    assert loops["attention-128x64x64-4warps-3stages"].bytes_a_flop() == 1 / 128
    assert all(1 < loop.instructions_an_hmma() < 8 for loop in loops.values())


@pytest.mark.parametrize("target", matrix_report.TARGETS)
def test_minilm_runs_on_matrix_instructions(target, tmp_path):
    shapes = {key: value.shape for key, value in MODELS["minilm"].inputs((1, 128)).items()}
    report = matrix_report.report_on(MODELS["minilm"].require(), shapes, tmp_path, target)
    assert report.matrix_share() >= matrix_report.LEAST_MATRIX_SHARE
    assert report.spills == {}
