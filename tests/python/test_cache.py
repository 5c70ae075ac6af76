"""The disk cache and output files, when processes die, disks fill and files change."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import helper

import anyshape

ROWS = 1 << 18
#: More than any code takes, and less than the weights.
DISK_BYTES = 1 << 20


def save_table(folder, value):
    """A model that looks rows up in 4 MiB of `value`, which lie in the file `weights`."""
    nodes = [helper.make_node("Gather", ["table", "ids"], ["y"])]
    ports = [small.tensor("ids", ["n"], small.TensorProto.INT64)], [small.tensor("y", ["n", 4])]
    model = small.model_of(nodes, *ports, table=np.full((ROWS, 4), value, np.float32))
    folder.mkdir(exist_ok=True)
    return small.save(model, folder, save_as_external_data=True, location="weights")


def answer(model, **options):
    (y,) = anyshape.InferenceSession(model, **options).run(None, {"ids": [0, ROWS - 1]})
    (value,) = set(y.flat)
    return value


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def on_a_small_disk(build_dir):
    """Runs `anyshape`. A write beyond DISK_BYTES kills it, or else fails as on a full disk."""

    def run(*words, kills):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (DISK_BYTES, DISK_BYTES))
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kills else signal.SIG_IGN)

        words = [build_dir / "bin/anyshape", *words]
        return subprocess.run(words, preexec_fn=limit, capture_output=True, text=True, check=False)

    return run


@capped()
def test_many_processes_share_one_cache(build_dir, cache, tmp_path):
    models = [save_table(tmp_path / str(value), value) for value in range(3)]
    words = [build_dir / "bin/anyshape", "run", "--dim", "n=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    processes = [subprocess.Popen([*words, models[i % 3]], **pipes) for i in range(12)]
    for i, process in enumerate(processes):
        row = ", ".join([str(i % 3)] * 4)
        assert process.communicate()[0] == f"output 'y': float[1, 4] = {row}\n"
    assert len(list(cache.glob("*.anyshape"))) == 3 and not list(cache.glob("*.part"))
    assert [answer(model, allow_compile=False) for model in models] == [0, 1, 2]


@pytest.mark.parametrize("kills", [True, False])
@capped()
def test_a_write_to_the_cache_that_ends_early_loses_nothing(
    kills, on_a_small_disk, cache, tmp_path
):
    earlier, model = save_table(tmp_path / "earlier", 1), save_table(tmp_path / "model", 2)
    assert answer(earlier) == 1
    result = on_a_small_disk("run", model, "--dim", "n=1", kills=kills)
    if kills:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert result.returncode == 0 and "2, 2, 2, 2" in result.stdout
        assert result.stderr.count("warning: compiled models are not being cached") == 1
    assert len(list(cache.glob("*.anyshape"))) == 1
    assert answer(earlier, allow_compile=False) == 1
    assert answer(model) == answer(model, allow_compile=False) == 2


def has_nameless_files(folder):
    try:
        os.close(os.open(folder, os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("kills", [True, False])
@capped()
def test_an_output_file_appears_whole_or_not_at_all(kills, on_a_small_disk, tmp_path):
    folder, model = tmp_path / "out", save_table(tmp_path, 3)
    folder.mkdir()
    (folder / "old").write_text("an earlier module")
    assert answer(model) == 3
    for words in [
        ["compile", model, "--target", "spirv", "-o", folder / "old"],
        ["compile", model, "--target", "spirv", "-o", folder / "new"],
        ["run", model, "--dim", f"n={ROWS}", "--output-dir", folder],
    ]:
        result = on_a_small_disk(*words, kills=kills)
        assert result.returncode == (-signal.SIGXFSZ if kills else 1)
        assert kills or f"cannot write '{folder}/" in result.stderr
    if not has_nameless_files(folder):
        for path in folder.glob("*.part"):
            path.unlink()
    assert contents_of(folder) == {"old": b"an earlier module"}


def test_what_a_killed_writer_left_is_removed_but_not_a_live_writers_file(cache, tmp_path):
    cache.mkdir()
    dead, alive = (cache / f"{'0' * 64}.anyshape.{process}-0.part" for process in (1, 2))
    foreign = cache / "download.part"
    for path in (dead, alive, foreign):
        path.write_text("half")
    for path in (dead, foreign):
        os.utime(path, (time.time() - 3600,) * 2)
    assert answer(save_table(tmp_path, 1)) == 1
    assert set(cache.glob("*.part")) == {alive, foreign}


def test_models_that_differ_only_in_their_weights_share_their_code(cache, tmp_path):
    x = small.rows(3)
    for first in (small.FIRST, -small.FIRST):
        session = anyshape.InferenceSession(small.save(small.perceptron(first), tmp_path))
        small.assert_is_perceptron_of(x, *session.run(None, {"x": x}), first)
    assert [len(list(cache.glob(kind))) for kind in ("*.anyshape", "*.kernels")] == [2, 1]


def test_a_constant_inside_a_kernel_tells_code_apart_by_its_last_bit(tmp_path):
    nodes = [helper.make_node("Mul", ["x", "factor"], ["y"])]
    ports = [small.tensor("x", ["n"])], [small.tensor("y", ["n"])]
    for factor in (np.float32(0.1), np.nextafter(np.float32(0.1), np.float32(1))):
        path = small.save(small.model_of(nodes, *ports, factor=factor), tmp_path)
        (y,) = anyshape.InferenceSession(path).run(None, {"x": np.ones(1, np.float32)})
        assert y == factor


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]


@capped()
def test_a_damaged_entry_is_made_again(cache, tmp_path):
    model = save_table(tmp_path, 5)
    assert answer(model) == 5
    for path in cache.iterdir():
        whole = path.read_bytes()
        size = len(whole)
        damaged = [b"", whole[: size // 2], bytes(size), whole[::-1]]
        damaged += [flipped(whole, place) for place in (0, min(200, size - 1), size // 2, size - 1)]
        for data in damaged:
            path.unlink()
            path.write_bytes(data)
            assert answer(model) == 5
            assert answer(model, allow_compile=False) == 5


def test_weights_that_change_in_place_under_their_old_time_are_not_served(cache, tmp_path):
    model, weights = save_table(tmp_path, 1), tmp_path / "weights"
    time.sleep(2.1)  # Only now is the file's hash remembered.
    assert answer(model) == answer(model, allow_compile=False) == 1
    assert list(cache.glob("*.digest"))
    before = weights.stat()
    with weights.open("r+b") as file:
        file.write(np.full((ROWS, 4), 2, np.float32).tobytes())
    os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert answer(model) == 2


def test_a_model_that_changes_under_its_name_is_not_served(tmp_path):
    x = small.rows(3)
    for first in (small.FIRST, -small.FIRST, small.FIRST):
        session = anyshape.InferenceSession(small.save(small.perceptron(first), tmp_path))
        small.assert_is_perceptron_of(x, *session.run(None, {"x": x}), first)
