"""Arrays in GPU memory, as CuPy, PyTorch and Numba describe them."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray


class DeviceArray(Protocol):
    """Anything that has the CUDA array interface."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


def describe(array: object) -> tuple[NDArray[Any], int] | None:
    """A device array's geometry and its stream, or None for any other object.

    The geometry is a numpy array at the device's address, so that numpy can index and reshape it.
    Its values must never be touched, not even by printing it.
    """
    interface = getattr(array, "__cuda_array_interface__", None)
    if interface is None:
        return None
    if interface.get("mask") is not None:
        raise TypeError("the mask would be lost; fill the masked values in")
    if "O" in interface["typestr"]:
        raise TypeError("a device array can't hold objects")
    address, is_read_only = interface["data"]
    fields = {key: interface[key] for key in ("typestr", "strides", "descr") if key in interface}
    # An empty array may have no address, which numpy refuses.
    fields.update(version=3, shape=tuple(interface["shape"]), data=(address or 1, is_read_only))
    geometry = np.asarray(SimpleNamespace(__array_interface__=fields, owner=array))
    # PyTorch names no stream, and works on the default one unless it is told otherwise.
    return geometry.view(_Unprintable), interface.get("stream") or 0


class _Unprintable(np.ndarray):
    """A debugger, or a traceback that shows variables, would otherwise crash the process."""

    def __repr__(self) -> str:
        return f"<device array of shape {self.shape}>"

    __str__ = __repr__
