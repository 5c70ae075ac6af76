"""The arguments that `compile` and `InferenceSession` share."""

import os
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any, TypedDict

from numpy.typing import ArrayLike

from anyshape import _native
from anyshape._arrays import as_array
from anyshape._error import Error

FilePath = str | os.PathLike[str]
ModelSource = FilePath | bytes | bytearray | memoryview

_COMPILER = Path(__file__).absolute().parent / "lib" / "libanyshape_compiler.so"

#: By keyword, from the table in src/module/options.h.
_KINDS = _native.compile_option_kinds()


class CompileOptions(TypedDict, total=False):
    """The types of that table's keywords, for type checkers and editors."""

    fix_dims: Mapping[str, int] | None
    consts: Mapping[str, ArrayLike] | None
    precision: str
    fast_math: bool
    last_logits: bool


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


def plain_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Checks compile options, and copies them into built-in types and NumPy arrays."""
    return {keyword: _plain_value(keyword, value) for keyword, value in given.items()}


def _plain_value(keyword: str, value: Any) -> Any:
    if keyword not in _KINDS:
        raise TypeError(
            f"unexpected keyword argument '{keyword}'; the compile options are {', '.join(_KINDS)}"
        )
    match _KINDS[keyword]:
        case _native.OptionKind.boolean:
            return bool(value)
        case _native.OptionKind.text:
            return str(value)
        case _native.OptionKind.sizes:
            return {
                str(name): count(f"the size of dimension '{name}'", size)
                for name, size in (value or {}).items()
            }
        case _native.OptionKind.arrays:
            return {str(name): as_array(name, x, None).copy() for name, x in (value or {}).items()}


def native_options(compile_options: Mapping[str, Any], trusted: bool) -> _native.Options:
    """`compile_options` must come from `plain_options`."""
    options = with_compiler()
    for keyword, value in compile_options.items():
        options.set(keyword, value)
    options.set_trusted(bool(trusted))
    return options
