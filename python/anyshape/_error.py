from typing import Literal

Code = Literal[
    "invalid_model",
    "invalid_input",
    "unsupported",
    "out_of_memory",
    "device_unavailable",
    "device_lost",
    "cancelled",
    "internal",
]


class Error(Exception):
    """Any failure. `code` is stable from release to release; the message is for people."""

    __module__ = "anyshape"

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self._message = message

    def __str__(self) -> str:
        return self._message
