"""What happens to a model's files once it is open changes no answer and ends no process."""

import copy
import os
import pickle
import re
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from capped import capped
from onnx import TensorProto, helper, numpy_helper
from test_session import failure

import anyshape

#: A table that is read into memory, and one that is mapped.
FEW, MANY = 1 << 10, 1 << 18
WAYS = ["rewritten", "truncated", "removed"]


def tables(value, rows=MANY):
    """Looks up `first` and `second` in a table of `value`. Their one length need not be one."""
    names = ("first", "second")
    nodes = [helper.make_node("Gather", ["table", name], [f"{name} rows"]) for name in names]
    inputs = [small.tensor(name, ["n"], TensorProto.INT64) for name in names]
    outputs = [small.tensor(f"{name} rows", ["n", 4]) for name in names]
    return small.model_of(nodes, inputs, outputs, table=np.full((rows, 4), value, np.float32))


def write(folder, kind, value, rows=MANY):
    """Gives the path to open."""
    folder.mkdir(exist_ok=True)
    if kind == "external":
        return small.save(tables(value, rows), folder, save_as_external_data=True, location="data")
    if kind == "onnx":
        return small.save(tables(value, rows), folder)
    path = folder / "model.anyshape"
    target = anyshape.devices()[0].capabilities[0]
    anyshape.compile(
        tables(value, rows).SerializeToString(), path, target, strip=kind == "stripped"
    )
    return path


def spoil(folder, way, other=None):
    for path in folder.iterdir():
        if way == "removed":
            path.unlink()
        else:
            path.write_bytes((other / path.name).read_bytes() if way == "rewritten" else b"")


def answer(session, second=(0, -1)):
    outputs = session.run(None, {"first": [0, -1], "second": list(second)})
    (value,) = {value for rows in outputs for value in rows.flat}
    return value


@pytest.fixture(params=["cold", "warm", "off"])
def cache_state(request, monkeypatch):
    if request.param == "off":
        monkeypatch.setenv("ANYSHAPE_NO_CACHE", "1")
    return request.param


@pytest.mark.parametrize("rows", [FEW, MANY])
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", ["onnx", "external", "module", "stripped"])
@capped()
def test_a_session_does_not_depend_on_its_files(kind, way, rows, cache_state, tmp_path):
    path, other = write(tmp_path / "a", kind, 1, rows), write(tmp_path / "b", kind, 2, rows)
    if cache_state == "warm":
        anyshape.InferenceSession(path)
    session = anyshape.InferenceSession(path)
    spoil(path.parent, way, other.parent)
    session.release_memory()
    assert answer(session) == 1
    if kind != "stripped":
        assert answer(session, second=[1, 2, 3]) == 1  # It is compiled once more for this.


@pytest.mark.parametrize("kind", ["onnx", "stripped"])
@capped()
def test_nor_do_its_runs_in_flight(kind, tmp_path):
    path = write(tmp_path / "a", kind, 1)
    session, whole, done = anyshape.InferenceSession(path), path.read_bytes(), threading.Event()

    def rewrite():
        while not done.is_set():
            path.write_bytes(whole)

    writer = threading.Thread(target=rewrite)
    writer.start()
    try:
        ids = np.arange(0, MANY, 16)
        for _ in range(100):
            assert (session.run(None, {"first": ids, "second": ids})[0] == 1).all()
    finally:
        done.set()
        writer.join()


@pytest.mark.parametrize("way", WAYS)
@capped()
def test_nor_do_its_variants_even_for_data_that_opening_did_not_read(way, tmp_path):
    def save(folder, value):
        model = small.parsed("""
            g (bool flag) => (float[] y) {
                y = If(flag) <then_branch = a () => (p) { p = Neg(row) },
                              else_branch = b () => (q) { q = Neg(matrix) }>
            }""")
        for name, shape in [("row", [MANY]), ("matrix", [2, MANY])]:
            weight = numpy_helper.from_array(np.full(shape, value, np.float32), name)
            model.graph.initializer.append(weight)
        folder.mkdir()
        return small.save(model, folder, save_as_external_data=True, all_tensors_to_one_file=False)

    path, other = save(tmp_path / "a", 1), save(tmp_path / "b", 2)
    session = anyshape.InferenceSession(path)
    spoil(path.parent, way, other.parent)
    for flag, rank in [(True, 1), (False, 2)]:
        (y,) = session.run(None, {"flag": np.array(flag)})
        assert y.ndim == rank and (y == -1).all()


def test_nor_does_changing_its_provider(tmp_path):
    path, other = write(tmp_path / "a", "external", 1), write(tmp_path / "b", "external", 2)
    session = anyshape.InferenceSession(path)
    spoil(path.parent, "rewritten", other.parent)
    session.set_providers(["VulkanExecutionProvider"])
    assert answer(session) == 1


@capped()
def test_a_model_that_is_overwritten_while_it_compiles_does_not_poison_the_cache(cache, tmp_path):
    path, other = write(tmp_path / "a", "onnx", 1), write(tmp_path / "b", "onnx", 2)
    untouched, new, sessions = write(tmp_path / "c", "onnx", 1), other.read_bytes(), []
    opener = threading.Thread(target=lambda: sessions.append(anyshape.InferenceSession(path)))
    opener.start()
    while opener.is_alive() and not list(cache.glob("*.lock")):  # The key is known by then.
        time.sleep(0.001)
    with path.open("r+b") as file:
        file.write(new)
    opener.join()
    assert answer(sessions[0]) == answer(anyshape.InferenceSession(untouched)) == 1
    assert answer(anyshape.InferenceSession(path)) == 2


def counter(file, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self", file).read_text())[1])


@pytest.mark.parametrize("kind", ["onnx", "stripped"])
@capped()
def test_a_warm_start_neither_reads_a_large_file_nor_holds_it_in_memory(kind, tmp_path):
    path = write(tmp_path / "a", kind, 1, rows=8 * MANY)
    time.sleep(2.1)  # Only now is the file's fingerprint remembered.
    anyshape.InferenceSession(path)
    read, resident_kib = counter("io", "rchar"), counter("status", "VmRSS")
    session = anyshape.InferenceSession(path)
    assert answer(session) == 1
    assert counter("io", "rchar") - read < path.stat().st_size / 32
    assert (counter("status", "VmRSS") - resident_kib) * 1024 < path.stat().st_size / 2


@pytest.fixture(params=[None, "/dev/shm"], ids=["on disk", "in memory"])
def folder(request):
    with tempfile.TemporaryDirectory(dir=request.param) as name:
        yield Path(name)


def test_weights_that_change_through_a_mapping_are_not_served(folder):
    path = write(folder / "a", "external", 1)
    weights = np.memmap(path.parent / "data", np.float32, "r+")
    weights[:] = 2
    time.sleep(2.1)  # Only now is the file's fingerprint remembered.
    assert answer(anyshape.InferenceSession(path)) == 2
    weights[:] = 3
    assert answer(anyshape.InferenceSession(path)) == 3


@pytest.mark.parametrize("is_copy", [False, True])
@pytest.mark.parametrize("zeroed", [False, True])
@pytest.mark.parametrize("kind", ["onnx", "stripped"])
@capped()
def test_a_cache_that_is_overwritten_gives_an_error_and_then_heals(
    kind, zeroed, is_copy, cache, tmp_path
):
    path = write(tmp_path / "a", kind, 1)
    first = anyshape.InferenceSession(path)
    sessions = [first, copy.copy(first) if is_copy else anyshape.InferenceSession(path)]
    time.sleep(0.02)  # A tick of the file system's clock.
    for file in cache.iterdir():
        file.write_bytes(bytes(file.stat().st_size if zeroed else 0))
    for session in sessions:
        message = failure(answer, session)
        assert message.startswith("invalid_model") and "was overwritten while in use" in message
    assert answer(anyshape.InferenceSession(path)) == 1


@capped()
def test_a_cache_that_is_removed_changes_nothing(cache, tmp_path):
    path = write(tmp_path / "a", "onnx", 1)
    sessions = [anyshape.InferenceSession(path) for _ in ("cold", "warm")]
    spoil(cache, "removed")
    spoil(path.parent, "truncated")
    assert [answer(session, second=[1]) for session in sessions] == [1, 1]


def test_a_copy_that_the_disk_has_damaged_is_never_compiled(cache, tmp_path):
    path = write(tmp_path / "a", "external", 1)
    anyshape.InferenceSession(path)
    (file,) = cache.glob("*.copy")
    before = file.stat()
    file.write_bytes(bytes(before.st_size))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "was damaged" in failure(anyshape.InferenceSession, path, fix_dims={"n": 2})
    assert answer(anyshape.InferenceSession(path, fix_dims={"n": 2})) == 1


@pytest.mark.parametrize("rows", [FEW, MANY])
@pytest.mark.parametrize("kind", ["onnx", "external", "module", "stripped"])
def test_a_pickle_opens_only_the_contents_that_its_session_had(kind, rows, cache_state, tmp_path):
    path, other = write(tmp_path / "a", kind, 1, rows), write(tmp_path / "b", kind, 2, rows)
    original = write(tmp_path / "c", kind, 1, rows)
    if cache_state == "warm":
        anyshape.InferenceSession(path)
    session = anyshape.InferenceSession(path)
    early = pickle.dumps(session)
    spoil(path.parent, "rewritten", other.parent)
    pickles = [early, pickle.dumps(session)]
    for pickled in pickles:
        message = failure(pickle.loads, pickled)
        assert message.startswith("invalid_model") and "has changed since" in message
        assert ("the external data 'data'" in message) == (kind == "external")
    spoil(path.parent, "rewritten", original.parent)
    assert [answer(pickle.loads(pickled)) for pickled in pickles] == [1, 1]
