"""A mock of the little of CuPy that the tests use, on the mock driver."""

import ctypes
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_void_p
from types import SimpleNamespace

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
driver.mock_count.restype = ctypes.c_long


def count(name):
    return driver.mock_count(name.encode())


def fail(function, result, after=0):
    driver.mock_fail(function.encode(), ctypes.c_long(after), result)


def _call(function, *arguments):
    assert getattr(driver, function)(*arguments) == 0, function


def _made_by(function, *arguments):
    handle = c_void_p()
    _call(function, byref(handle), *arguments)
    return handle


@contextmanager
def _on(device):
    _call("cuInit", 0)
    _call("cuCtxPushCurrent_v2", _made_by("cuDevicePrimaryCtxRetain", device))
    yield
    _made_by("cuCtxPopCurrent_v2")


class Array:
    """Its values are only queued for upload, so whoever ignores its stream finds rubbish."""

    def __init__(self, values, device=0, own_stream=True):
        self.device, self.host = device, np.array(values, order="C")
        self.view, size = self.host, c_size_t(max(1, self.host.nbytes))
        with _on(device):
            self.memory = _made_by("cuMemAlloc_v2", size)
            self.stream = _made_by("cuStreamCreate", 1) if own_stream else c_void_p(1)
            staged = _made_by("cuMemHostAlloc", size, 0)
            ctypes.memmove(staged, self.host.ctypes.data, self.host.nbytes)
            _call("cuMemcpyHtoDAsync_v2", self.memory, staged, size, self.stream)

    @property
    def shape(self):
        return self.view.shape

    def __getitem__(self, selection):
        return self._viewed(self.view[selection])

    def transpose(self):
        return self._viewed(self.view.T)

    def _viewed(self, view):
        other = object.__new__(Array)
        vars(other).update(vars(self), view=view)
        return other

    @property
    def __cuda_array_interface__(self):
        address = self.memory.value + self.view.ctypes.data - self.host.ctypes.data
        ours = {"version": 3, "data": (address, False), "stream": self.stream.value}
        return {**self.view.__array_interface__, **ours}

    def synchronize(self):
        with _on(self.device):
            _call("cuStreamSynchronize", self.stream)

    def get(self, out=None):
        self.synchronize()
        driver.mock_copy(c_void_p(self.host.ctypes.data), self.memory, c_size_t(self.host.nbytes))
        if out is None:
            return self.view.copy()
        out[...] = self.view
        return out

    def set(self, values):
        self.get()
        self.view[...] = values
        driver.mock_copy(self.memory, c_void_p(self.host.ctypes.data), c_size_t(self.host.nbytes))


def asarray(values, **options):
    return Array(values, **options)


def empty(shape, dtype):
    return Array(np.full(shape, 111, dtype))


def copyto(target, source):
    driver.mock_copy(target.memory, source.memory, c_size_t(source.host.nbytes))


cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        deviceSynchronize=lambda: None, getDeviceProperties=lambda _: {"name": b"Mock"}
    ),
    alloc_pinned_memory=bytearray,
)
