import ctypes
import math
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from anyshape import _native
from anyshape._arrays import as_array, numpy_type, onnx_type, shared_array
from anyshape._error import Error
from anyshape._options import count
from anyshape._tensor import Tensor

#: A NumPy type, or a TensorProto.DataType.
ElementType = DTypeLike | int

# The values on Vulkan whose address has been given out.
_ADDRESSED: weakref.WeakValueDictionary[int, "OrtValue"] = weakref.WeakValueDictionary()


class OrtValue:
    """A Tensor under onnxruntime's names. On the CPU it shares the memory that it was made from."""

    def __init__(self, tensor: Tensor) -> None:
        if not isinstance(tensor, Tensor):
            raise Error("invalid_input", f"expected a Tensor, not {type(tensor).__name__}")
        self._tensor = tensor
        # By this, `run` takes it as it takes a Tensor.
        self._native = tensor._native
        self._device_name = tensor.device.partition(":")[0]

    @classmethod
    def ortvalue_from_numpy(
        cls, array: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> Self:
        """Copies an array that is read-only or not row-major."""
        array = as_array("array", array, None)
        if device_type == "cpu" and array.flags.carray:
            return cls(Tensor.from_dlpack(array))
        return cls(Tensor(array, device_named(device_type, device_id)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Takes the bits of each element as that type."""
        dtype = _dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize or _is_packed_in_onnx(dtype):
            raise Error("unsupported", f"elements of {data.dtype} cannot be taken as {dtype}")
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> Self:
        device = device_named(device_type, device_id)
        return cls(Tensor.empty(shape, _dtype_of(element_type), device))

    @classmethod
    def from_dlpack(cls, data: object, /) -> Self:
        return cls(Tensor.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        """On the CPU this shares the memory, and from a GPU it is a copy."""
        return shared_array(self._native) if self.device_name() == "cpu" else self._tensor.numpy()

    def update_inplace(self, data: "ArrayLike | OrtValue") -> None:
        source = data._tensor if isinstance(data, OrtValue) else as_array("data", data, None)
        if source.shape != self._tensor.shape:
            raise Error("invalid_input", f"shape {list(source.shape)} is not {self.shape()}")
        self._tensor[...] = source

    def data_ptr(self) -> int:
        address = _native.address(self._native)
        if self._device_name == "vulkan":
            _ADDRESSED[address] = self
        elif self._device_name != "cpu":
            _native.share(self._native, False)
        return address

    def device_name(self) -> str:
        return self._device_name

    def shape(self) -> list[int]:
        return self._native.shape

    def data_type(self) -> str:
        return f"tensor({self._native.type})"

    def element_type(self) -> int:
        return _native.type_code(self._native.type)

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self.shape()) * self._tensor.dtype.itemsize

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self.device_name() != "cpu":
            return self._tensor.__array__(dtype, copy)
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()


def device_named(device_type: str, device_id: int) -> str:
    return "cpu" if device_type == "cpu" else f"{device_type}:{device_id}"


def value_at(
    address: int, device_type: str, device_id: int, element_type: ElementType, shape: Sequence[int]
) -> OrtValue:
    """Row-major elements that the caller keeps alive. Vulkan's must be those of an OrtValue."""
    dtype = _dtype_of(element_type)
    extents = [count("an extent", extent) for extent in shape]
    size = math.prod(extents) * dtype.itemsize
    if device_type == "vulkan":
        value = _ADDRESSED.get(address)
        if value is None or (value.shape(), value._tensor.dtype) != (extents, dtype):
            raise Error(
                "unsupported",
                f"a pointer on '{device_type}' must be the data_ptr() of an OrtValue of that type "
                "and shape",
            )
        return value
    if _is_packed_in_onnx(dtype):
        raise Error("unsupported", f"elements of {dtype} cannot be bound by a pointer")
    device = device_named(device_type, device_id)
    if size == 0:
        return OrtValue(Tensor.empty(extents, dtype, device))
    if count("buffer_ptr", address, bits=64) == 0:
        raise Error("invalid_input", "buffer_ptr is null")
    if device != "cpu":
        native = _native.borrow_address(device, address, onnx_type(dtype), extents)
        return OrtValue(Tensor._of(native))
    memory = memoryview((ctypes.c_char * size).from_address(address))
    return OrtValue.from_dlpack(np.frombuffer(memory, dtype).reshape(extents))


def _dtype_of(element_type: ElementType) -> np.dtype[Any]:
    if isinstance(element_type, int):
        return numpy_type(_native.type_name(element_type))
    try:
        return np.dtype(element_type)
    except TypeError as error:
        raise Error("invalid_input", f"expected an element type: {error}") from error


def _is_packed_in_onnx(dtype: np.dtype[Any]) -> bool:
    """onnxruntime has several such elements in a byte, where Anyshape has one."""
    return onnx_type(dtype) in ("int4", "uint4", "int2", "uint2", "float4e2m1")
