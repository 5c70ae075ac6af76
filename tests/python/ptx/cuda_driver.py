"""Launches PTX through the CUDA driver's own entry points, with no part of Anyshape between."""

import ctypes
import struct
from ctypes import byref, c_char_p, c_size_t, c_uint64, c_void_p

import numpy as np

PARAMETERS_KEY, PARAMETER_BYTES_KEY, END_KEY = 1, 2, 0


class DriverError(Exception):
    pass


class Driver:
    def __init__(self):
        self._library = ctypes.CDLL("libcuda.so.1")
        context, self._stream = c_void_p(), c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", byref(context), 0)
        self._call("cuCtxPushCurrent_v2", context)
        self._call("cuStreamCreate", byref(self._stream), 0)

    def _call(self, name, *arguments):
        if code := getattr(self._library, name)(*arguments):
            text = c_char_p()
            self._library.cuGetErrorName(code, byref(text))
            raise DriverError(text.value.decode())

    def _copy_in(self, array):
        address, size = c_uint64(), c_size_t(array.nbytes)
        self._call("cuMemAlloc_v2", byref(address), size)
        self._call("cuMemcpyHtoDAsync_v2", address, c_void_p(array.ctypes.data), size, self._stream)
        return address

    def launch(self, ptx, name, grid, threads, arguments, shared_bytes=0):
        """An argument is an array, which gets the kernel's stores, an int32, or None for null."""
        module, function = c_void_p(), c_void_p()
        self._call("cuModuleLoadDataEx", byref(module), ptx.encode(), 0, None, None)
        self._call("cuModuleGetFunction", byref(function), module, name.encode())
        arrays, form, values = [], "", []
        for argument in arguments:
            form += "i" if isinstance(argument, int) else "Q"
            if isinstance(argument, np.ndarray):
                arrays.append((argument, self._copy_in(argument)))
                values.append(arrays[-1][1].value)
            else:
                values.append(argument or 0)
        block = ctypes.create_string_buffer(struct.pack(form, *values))
        size = c_size_t(struct.calcsize(form))
        extra = (c_void_p * 5)(
            PARAMETERS_KEY,
            ctypes.addressof(block),
            PARAMETER_BYTES_KEY,
            ctypes.addressof(size),
            END_KEY,
        )
        extents = [*(*grid, 1, 1)[:3], *(*threads, 1, 1)[:3]]
        self._call("cuLaunchKernel", function, *extents, shared_bytes, self._stream, None, extra)
        for array, address in arrays:
            words = c_void_p(array.ctypes.data), address, c_size_t(array.nbytes), self._stream
            self._call("cuMemcpyDtoHAsync_v2", *words)
        try:
            self._call("cuStreamSynchronize", self._stream)
        finally:
            for _, address in arrays:
                self._call("cuMemFree_v2", address)
            self._call("cuModuleUnload", module)
