import operator
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any, Protocol, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from anyshape import _native
from anyshape._arrays import as_array, numpy_type, onnx_type, shared_array
from anyshape._devices import Device
from anyshape._error import Error
from anyshape._native import Tensor as _NativeTensor
from anyshape._options import count

Index = SupportsIndex | slice | EllipsisType | None

# DLPack's DLDeviceType.
_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "vulkan": 7, "hip": 10}
# What the protocol calls the default stream.
_DEFAULT_STREAMS = {_DEVICE_TYPES["cuda"]: 1, _DEVICE_TYPES["hip"]: 0}


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


class Tensor:
    """Strided elements that stay on a device, and pass between the models that run there.

    `Tensor(array, device)` makes a copy. Indexing gives a view, as NumPy's basic indexing does, and
    assigning to an index writes through one. DLPack shares its memory both ways, except on Vulkan.
    """

    __slots__ = ("_native",)
    _native: _NativeTensor

    def __init__(self, array: "ArrayLike | Tensor", device: str | Device = "cpu") -> None:
        source = array if isinstance(array, Tensor) else as_array("array", array, None)
        self._native = _NativeTensor(str(device), onnx_type(source.dtype), source.shape)
        self[...] = source

    @classmethod
    def empty(
        cls, shape: Sequence[int], dtype: DTypeLike = np.float32, device: str | Device = "cpu"
    ) -> Self:
        """A row-major tensor that is filled with zeros."""
        try:
            extents = [count("an extent", extent) for extent in shape]
            name = onnx_type(np.dtype(dtype))
        except TypeError as error:
            raise Error("invalid_input", f"expected a shape and a type: {error}") from error
        return cls._of(_NativeTensor(str(device), name, extents))

    @classmethod
    def from_dlpack(cls, array: object, /) -> Self:
        """A tensor on the memory of another library's writable array on a CPU or GPU."""
        if isinstance(array, np.ndarray) and array.dtype.isnative and not array.dtype.hasobject:
            # NumPy exports none of the types of ml_dtypes.
            bits = array.view(f"u{array.itemsize}") if array.itemsize <= 2 else array
            native = _native.borrow(bits, onnx_type(array.dtype))
        else:
            native = _native.borrow(array)
        if native is None or (native.device == "cpu" and not shared_array(native).flags.aligned):
            raise Error(
                "invalid_input",
                f"this {type(array).__name__} gives no writable, aligned elements by DLPack; "
                "Tensor(array) makes a copy",
            )
        return cls._of(native)

    @classmethod
    def _of(cls, native: _NativeTensor) -> Self:
        tensor = cls.__new__(cls)
        tensor._native = native
        return tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._native.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return tuple(self._native.strides)

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_type(self._native.type)

    @property
    def device(self) -> str:
        return self._native.device

    def numpy(self) -> NDArray[Any]:
        """A C-contiguous copy on the host."""
        return self._native.read()

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a Tensor becomes an array only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Vulkan's memory is not shared, but a consumer that asks for the CPU gets a copy."""
        source = self
        if dl_device == (_DEVICE_TYPES["cpu"], 0) and self.device != "cpu" and copy is not False:
            source = Tensor(self)
        elif copy:
            source = Tensor(self, self.device)
        kind, index = source.__dlpack_device__()
        try:
            if kind != _DEVICE_TYPES["cpu"]:
                _native.share(source._native, stream in (None, _DEFAULT_STREAMS.get(kind)))
            lent = _native.lend(source._native, kind, index)
        except Error as error:
            raise BufferError(str(error)) from error  # The protocol names the type.
        return lent.__dlpack__(max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, _, index = self.device.partition(":")
        return _DEVICE_TYPES[kind], int(index or 0)

    def __getitem__(self, key: Index | tuple[Index, ...]) -> "Tensor":
        return Tensor._of(
            self._native.view(*_window(key, self._native.shape, self._native.strides))
        )

    def __setitem__(self, key: Index | tuple[Index, ...], value: "ArrayLike | Tensor") -> None:
        """An array or a number is broadcast. A Tensor, on any device, needs exactly this shape."""
        target = self[key]._native
        if isinstance(value, Tensor):
            target.write(value._native)
            return
        array = as_array("value", value, target.type)
        if self.device == "cpu" and np.may_share_memory(array, shared_array(target)):
            array = array.copy()
        try:
            array = np.broadcast_to(array, target.shape)
        except ValueError as error:
            raise Error(
                "invalid_input", f"shape {list(array.shape)} does not broadcast to {target.shape}"
            ) from error
        target.write(array)

    def __iter__(self) -> Iterator["Tensor"]:
        if not self.shape:
            raise Error("invalid_input", "a tensor of rank 0 has no rows")
        return (self[row] for row in range(self.shape[0]))

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def _window(
    key: Index | tuple[Index, ...], shape: list[int], strides: list[int]
) -> tuple[int, list[int], list[int]]:
    """The offset, shape and strides of what `key` selects."""
    indices = key if isinstance(key, tuple) else (key,)
    whole_axes = len(shape) - sum(index is not None and index is not ... for index in indices)
    if whole_axes < 0:
        raise Error("invalid_input", f"too many indices for a tensor of shape {shape}")
    offset, axis = 0, 0
    extents: list[int] = []
    steps: list[int] = []
    for index in (*indices, ...):
        if index is None:
            extents.append(1)
            steps.append(0)
        elif index is ...:
            extents += shape[axis : axis + whole_axes]
            steps += strides[axis : axis + whole_axes]
            axis, whole_axes = axis + whole_axes, 0
        else:
            chosen = _select(index, shape[axis], axis)
            if isinstance(chosen, range):
                extents.append(len(chosen))
                steps.append(strides[axis] * (chosen.step if len(chosen) > 1 else 1))
                chosen = chosen.start
            offset += chosen * strides[axis]
            axis += 1
    return offset, extents, steps


def _select(index: SupportsIndex | slice, extent: int, axis: int) -> int | range:
    try:
        if isinstance(index, bool):
            raise TypeError("a Tensor takes no masks")
        return range(extent)[index if isinstance(index, slice) else operator.index(index)]
    except (IndexError, TypeError, ValueError) as error:
        raise Error(
            "invalid_input", f"{index!r} is no index for axis {axis}, of extent {extent}: {error}"
        ) from error
