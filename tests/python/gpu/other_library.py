"""As much of a library like CuPy as DLPack needs, written on the CUDA driver's entry points."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    Structure,
    byref,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    py_object,
    pythonapi,
)

import numpy as np

CUDA, FLOAT = 2, 2
#: The exports that their consumers have yet to give back, by address.
exported = {}


class Description(Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device_type", c_int32),
        ("device", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


Deleter = CFUNCTYPE(None, c_void_p)
give_back = Deleter(lambda address: exported.pop(address) and None)


class Unversioned(Structure):
    _fields_ = (("tensor", Description), ("context", c_void_p), ("deleter", Deleter))


class Versioned(Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", Deleter),
        ("flags", c_uint64),
        ("tensor", Description),
    )


new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", pythonapi)
)


def call(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


def made(name):
    """A new stream or event."""
    handle = c_void_p()
    call(name, byref(handle), 0)
    return handle


def start():
    context = c_void_p()
    call("cuDevicePrimaryCtxRetain", byref(context), 0)
    call("cuCtxPushCurrent_v2", context)


def download(address, array, stream=None):
    """`array` is filled once `stream` has been waited for."""
    words = c_void_p(array.ctypes.data), c_uint64(address), c_size_t(array.nbytes)
    call("cuMemcpyDtoHAsync_v2", *words, stream)


def description_in(capsule):
    return Unversioned.from_address(capsule_pointer(capsule, b"dltensor")).tensor


class Array:
    """Float32 elements, whose upload is still waiting in `stream`. None is the default one."""

    def __init__(self, values, stream=None):
        self.stream, self.shape, self.streams_given = stream, values.shape, []
        address = c_uint64()
        call("cuMemAlloc_v2", byref(address), c_size_t(values.nbytes))
        self.address = address.value
        self.write(values)

    def write(self, values):
        self._source = values = np.ascontiguousarray(values, np.float32)
        words = c_uint64(self.address), c_void_p(values.ctypes.data), c_size_t(values.nbytes)
        call("cuMemcpyHtoDAsync_v2", *words, self.stream)

    def numpy(self):
        values = np.empty(self.shape, np.float32)
        download(self.address, values, self.stream)
        call("cuStreamSynchronize", self.stream)
        return values

    def export(self, kind):
        shape = (c_int64 * len(self.shape))(*self.shape)
        tensor = Description(self.address, CUDA, 0, len(shape), FLOAT, 32, 1, shape)
        managed = kind(tensor=tensor, deleter=give_back)
        if kind is Versioned:
            managed.version[:] = 1, 0
        exported[ctypes.addressof(managed)] = managed, shape
        return ctypes.addressof(managed)

    def order_before(self, stream):
        self.streams_given.append(stream)
        event = made("cuEventCreate")
        call("cuEventRecord", event, self.stream)
        call("cuStreamWaitEvent", None if stream == 1 else c_void_p(stream), event, 0)

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream=None, max_version=None):
        self.order_before(stream)
        return new_capsule(self.export(Versioned), b"dltensor_versioned", None)


class OldArray(Array):
    """From before DLPack 1.0."""

    def __dlpack__(self, *, stream=None):
        self.order_before(stream)
        return new_capsule(self.export(Unversioned), b"dltensor", None)


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def export_tensor(array, result):
    result[0] = array.export(Versioned)
    QuickArray.current_stream = array.stream
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def get_current_stream(_device_type, _device, result):
    result[0] = QuickArray.current_stream
    return 0


# A capsule does not copy its name.
EXCHANGE_NAME = b"dlpack_exchange_api"
# The version is 1.3.
EXCHANGE = (c_void_p * 7)(
    3 << 32 | 1,
    None,
    None,
    ctypes.cast(export_tensor, c_void_p),
    None,
    None,
    ctypes.cast(get_current_stream, c_void_p),
)


class QuickArray(Array):
    """With DLPack's table of C functions, as PyTorch's tensors have it."""

    current_stream = None
    __dlpack_c_exchange_api__ = new_capsule(EXCHANGE, EXCHANGE_NAME, None)
