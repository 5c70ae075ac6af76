"""A streaming chat with a language model, on the terminal. An empty line ends it.

The folder has an ONNX decoder and its tokeniser, as onnxruntime-genai's builder or Optimum writes:

    python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct \\
        -p int4 -e cpu -o smollm2 --extra_options hf_token=false

Needs: pip install jinja2 transformers
"""

import argparse
import sys

import numpy as np
from transformers import AutoTokenizer, TextStreamer

import anyshape


def chat(generator: anyshape.Generator, arguments: argparse.Namespace) -> None:
    tokenizer = AutoTokenizer.from_pretrained(arguments.folder)
    if not tokenizer.chat_template:
        sys.exit(f"error: the tokeniser in {arguments.folder} has no chat template")
    streamer = TextStreamer(tokenizer, skip_special_tokens=True)
    messages: list[dict[str, str]] = []
    while question := input("> "):
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_dict=False
        )
        answer = []
        # The earlier turns are still in the generator's cache, so only the question is run.
        for token in generator.generate(
            prompt, max_tokens=arguments.tokens, temperature=arguments.temperature, top_p=0.9
        ):
            streamer.put(np.array([token]))
            answer.append(token)
        streamer.end()
        messages.append({"role": "assistant", "content": tokenizer.decode(answer)})


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder")
    parser.add_argument("--tokens", type=int, default=500, help="of an answer; default: 500")
    parser.add_argument("--temperature", type=float, default=0.5, help="default: 0.5")
    parser.add_argument("--device", default="cpu", help="default: cpu")
    arguments = parser.parse_args()
    try:
        chat(anyshape.Generator(arguments.folder, device=arguments.device), arguments)
    except anyshape.Error as error:
        sys.exit(f"error: {error}")
    except (EOFError, KeyboardInterrupt):
        print()


if __name__ == "__main__":
    main()
