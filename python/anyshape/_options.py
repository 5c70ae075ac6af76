"""The arguments that `compile` and `InferenceSession` share."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path

from numpy.typing import ArrayLike

from anyshape import _native
from anyshape._error import Error

FilePath = str | os.PathLike[str]
ModelSource = FilePath | bytes | bytearray | memoryview

_COMPILER = Path(__file__).absolute().parent / "lib" / "libanyshape_compiler.so"


def encode_path(path: object) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise Error("invalid_input", f"expected a path, not {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error("invalid_input", f"the path {path!r} holds a null character")
    return encoded


def encode_model(model: ModelSource) -> tuple[bytes, bool]:
    """Returns the model or its path, and whether it is a path."""
    if isinstance(model, bytes | bytearray | memoryview):
        return bytes(model), False
    return encode_path(model), True


def count(what: str, value: object, bits: int = 63) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**bits:
        raise Error("invalid_input", f"{what} must be a whole number, 0 or more, not {value!r}")
    return int(value)


def with_compiler() -> _native.Options:
    options = _native.Options()
    options.use_compiler(os.fsencode(_COMPILER))
    return options


def compile_options(
    fix_dims: Mapping[str, int] | None,
    consts: Mapping[str, ArrayLike] | None,
    precision: str,
    fast_math: bool,
    trusted: bool,
) -> _native.Options:
    options = with_compiler()
    for name, size in (fix_dims or {}).items():
        options.fix_dim(str(name), count(f"the size of dimension '{name}'", size))
    for name, value in (consts or {}).items():
        options.set_const(str(name), value)
    options.set_precision(str(precision))
    options.set_fast_math(bool(fast_math))
    options.set_trusted(bool(trusted))
    return options
