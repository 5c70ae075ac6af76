"""Adds a column "embedding" to a Parquet data set, with a pool of Ray Data's actors.

The model is a sentence encoder such as all-MiniLM-L6-v2. It reaches the actors as its path, so on a
cluster that must be on shared storage. The actors on one machine compile it once between them, and
share its weights.

Needs: pip install 'ray[data]' 'tokenizers<1', and a running Ray: ray start --head
"""

import argparse
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from tokenizers import Tokenizer

import anyshape

Batch = dict[str, NDArray[Any]]
MOST_TOKENS = 256


class Embedder:
    """Each actor has one, and unpickles its arguments once."""

    def __init__(self, model: anyshape.InferenceSession, tokenizer: Tokenizer, column: str) -> None:
        self.model, self.tokenizer, self.column = model, tokenizer, column
        # Only to a batch's longest text, since every length runs the same code.
        tokenizer.enable_padding()
        tokenizer.enable_truncation(MOST_TOKENS)

    def __call__(self, batch: Batch) -> Batch:
        texts = self.tokenizer.encode_batch(list(batch[self.column]))
        ids = np.array([text.ids for text in texts], np.int64)
        mask = np.array([text.attention_mask for text in texts], np.int64)
        offered = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        feed = {port.name: offered[port.name] for port in self.model.get_inputs()}
        states = self.model.run(None, feed)[0]
        sums = np.sum(states, axis=1, where=mask[:, :, None] == 1)
        return batch | {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="an ONNX file or a module")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("source", help="a Parquet file, or a folder of them")
    parser.add_argument("destination", help="a folder")
    parser.add_argument("--column", default="text", help="default: %(default)s")
    parser.add_argument("--actors", type=int, default=2, help="default: %(default)s")
    arguments = parser.parse_args()

    model = anyshape.InferenceSession(arguments.model, threads=1)  # An actor has one CPU.
    tokenizer = Tokenizer.from_file(arguments.tokenizer)
    ray.init(address="auto")  # Or where RAY_ADDRESS says.
    ray.data.read_parquet(arguments.source).map_batches(
        Embedder,
        fn_constructor_args=(model, tokenizer, arguments.column),
        compute=ray.data.ActorPoolStrategy(size=arguments.actors),
        num_cpus=1,
        batch_size=32,
    ).write_parquet(arguments.destination)


if __name__ == "__main__":
    main()
