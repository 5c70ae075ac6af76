"""Sessions in the actors of a Ray instance that has only this machine's loopback address."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import small_models as small
from onnx import TensorProto, helper
from programs import output_of
from test_workers import WEIGHT, assert_one_compiled, assert_share_weights, mappings_of, wide
from tokenizers import Tokenizer, models, pre_tokenizers

import anyshape

pytestmark = pytest.mark.ray

EXAMPLE = Path(__file__).resolve().parents[2] / "examples/embed_parquet.py"
WORDS = "abcdefghij"


@pytest.fixture(scope="module")
def home():
    """Not under pytest's folder, where the paths of Ray's sockets would be too long."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def ray(home):
    # Even with usage statistics off, Ray asks the clouds' metadata servers which cloud it is on,
    # unless this file names one.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    settings = {
        "HOME": home,
        "ANYSHAPE_CACHE_DIR": home / "cache",
        "RAY_USAGE_STATS_ENABLED": 0,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": 0,  # On Linux too, this keeps Ray to the loopback.
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, str(value))
        import ray

        started = ray.init(
            address="local",
            include_dashboard=False,
            num_cpus=3,  # Two for actors, and one to read and write.
            num_gpus=0,
            resources={"TPU": 0},  # Looking for TPUs asks a metadata server too.
            object_store_memory=200 << 20,
            _temp_dir=str(home / "ray"),
        )
        try:
            assert started.address_info["node_ip_address"] == "127.0.0.1"
            patch.setenv("RAY_ADDRESS", started.address_info["gcs_address"])
            yield ray
        finally:
            ray.shutdown()


def test_actors_compile_once_between_them_and_share_the_weights(ray, home, tmp_path):
    @ray.remote
    class Actor:
        def run(self, session):
            self.session = session
            return os.getpid(), *session.run(None, {"x": np.ones((1, 1024), np.float32)})

    session = anyshape.InferenceSession(small.save(wide(), tmp_path), threads=1)
    shutil.rmtree(home / "cache", ignore_errors=True)
    actors = [Actor.remote() for _ in range(2)]
    results = ray.get([actor.run.remote(session) for actor in actors])
    for _, y in results:
        np.testing.assert_allclose(y[0], WEIGHT.sum(axis=0), atol=1e-3)
    workers = [mappings_of(pid) for pid, _ in results]
    assert_one_compiled(workers)
    assert_share_weights(workers)


def test_the_example_embeds_a_data_set(ray, tmp_path):
    import pyarrow
    from pyarrow import parquet

    encoder = small.model_of(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        [small.tensor("input_ids", ["batch", "length"], TensorProto.INT64)],
        [small.tensor("states", ["batch", "length", 4])],
        table=small.TABLE,
    )
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    words, source, destination = (tmp_path / name for name in ("words.json", "in", "out"))
    tokenizer.save(str(words))
    random = np.random.default_rng(0)
    texts = [" ".join(random.choice(list(WORDS), 1 + row % 9)) for row in range(200)]
    source.mkdir()
    for part in range(4):
        parquet.write_table(pyarrow.table({"text": texts[part::4]}), source / f"{part}.parquet")

    output_of(sys.executable, EXAMPLE, small.save(encoder, tmp_path), words, source, destination)

    rows = parquet.read_table(destination).to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(texts)
    for row in rows:
        total = small.TABLE[[WORDS.index(word) for word in row["text"].split()]].sum(axis=0)
        np.testing.assert_allclose(row["embedding"], total / np.linalg.norm(total), atol=1e-5)
