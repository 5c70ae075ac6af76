"""Continues a text with a decoder whose key-value cache stays on the device and grows in place.

The model takes input_ids, perhaps attention_mask and position_ids, and its cache as inputs "past*"
of shape [batch, heads, length, width]. It gives logits, and outputs "present*" in the same order.
In a checkout, `python bench/models.py distilgpt2-step` exports such a file.

Needs: pip install huggingface_hub numpy 'tokenizers<1'
"""

import argparse
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import ArrayLike
from tokenizers import Tokenizer

import anyshape
from anyshape import Tensor

PROMPT = "Once upon a time, there was a"
CACHE_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def generate(
    model: anyshape.InferenceSession, device: str, prompt: list[int], count: int
) -> Iterator[int]:
    """Yields the likeliest next token, `count` times."""
    inputs = {port.name: port for port in model.get_inputs()}
    pasts = [name for name in inputs if name.startswith("past")]
    presents = [port.name for port in model.get_outputs() if port.name.startswith("present")]
    if not pasts or len(pasts) != len(presents):
        sys.exit("error: the model needs an output 'present*' for each input 'past*'")

    # Room for the whole text, allocated once.
    caches = []
    for name in pasts:
        _, heads, _, width = inputs[name].shape
        if not isinstance(heads, int) or not isinstance(width, int):
            sys.exit(f"error: input '{name}' does not declare its heads and their width")
        shape = (1, heads, len(prompt) + count, width)
        caches.append(Tensor.empty(shape, CACHE_TYPES[inputs[name].type], device))

    tokens, start = prompt, 0
    for _ in range(count):
        end = start + len(tokens)
        offered = {
            "input_ids": [tokens],
            "attention_mask": [[1] * end],
            "position_ids": [list(range(start, end))],
        }
        feed: dict[str, ArrayLike | Tensor] = {k: v for k, v in offered.items() if k in inputs}
        out = {}
        # Each past is already the start of its present, so a run writes only the new rows.
        for past, present, cache in zip(pasts, presents, caches, strict=True):
            feed[past], out[present] = cache[:, :, :start], cache[:, :, :end]
        (logits,) = model.run(["logits"], feed, out=out)
        tokens, start = [int(logits[0, -1].argmax())], end
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="an ONNX file or a module")
    parser.add_argument("prompt", nargs="?", default=PROMPT, help="default: %(default)s")
    parser.add_argument(
        "--tokenizer",
        default="distilbert/distilgpt2",
        help="a tokenizer.json, or a repository on huggingface.co (default: %(default)s)",
    )
    parser.add_argument("--tokens", type=int, default=50, help="default: %(default)s")
    parser.add_argument("--device", default="cpu", help="default: %(default)s")
    arguments = parser.parse_args()

    file = arguments.tokenizer
    if not Path(file).is_file():
        file = hf_hub_download(file, "tokenizer.json")
    tokenizer = Tokenizer.from_file(file)
    prompt = tokenizer.encode(arguments.prompt).ids
    if not prompt or arguments.tokens < 1:
        parser.error("the prompt and --tokens must each come to at least one token")

    try:
        model = anyshape.InferenceSession(arguments.model, device=arguments.device)
        start = time.perf_counter()
        tokens = generate(model, arguments.device, prompt, arguments.tokens)
        print(tokenizer.decode([*prompt, *tokens]))
    except anyshape.Error as error:
        sys.exit(f"error: {error}")
    print(f"{arguments.tokens} tokens in {time.perf_counter() - start:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
