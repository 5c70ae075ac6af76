"""The slow way in, which the extension takes for inputs that it cannot read as they are."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyshape._error import Error

_NUMPY_NAMES = {"float": "float32", "double": "float64"}


def as_array(name: str, value: Any, wanted: str | None) -> NDArray[Any]:
    """Returns `value` in native byte order. Lists and numbers take the ONNX type `wanted`."""
    try:
        array = np.asarray(value)
        if wanted is not None and isinstance(value, list | tuple | int | float):
            dtype = np.dtype(_NUMPY_NAMES.get(wanted, wanted))
            whole_numbers = array.dtype.kind in "iu" and dtype.kind in "iu"
            if array.size == 0 or whole_numbers or np.can_cast(array.dtype, dtype, "same_kind"):
                array = np.asarray(value, dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise Error("invalid_input", f"input '{name}' is not an array: {error}") from error
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
