import os
import threading
from collections.abc import Callable, Iterable, Iterator
from numbers import Real
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike

from anyshape import _native
from anyshape._devices import Device
from anyshape._error import Error
from anyshape._model_folder import ModelFolder
from anyshape._options import CompileOptions, FilePath, count, encode_path, plain_options
from anyshape._recipe import Recipe


class GenerationOptions(TypedDict, total=False):
    #: For each sequence. By default it may fill the context.
    max_tokens: int | None
    #: Tokens that end a sequence, and are not given out. The default is `Generator.stop_tokens`.
    stop: ArrayLike | None
    #: 0, the default, takes the likeliest token.
    temperature: float
    top_k: int | None
    top_p: float
    seed: int | None


def _token_ids(what: str, value: Any) -> list[int]:
    try:
        tokens = np.asarray(value)
    except ValueError:
        tokens = np.array(None)
    if tokens.ndim != 1 or (tokens.size and not np.can_cast(tokens.dtype, np.int64)):
        given = f"an array of {tokens.dtype}{list(tokens.shape)}" if tokens.ndim else None
        raise Error(
            "invalid_input",
            f"{what} must be a flat list of token ids, not {given or type(value).__name__}",
        )
    return list(tokens.astype(np.int64).tolist())


def _number(what: str, value: object) -> float:
    if not isinstance(value, Real):
        raise Error("invalid_input", f"{what} must be a number, not {value!r}")
    return float(value)


class Generator:
    """Continues sequences of token ids with a decoder, whose KV cache it keeps on the device.

    `model` is an ONNX file, a module, or the folder of one. The context's length and the tokens
    that end a text come from the configuration files beside it. The other arguments are those of
    `InferenceSession`. It runs one generation at a time: starting another ends the last.
    """

    __module__ = "anyshape"

    def __init__(
        self,
        model: FilePath,
        *,
        device: str | Device = "cpu",
        threads: int = 0,
        context_length: int | None = None,
        allow_compile: bool = True,
        trusted: bool = False,
        **compile_options: Unpack[CompileOptions],
    ) -> None:
        folder = ModelFolder.read(Path(os.fsdecode(encode_path(model))))
        recipe = Recipe(
            os.fsencode(folder.model),
            is_path=True,
            device=str(device),
            threads=threads,
            memory_limit=None,
            allow_compile=allow_compile,
            compile_options=plain_options(compile_options),
            trusted=trusted,
        )
        length = folder.context_length if context_length is None else context_length
        self._native = _native.open_generator(
            recipe.read(), recipe.options(), count("context_length", length or 0)
        )
        #: The default for `stop`.
        self.stop_tokens = list(folder.stop_tokens)
        self._lock = threading.Lock()
        self._generations = 0

    @property
    def context_length(self) -> int | None:
        """The most tokens of a sequence, its prompt included; None if nothing bounds them."""
        return self._native.context_length()

    @property
    def reused_tokens(self) -> int:
        """How many tokens of the latest prompts were found in the cache, and so were not run."""
        with self._lock:
            return self._native.reused_tokens()

    def generate(self, prompt: ArrayLike, **options: Unpack[GenerationOptions]) -> Iterator[int]:
        """Yields the tokens that follow `prompt`, each as soon as it is chosen."""
        return (token for _, token in self._start([_token_ids("the prompt", prompt)], options))

    def generate_batch(
        self,
        prompts: Iterable[ArrayLike],
        *,
        on_token: Callable[[int, int], object] | None = None,
        **options: Unpack[GenerationOptions],
    ) -> list[list[int]]:
        """Returns the tokens that follow each prompt. `on_token` gets each of them as soon as it is
        chosen, after the position of its prompt."""
        checked = [_token_ids(f"prompt {i}", prompt) for i, prompt in enumerate(prompts)]
        results: list[list[int]] = [[] for _ in checked]
        for position, token in self._start(checked, options):
            results[position].append(token)
            if on_token is not None:
                on_token(position, token)
        return results

    def _start(
        self, prompts: list[list[int]], options: GenerationOptions
    ) -> Iterator[tuple[int, int]]:
        known = GenerationOptions.__annotations__
        for keyword in options.keys() - known.keys():
            raise TypeError(
                f"unexpected keyword argument '{keyword}'; the options are {', '.join(known)}"
            )
        most, stop, seed = options.get("max_tokens"), options.get("stop"), options.get("seed")
        with self._lock:
            self._native.start(
                prompts,
                None if most is None else count("max_tokens", most),
                _token_ids("stop", self.stop_tokens if stop is None else np.atleast_1d(stop)),
                _number("temperature", options.get("temperature", 0)),
                count("top_k", options.get("top_k") or 0),
                _number("top_p", options.get("top_p", 1)),
                None if seed is None else count("seed", seed, bits=64),
            )
            self._generations += 1
            return self._stream(self._generations)

    def _stream(self, generation: int) -> Iterator[tuple[int, int]]:
        while True:
            with self._lock:
                if generation != self._generations:
                    raise Error("cancelled", "a later call has started another generation")
                made = self._native.next()
            if made is None:
                return
            yield made
