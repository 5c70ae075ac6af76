"""Ranks sentences against a query with all-MiniLM-L6-v2, compiled once for every length.

Needs: pip install huggingface_hub tokenizers numpy
"""

import argparse
import sys
import tempfile
import textwrap
import time
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

import anyshape

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
QUERY = "How can I make my program run faster?"
SENTENCES = [
    "Profile before you optimise.",
    "It rained.",
    "The night train to Vienna leaves from platform nine.",
    "A compiler speeds up code by fusing loops and keeping values in registers.",
    "Sprinters get faster by training their starts and strengthening their legs.",
    "Let the dough rise overnight in the fridge, then bake it in a very hot covered pot.",
    "Slow software is usually waiting for memory, so arranging data to fit the cache often "
    "improves performance more than any change to the arithmetic.",
    "Octopuses have three hearts and blue blood, and although they seem to be colour-blind, they "
    "can match the rocks and weed around them so closely that a diver may swim past one at arm's "
    "length without ever noticing it.",
]


def download(file: str) -> str:
    try:
        return str(hf_hub_download(REPOSITORY, file))
    except Exception as error:  # Its type depends on the HTTP library that the client uses.
        sys.exit(
            f"error: could not download {file} of {REPOSITORY} from huggingface.co; "
            f"check your connection and try again\n{error}"
        )


def load_tokenizer(path: str) -> Any:
    """Returns a tokenizer that does not pad, though the published file asks for it."""
    tokenizer: Any = Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0 and later
        tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_padding()
    return tokenizer


def embed(model: anyshape.InferenceSession, tokens: list[int]) -> NDArray[np.float32]:
    """Returns the mean of the tokens' vectors, scaled to length 1."""
    ids = np.array([tokens], np.int64)
    feed = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    (states,) = model.run(["last_hidden_state"], feed)
    mean = np.asarray(states)[0].mean(axis=0)
    return np.asarray(mean / np.linalg.norm(mean), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default=QUERY, help="default: %(default)s")
    query = parser.parse_args().query

    source = download("onnx/model.onnx")
    tokenizer = load_tokenizer(download("tokenizer.json"))

    with tempfile.TemporaryDirectory() as folder:
        module = str(Path(folder, "minilm.anyshape"))
        start = time.perf_counter()
        anyshape.compile(source, module, targets=["cpu"])
        print(f"Compiled {REPOSITORY} once, in {time.perf_counter() - start:.1f} s.")
        # From here on nothing can be compiled: each length runs the same machine code.
        model = anyshape.InferenceSession(module, allow_compile=False)

        wanted = embed(model, tokenizer.encode(query).ids)
        ranking = []
        for sentence in SENTENCES:
            tokens = tokenizer.encode(sentence).ids
            start = time.perf_counter()
            vector = embed(model, tokens)
            milliseconds = 1000 * (time.perf_counter() - start)
            ranking.append((float(vector @ wanted), len(tokens), milliseconds, sentence))

    print(f"\nQuery: {query}\n\n score  tokens      ms  sentence")
    for score, count, milliseconds, sentence in sorted(ranking, reverse=True):
        print(f"{score:6.3f}  {count:6}  {milliseconds:6.1f}  {textwrap.shorten(sentence, 76)}")


if __name__ == "__main__":
    main()
