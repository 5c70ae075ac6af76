"""A model whose structure depends on an input's value is compiled for each value on first use."""

import os
import threading
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from anyshape import _native
from anyshape._arrays import as_array
from anyshape._error import Error

Constants = dict[str, NDArray[Any]]
Opened = _native.Model | _native.Unspecialised

# Axes, positions and flags are scalars or short lists. Anything larger is data, which would cost a
# compilation in every run.
_MOST_ELEMENTS = 64
# Each variant has its own prepared weights. One that is dropped comes back from the disk cache.
_MOST_VARIANTS = 8


class Variants:
    def __init__(self, model: _native.Unspecialised) -> None:
        if any(len(shape) > 1 for name, _, shape in model.inputs() if name in model.needed):
            raise Error("unsupported", model.message)
        self._model = model
        self._types = {name: element for name, element, _ in model.inputs()}
        # By process, since the holder of a lock does not survive a fork.
        self._locks: dict[int, threading.Lock] = {}
        self._recent: dict[tuple[object, ...], Opened] = {}
        #: The inputs that any variant has been compiled for, or that the first will be.
        self.inputs = dict.fromkeys(model.needed)

    def select(self, feed: Mapping[str, Any]) -> tuple[_native.Model, dict[str, Any]]:
        """Gives the model for `feed`, and the part of `feed` that it takes."""
        values: Constants = {}
        model: Opened = self._model
        # With some values known, import gets further, and may need more.
        while isinstance(model, _native.Unspecialised):
            for name in model.needed:
                if name not in feed:
                    raise Error("invalid_input", f"input '{name}' is missing")
                values[name] = as_array(name, feed[name], self._types[name])
                if values[name].ndim > 1 or values[name].size > _MOST_ELEMENTS:
                    raise Error("unsupported", model.message)
            model = self._variant(values)
        return model, {name: value for name, value in feed.items() if name not in values}

    def release_memory(self) -> None:
        with self._lock:
            self._recent.clear()

    @property
    def _lock(self) -> threading.Lock:
        return self._locks.setdefault(os.getpid(), threading.Lock())

    def _variant(self, values: Constants) -> Opened:
        key = tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in values.items())
        with self._lock:
            model = self._recent.pop(key, None) or self._open(values)
            self._recent[key] = model
            if len(self._recent) > _MOST_VARIANTS:
                del self._recent[next(iter(self._recent))]
            self.inputs |= dict.fromkeys(values)
            return model

    def _open(self, values: Constants) -> Opened:
        try:
            return self._model.open(values)
        except Error as error:
            if error.code != "invalid_model":
                raise
            given = ", ".join(f"'{name}' = {value.tolist()}" for name, value in values.items())
            raise Error("invalid_input", f"with {given}: {error}") from error
