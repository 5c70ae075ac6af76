"""Settings of the whole process. Anyshape has none of these things, so there is nothing to set."""

from anyshape._error import Error


def set_default_logger_severity(severity: int, /) -> None:
    """Anyshape keeps no log."""
    if severity not in range(5):
        raise Error("invalid_input", f"the severity must be from 0 to 4, not {severity!r}")


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Anyshape keeps no log."""


def disable_telemetry_events() -> None:
    """Anyshape sends none."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Anyshape needs no library of a GPU's vendor but the driver."""
