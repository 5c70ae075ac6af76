"""No pass goes deep into the stack, or far beyond linear time, on a long chain of operations."""

import resource
import subprocess

import pytest

SMALL_STACK = 256 << 10


@pytest.fixture
def after(build_dir):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (SMALL_STACK, SMALL_STACK))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    def run(lines, *passes):
        words = [build_dir / "bin/anyshape-opt", "-"]
        words += [word for name in passes for word in ("--pass", name)]
        return subprocess.check_output(words, input="\n".join(lines), text=True, preexec_fn=limit)

    return run


def shuffles(links):
    """Views and reshapes of %0, which is 4 by 4. The last is %(2 * links)."""
    yield '%0 = input "x" f32[4, 4]'
    for value in range(0, 2 * links, 2):
        yield f"%{value + 1} = view f32[1, 4, 4] %{value}[i1, i2]"
        yield f"%{value + 2} = reshape f32[4, 4] %{value + 1}"


def test_an_output_is_traced_back_through_any_number_of_reshapes(after):
    lines = [*shuffles(2000), 'output "y" = %4000']
    assert 'reason "the output is an input"' in after(
        lines, "assign-layouts", "eliminate-contiguous"
    )


def test_an_operand_is_rounded_before_any_number_of_reshapes(after):
    product = "%4001 = compute f32[4, 4] sum[4] %4000[i0, r0] * %0[r0, i1]"
    lines = after([*shuffles(2000), product, 'output "y" = %4001'], "round-to-float16").splitlines()
    assert lines[1] == "%1 = compute f16[4, 4] f16(%0[i0, i1])"


def test_branches_share_constant_work_that_reuses_its_values(after):
    """There are 2^2000 paths from its result back to the constant."""
    region = ['%0 = input "x" f32[2]', "%1 = constant f32[2] {1.0, 2.0}"]
    for value in range(1, 4001, 2):
        region.append(f"%{value + 1} = compute f32[2] sin(%{value}[i0])")
        region.append(f"%{value + 2} = compute f32[2] %{value}[i0] + %{value + 1}[i0]")
    region += ["%4002 = compute f32[2] %0[i0] * %4001[i0]", 'output "y" = %4002']
    lines = ['%0 = input "x" f32[2]', '%1 = input "size" f32[n]', "%2 = if n >= 1 with(%0) {"]
    lines += [*region, "} else {", *region, "}", "%3 = result f32[2] %2", 'output "y" = %3']
    assert after(lines, "hoist=prepare").count("output") == 1


def test_stages_that_share_rows_are_cut_into_kernels_of_a_bounded_size(after):
    lines = ['%0 = input "x" f32[n, 8]']
    for value in range(0, 320, 2):
        lines.append(f"%{value + 1} = compute f32[n] sum[8] %{value}[i0, r0]")
        lines.append(f"%{value + 2} = compute f32[n, 8] %{value}[i0, i1] / %{value + 1}[i0]")
    fused = after([*lines, 'output "y" = %320'], "fuse")
    assert fused.count("compute") - fused.count("fused_into") == 10
