from dataclasses import dataclass

from anyshape import _native


@dataclass(frozen=True)
class Device:
    #: What `InferenceSession(device=...)` takes.
    name: str
    kind: str
    description: str
    #: In bytes.
    memory: int
    #: The targets that it runs, the best first, and then a GPU's optional features.
    capabilities: tuple[str, ...]

    def __str__(self) -> str:
        return self.name


def devices() -> list[Device]:
    """Lists the devices that can run a model."""
    return [Device(*facts) for facts in _native.devices()]
