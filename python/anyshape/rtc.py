"""Compiles kernels from source text, loads code from memory, and launches it on Tensors."""

import threading
from collections.abc import Sequence
from numbers import Integral

from anyshape import _native
from anyshape._devices import Device
from anyshape._error import Error
from anyshape._options import count, with_compiler
from anyshape._tensor import Tensor

__all__ = ["Kernel", "Module", "Program", "address"]

_Bytes = bytes | bytearray | memoryview


class Program:
    """Source text in the kernel language. Its log calls it `name`."""

    def __init__(self, source: str | bytes, name: str = "<source>") -> None:
        if isinstance(source, str):
            source = source.encode(errors="surrogatepass")
        self._native = _native.Program(with_compiler(), _bytes("source", source), _text(name))
        self._lock = threading.Lock()

    def compile(self, *options: str) -> None:
        """Compiles the source.

        Takes `--offload-arch=TARGET`, any number of times, `--no-fast-math` and
        `--must-infer-memory-space`.
        """
        with self._lock:
            self._native.compile([_text(option) for option in options])

    @property
    def log(self) -> str:
        """The warnings of the last compilation, and its error if it failed."""
        with self._lock:
            return self._native.log()

    @property
    def code(self) -> bytes:
        """An ELF file with code for every target."""
        with self._lock:
            return self._native.code()

    @property
    def loops(self) -> str:
        """The loop nests of each kernel and target, for people to read."""
        with self._lock:
            return self._native.loops()


class Kernel:
    """What `Module.kernel` gives. It keeps its module loaded."""

    def __init__(self, native: "_native.Kernel") -> None:
        self._native = native

    def launch(
        self,
        *tensors: Tensor,
        grid: int | Sequence[int] | None = None,
        push_constants: _Bytes = b"",
    ) -> None:
        """Returns when the kernel has finished.

        A compiled kernel takes its parameters and then its results. A shader takes its buffers, by
        set and then by binding, and the workgroups on up to three axes as `grid`.
        """
        self._native.launch(
            [_tensor(tensor) for tensor in tensors],
            None if grid is None else _grid(grid),
            _bytes("push_constants", push_constants),
        )


class Module:
    """The code of a Program, a module file's contents or a SPIR-V shader, on a device."""

    def __init__(
        self, code: _Bytes, device: str | Device = "cpu", *, threads: int | None = None
    ) -> None:
        options = with_compiler()
        options.for_opening(_text(str(device)), count("threads", threads or 0, 31), 0, True)
        self._native = _native.Module(_bytes("code", code), options)

    @property
    def kernel_names(self) -> list[str]:
        return self._native.kernel_names()

    def kernel(self, name: str) -> Kernel:
        return Kernel(self._native.kernel(_text(name)))


def address(tensor: Tensor) -> int:
    """Where the first element lies on its device, for a shader that takes addresses."""
    return _native.address(_tensor(tensor))


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Error("invalid_input", f"expected a string, not {type(value).__name__}")
    return value.encode(errors="replace").decode()


def _bytes(what: str, value: _Bytes) -> bytes:
    try:
        return bytes(memoryview(value))
    except TypeError as error:
        raise Error("invalid_input", f"{what} must be bytes, not {type(value).__name__}") from error


def _tensor(value: object) -> "_native.Tensor":
    if not isinstance(value, Tensor):
        raise Error("invalid_input", f"expected an anyshape.Tensor, not {type(value).__name__}")
    return value._native


def _grid(grid: object) -> list[int]:
    axes = [grid] if isinstance(grid, Integral) else grid
    if not isinstance(axes, Sequence) or not 1 <= len(axes) <= 3:
        raise Error("invalid_input", f"a grid has one to three axes, not {grid!r}")
    return [count("an axis of the grid", axis, 32) for axis in axes] + [1] * (3 - len(axes))
