"""The slow path, which the extension takes for arrays that it cannot read or make directly."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyshape import _native
from anyshape._error import Error

_NUMPY_NAMES = {"float": "float32", "double": "float64"}
# By ONNX's name: the name in ml_dtypes, and the TensorProto.DataType.
_NARROW_TYPES = {
    "bfloat16": ("bfloat16", 16),
    "float8e4m3fn": ("float8_e4m3fn", 17),
    "float8e4m3fnuz": ("float8_e4m3fnuz", 18),
    "float8e5m2": ("float8_e5m2", 19),
    "float8e5m2fnuz": ("float8_e5m2fnuz", 20),
    "uint4": ("uint4", 21),
    "int4": ("int4", 22),
    "float4e2m1": ("float4_e2m1fn", 23),
    "float8e8m0": ("float8_e8m0fnu", 24),
    "uint2": ("uint2", 25),
    "int2": ("int2", 26),
}
_ONNX_NAMES = {ours: name for name, ours in _NUMPY_NAMES.items()} | {
    ours: name for name, (ours, _) in _NARROW_TYPES.items()
}
_NARROW_CODES = dict(_NARROW_TYPES.values())


def numpy_type(name: str) -> np.dtype[Any]:
    """Returns the type that ONNX calls `name`, from ml_dtypes if NumPy lacks it."""
    if name not in _NARROW_TYPES:
        return np.dtype(_NUMPY_NAMES.get(name, name))
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, _NARROW_TYPES[name][0]))
    return dtype


def onnx_type(dtype: np.dtype[Any]) -> str:
    """The inverse of `numpy_type`. A type that ONNX lacks keeps its name."""
    return _ONNX_NAMES.get(dtype.name, dtype.name)


def narrow_code(array: NDArray[Any]) -> int | None:
    """Returns the TensorProto.DataType of an ml_dtypes array, if ONNX has one."""
    return _NARROW_CODES.get(array.dtype.name)


def shared_array(tensor: _native.Tensor) -> NDArray[Any]:
    """Returns an array on the memory of a tensor on the CPU."""
    return _native.lend_storage(tensor).view(numpy_type(tensor.type))


def encode_strings(name: str, value: Any) -> tuple[tuple[int, ...], list[bytes]]:
    """Returns the shape of an array or nested list of strings, and its elements in UTF-8."""
    array = np.asarray(value, object)
    items = array.ravel().tolist()
    for item in items:
        if not isinstance(item, str | bytes):
            given = type(item).__name__
            raise Error("invalid_input", f"input '{name}' takes strings, but holds a {given}")
    try:
        texts = [item if isinstance(item, str) else item.decode() for item in items]
        return array.shape, [text.encode() for text in texts]
    except UnicodeError as error:
        raise Error("invalid_input", f"input '{name}' is not Unicode text: {error}") from error


def string_array(texts: list[str], shape: list[int]) -> NDArray[Any]:
    return np.array(texts, object).reshape(shape)


def as_array(name: str, value: Any, wanted: str | None) -> NDArray[Any]:
    """Returns `value` in native byte order. Lists and numbers take the ONNX type `wanted`."""
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    if is_foreign and (tensor := _native.borrow_to_read(value)):
        return shared_array(tensor) if tensor.device == "cpu" else tensor.read()
    try:
        array = np.asarray(value)
        if wanted is not None and isinstance(value, list | tuple | int | float):
            dtype = numpy_type(wanted)
            whole_numbers = array.dtype.kind in "iu" and dtype.kind in "iu"
            if array.size == 0 or whole_numbers or np.can_cast(array.dtype, dtype, "same_kind"):
                array = np.asarray(value, dtype)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise Error("invalid_input", f"input '{name}' is not an array: {error}") from error
    except MemoryError as error:
        raise Error("out_of_memory", f"input '{name}' is too large to copy: {error}") from error
