import os
from dataclasses import dataclass, field, replace
from typing import Any, Self

from anyshape import _native
from anyshape._error import Error
from anyshape._options import count, native_options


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
    #: Those that were given, as `plain_options` returns them.
    compile_options: dict[str, Any]
    trusted: bool
    #: Whether weights from the disk cache stay mapped, and so are shared between processes.
    share_weights: bool = False
    #: What the model's files must hold, by their locations. Its own file's is empty.
    fingerprints: dict[bytes, str] = field(default_factory=dict)

    def read(self) -> _native.Source:
        """The model as it is now. Nothing in it has run yet."""
        source = _native.Source(self.model, self.is_path)
        for location, fingerprint in self.fingerprints.items():
            if source.fingerprint(location) != fingerprint:
                part = f"the external data '{os.fsdecode(location)}' of " if location else ""
                raise Error(
                    "invalid_model",
                    f"{part}'{os.fsdecode(self.model)}' has changed since the pickled session was "
                    "opened; restore it, or open a new session",
                )
        return source

    def held_to(self, source: _native.Source) -> Self:
        """The same recipe, pinned to the file contents that `source` has read."""
        return replace(self, fingerprints={it: source.fingerprint(it) for it in source.locations()})

    def options(self) -> _native.Options:
        options = native_options(self.compile_options, self.trusted)
        options.for_opening(
            self.device,
            count("threads", self.threads, bits=31),
            # The runtime takes 0 for no limit.
            0 if self.memory_limit is None else max(count("memory_limit", self.memory_limit), 1),
            bool(self.allow_compile),
        )
        if self.share_weights:
            options.share_weights()
        return options

    def from_any_folder(self) -> Self:
        """The same, but not relative to the working folder."""
        if not self.is_path or os.path.isabs(self.model):
            return self
        return replace(self, model=os.path.join(os.getcwdb(), self.model))
