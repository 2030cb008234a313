"""Arrays in GPU memory, as CuPy, PyTorch, JAX and Numba describe them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Protocol, Union

import numpy as np
from numpy.typing import NDArray

from . import _dlpack

# CUDA's handle for its default stream, and H5ZWASM_ANY_STREAM.
_DEFAULT_STREAM, _ANY_STREAM = 1, -1


class _HasInterface(Protocol):
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


class _HasDlpack(Protocol):
    def __dlpack_device__(self) -> tuple[int, int]: ...


DeviceArray = Union[_HasInterface, _HasDlpack]


def describe(array: object) -> tuple[NDArray[Any], int] | None:
    """A device array's geometry and the stream to wait for, or None for any other object.

    The geometry is a numpy array at the device's address, so that numpy can index and reshape it.
    Its values must never be touched, not even by printing it.
    """
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is not None and interface.get("stream"):
        return _geometry(interface, array), interface["stream"]
    # PyTorch and JAX name no stream, although their work on the array may be pending in any.
    if _dlpack.is_on_cuda(array):
        try:
            capsule = _dlpack.export(array, _DEFAULT_STREAM)
        except BufferError:
            # PyTorch exports only from its current device.
            if interface is None:
                raise
        else:
            # The interface says that a JAX array is read-only, and its capsule doesn't.
            geometry = _geometry(interface or _dlpack.interface(capsule), (array, capsule))
            return geometry, _DEFAULT_STREAM
    return None if interface is None else (_geometry(interface, array), _ANY_STREAM)


def _geometry(interface: dict[str, Any], owner: object) -> NDArray[Any]:
    if interface.get("mask") is not None:
        raise TypeError("the mask would be lost; fill the masked values in")
    if "O" in interface["typestr"]:
        raise TypeError("a device array can't hold objects")
    address, is_read_only = interface["data"]
    fields = {key: interface[key] for key in ("typestr", "strides", "descr") if key in interface}
    # An empty array may have no address, which numpy refuses.
    fields.update(version=3, shape=tuple(interface["shape"]), data=(address or 1, is_read_only))
    return np.asarray(SimpleNamespace(__array_interface__=fields, owner=owner)).view(_Unprintable)


class _Unprintable(np.ndarray):
    """A debugger, or a traceback that shows variables, would otherwise crash the process."""

    def __repr__(self) -> str:
        return f"<device array of shape {self.shape}>"

    __str__ = __repr__
