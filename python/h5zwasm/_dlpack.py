"""Arrays that describe themselves through DLPack."""

from __future__ import annotations

import ctypes
import sys
from ctypes import POINTER, Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from typing import Any

# Device memory, and managed memory.
_CUDA_DEVICES = (2, 13)
_READ_ONLY, _IS_COPIED = 1, 2
# numpy's letters for DLPack's type codes.
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_VERSIONED = b"dltensor_versioned"


class _Tensor(Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _VersionedTensor(Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


def is_on_cuda(array: object) -> bool:
    device = getattr(array, "__dlpack_device__", None)
    return device is not None and device()[0] in _CUDA_DEVICES


def export(array: Any, stream: int) -> object:  # noqa: ANN401 (any producer)
    """A capsule that keeps the memory alive. The producer puts its work on that before `stream`."""
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
    except TypeError:
        # The protocol says to ask producers from before its version 1 like this.
        return array.__dlpack__(stream=stream)


def interface(capsule: object) -> dict[str, Any]:
    """What the CUDA array interface would say of a capsule's array."""
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = get_name(("PyCapsule_GetName", ctypes.pythonapi))(capsule)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    if name == _VERSIONED:
        versioned = _VersionedTensor.from_address(address)
        if versioned.version[0] != 1:
            raise TypeError(f"the array speaks DLPack {versioned.version[0]}, and h5zwasm 1")
        tensor, flags = versioned.tensor, versioned.flags
    else:
        tensor, flags = _Tensor.from_address(address), 0
    if tensor.code not in _KINDS or tensor.lanes != 1 or tensor.bits % 8:
        raise TypeError(
            f"numpy has no type for DLPack's code {tensor.code} of {tensor.bits} bits, such as "
            "bfloat16; convert the array, or view it as integers"
        )
    size, order = tensor.bits // 8, "<" if sys.byteorder == "little" else ">"
    strides = tuple(size * it for it in tensor.strides[: tensor.ndim]) if tensor.strides else None
    return {
        "typestr": f"{order}{_KINDS[tensor.code]}{size}",
        "shape": tensor.shape[: tensor.ndim],
        "strides": strides,
        # What is read into a copy would never reach the array.
        "data": (tensor.data + tensor.byte_offset, bool(flags & (_READ_ONLY | _IS_COPIED))),
    }
