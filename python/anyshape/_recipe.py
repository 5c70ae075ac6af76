import os
from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from anyshape import _native
from anyshape._options import compile_options, count


@dataclass(frozen=True)
class Recipe:
    """All that opens a model, as plain data: a session pickles as this."""

    #: The model's path, or else the model.
    model: bytes
    is_path: bool
    device: str
    threads: int
    memory_limit: int | None
    allow_compile: bool
    fix_dims: dict[str, int]
    consts: dict[str, NDArray[Any]]
    precision: str
    fast_math: bool
    #: Whether weights from the disk cache stay mapped, and so are shared between processes.
    share_weights: bool = False

    def open(self) -> _native.Model | _native.Unspecialised:
        options = compile_options(self.fix_dims, self.consts, self.precision, self.fast_math)
        options.for_opening(
            self.device,
            count("threads", self.threads, bits=31),
            # The runtime takes 0 for no limit.
            0 if self.memory_limit is None else max(count("memory_limit", self.memory_limit), 1),
            bool(self.allow_compile),
        )
        if self.share_weights:
            options.share_weights()
        return _native.open(self.model, self.is_path, options)

    def from_any_folder(self) -> Self:
        """The same, but not relative to the working folder."""
        if not self.is_path or os.path.isabs(self.model):
            return self
        return replace(self, model=os.path.join(os.getcwdb(), self.model))
