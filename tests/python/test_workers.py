"""A session pickles as a reference, and workers on one machine share the work and the weights."""

import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import small_models as small
from onnx import helper
from test_session import failure

import anyshape

WEIGHT = np.random.default_rng(0).standard_normal((1024, 2048), np.float32)

# Waits for a line before unpickling, so that all start together, and for another before measuring.
WORKER = """
import json, pickle, sys, numpy, anyshape
print(flush=True)
session = pickle.loads(bytes.fromhex(input()))
(y,) = session.run(None, {"x": numpy.ones((1, 1024), "f")})
print(json.dumps(y[0].tolist()), flush=True)
input()
"""


class Labelled(anyshape.InferenceSession):
    def __init__(self, path, label):
        super().__init__(path, threads=1)
        self.label = label


def wide():
    nodes = [helper.make_node("MatMul", ["x", "weight"], ["y"])]
    x, y = small.tensor("x", ["n", 1024]), small.tensor("y", ["n", 2048])
    return small.model_of(nodes, [x], [y], weight=WEIGHT)


def mappings_of(pid):
    """For each file that it maps, the KiB that are resident and that another process has too."""
    shared = {}
    with open(f"/proc/{pid}/smaps") as lines:
        for first, *rest in map(str.split, lines):
            if not first.endswith(":"):
                name = os.path.basename(rest[-1])
            elif first in ("Shared_Clean:", "Shared_Dirty:"):
                shared[name] = shared.get(name, 0) + int(rest[0])
    return shared


def mappings_of_workers(pickled, count):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER], **pipes) for _ in range(count)]
    try:
        for worker in workers:
            worker.stdout.readline()
        for worker in workers:
            print(pickled.hex(), file=worker.stdin, flush=True)
        for worker in workers:
            y = json.loads(worker.stdout.readline())
            np.testing.assert_allclose(y, WEIGHT.sum(axis=0), atol=1e-3)
        return [mappings_of(worker.pid) for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
            worker.communicate()


def assert_one_compiled(workers):
    assert sum(any("libanyshape_compiler" in name for name in names) for names in workers) == 1


def assert_share_weights(workers):
    for mappings in workers:
        (shared,) = (size for name, size in mappings.items() if name.endswith(".anyshape"))
        assert shared * 1024 >= WEIGHT.nbytes


def test_workers_compile_once_between_them_and_share_the_weights(tmp_path, cache):
    pickled = pickle.dumps(anyshape.InferenceSession(small.save(wide(), tmp_path), threads=1))
    assert len(pickled) < 2000
    shutil.rmtree(cache)
    workers = mappings_of_workers(pickled, 3)
    assert_one_compiled(workers)
    assert_share_weights(workers)
    assert not list(cache.glob("*.lock"))


def test_workers_share_the_weights_of_a_stripped_module(tmp_path):
    module = tmp_path / "model.anyshape"
    anyshape.compile(wide().SerializeToString(), module, ["cpu"], strip=True)
    session = anyshape.InferenceSession(module, threads=1, allow_compile=False)
    pickled = pickle.dumps(session)
    del session
    assert_share_weights(mappings_of_workers(pickled, 2))


def test_a_lock_that_a_killed_process_left_holds_nobody_up(tmp_path, cache):
    path = small.save(small.perceptron(), tmp_path)
    script = """
import glob, os, signal, sys, threading, anyshape
threading.Thread(target=anyshape.InferenceSession, args=[sys.argv[1]]).start()
while not glob.glob(sys.argv[2] + "/*.lock") and threading.active_count() > 1:
    pass
os.kill(os.getpid(), signal.SIGKILL)
"""
    subprocess.run([sys.executable, "-c", script, path, cache], check=False)
    assert list(cache.glob("*.lock"))
    anyshape.InferenceSession(path)
    assert not list(cache.glob("*.lock"))


def test_a_copy_keeps_the_options(tmp_path):
    constant = np.float32([[1, 2]])
    session = anyshape.InferenceSession(
        small.difference().SerializeToString(),
        providers=["VulkanExecutionProvider"],
        fix_dims={"batch": 1},
        consts={"b": constant},
    )
    constant[...] = 0
    copy = pickle.loads(pickle.dumps(session))
    assert copy.get_providers() == ["VulkanExecutionProvider"]
    (y,) = copy.run(None, {"a": [[5.0, 5.0]]}, out={"y": None})
    assert y.device.startswith("vulkan") and y.numpy().tolist() == [[4, 3]]


def test_a_copy_keeps_its_class_and_finds_a_relative_path(tmp_path, monkeypatch):
    path = small.save(small.perceptron(), tmp_path)
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(Labelled(path.name, "mine"))
    monkeypatch.chdir("/")
    copy = pickle.loads(pickled)
    assert (type(copy), copy.label) == (Labelled, "mine")
    small.assert_is_perceptron_of(small.rows(2), *copy.run(None, {"x": small.rows(2)}))
    path.unlink()
    assert failure(pickle.loads, pickled).startswith(f"invalid_model: cannot read '{path}'")
