"""The generators behind one interface. Each runs as it comes, but for its number of threads."""

import json
import time
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.catalogue import Array, Feed
from bench.engines import Engine


@dataclass
class Timing:
    """In seconds: until the first token of each sequence, and for each step after that."""

    prefill: float
    step: float
    tokens: list[int]


class TextEngine(Engine):
    def run(self, feed: Feed) -> list[Array]:
        """The greedy continuation of the prompt `input_ids`, as long as `max_tokens` says."""
        return [np.array(list(self.generate(feed["input_ids"].tolist(), int(feed["max_tokens"]))))]

    @abstractmethod
    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        """Yields `count` greedy tokens, from an empty cache."""


def time_generation(engine: Engine, prompt: list[int], count: int) -> Timing:
    assert isinstance(engine, TextEngine)
    stream = engine.generate(prompt, count)
    times, tokens = [time.perf_counter()], []
    for token in stream:
        times.append(time.perf_counter())
        tokens.append(token)
    return Timing(times[1] - times[0], (times[-1] - times[1]) / (count - 1), tokens)


class AnyshapeText(TextEngine):
    name = "anyshape"
    title = "Anyshape"

    def open(self, path: Path) -> None:
        self.generator = self.library.Generator(path, threads=self.threads)

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        # Another first token leaves the cache nothing to reuse.
        list(self.generator.generate([prompt[0] ^ 1], max_tokens=1))
        tokens: Iterator[int] = self.generator.generate(prompt, max_tokens=count, stop=[])
        return tokens


def time_batch(engine: Engine, prompts: list[list[int]], count: int) -> float:
    """The seconds of a step of all the prompts together."""
    assert isinstance(engine, AnyshapeText)
    times: list[float] = []
    engine.generator.generate_batch(
        prompts, max_tokens=count, stop=[], on_token=lambda *_: times.append(time.perf_counter())
    )
    return (times[-1] - times[len(prompts) - 1]) / (count - 1)


class GenAi(TextEngine):
    name = "onnxruntime_genai"
    title = "onnxruntime-genai"

    def open(self, path: Path) -> None:
        config = self.library.Config(str(path))
        decoder = {"session_options": {"intra_op_num_threads": self.threads}}
        config.overlay(json.dumps({"model": {"decoder": decoder}}))
        self._model = self.library.Model(config)

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        parameters = self.library.GeneratorParams(self._model)
        length = len(prompt) + count
        parameters.set_search_options(do_sample=False, min_length=length, max_length=length)
        generator = self.library.Generator(self._model, parameters)

        def stream() -> Iterator[int]:
            generator.append_tokens(np.array(prompt, np.int32))
            for _ in range(count):
                generator.generate_next_token()
                yield int(generator.get_next_tokens()[0])

        return stream()


class LlamaCpp(TextEngine):
    """Through its C API, whose defaults are those of its own programs."""

    name = "llama_cpp"
    title = "llama.cpp"

    def open(self, path: Path) -> None:
        api = self.library
        api.llama_backend_init()
        self._silence = api.llama_log_callback(lambda *_: None)
        api.llama_log_set(self._silence, None)
        self._model = api.llama_model_load_from_file(bytes(path), api.llama_model_default_params())
        self._vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(self._model))
        parameters = api.llama_context_default_params()
        parameters.n_ctx = api.llama_model_n_ctx_train(self._model)
        parameters.n_threads = parameters.n_threads_batch = self.threads
        self._context = api.llama_init_from_model(self._model, parameters)
        self._chunk = parameters.n_batch

    def _step(self, tokens: list[int]) -> int:
        api = self.library
        for first in range(0, len(tokens), self._chunk):
            chunk = tokens[first : first + self._chunk]
            ids = (api.llama_token * len(chunk))(*chunk)
            if api.llama_decode(self._context, api.llama_batch_get_one(ids, len(chunk))) != 0:
                raise RuntimeError("llama_decode failed")
        logits = api.llama_get_logits_ith(self._context, -1)
        return int(np.ctypeslib.as_array(logits, (self._vocabulary,)).argmax())

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        self.library.llama_memory_clear(self.library.llama_get_memory(self._context), False)

        def stream(tokens: list[int]) -> Iterator[int]:
            for _ in range(count):
                tokens = [self._step(tokens)]
                yield tokens[0]

        return stream(prompt)
