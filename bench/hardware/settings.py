"""What all sections of the check share."""

from dataclasses import dataclass
from pathlib import Path

from bench.hardware.workers import Clock


@dataclass(frozen=True)
class Settings:
    devices: list[str]
    precisions: list[str]
    #: PyTorch's name for its device, or empty if it has none.
    torch_device: str
    #: Only the cases and rows whose names have this pattern are taken.
    only: str
    #: For models, their expected outputs and the disk cache.
    folder: Path
    #: How many processes may compute at once.
    jobs: int
    #: How many may hold memory on the device at once.
    residents: int
    clock: Clock
