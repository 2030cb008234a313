"""Fitting a spec to what netCDF's attributes say about a variable."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from ctypes import byref, c_int, c_size_t
from typing import Any

import numpy as np

from ._datasets import canonical
from ._library import Error, check, lib

# Quoted text matches too, so that nothing inside it is taken for a bound.
_BOUND = re.compile(r""""[^"]*"|'[^']*'|(?<=[(,]abs=)([^,)]+)""")


def is_lossy(spec: str, dtype: np.dtype[Any], chunk: Sequence[int]) -> bool:
    """Whether the spec can change such values. Raises `Error` if it doesn't take them."""
    element = f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "iuf" else "opaque"
    layout = (element.encode(), dtype.itemsize, len(chunk), (c_size_t * len(chunk))(*chunk))
    lossy = c_int()
    check(lib.h5zwasm_private_is_lossy(spec.encode(), *layout, byref(lossy)))
    return bool(lossy.value)


def fitted(
    spec: str | None, dtype: np.dtype[Any], chunk: Sequence[int], attrs: Mapping[str, Any]
) -> str:
    """The spec for the values as they are stored, with type `dtype` and under these attributes."""
    spec = canonical(spec)
    if not is_lossy(spec, dtype, chunk):
        return spec
    if str(attrs.get("_Unsigned")).lower() == ("false" if dtype.kind == "u" else "true"):
        raise Error("no bound can be kept on values that `_Unsigned` gives another type")
    if attrs.get("scale_factor") is not None:
        spec = _in_stored_units(spec, abs(float(np.ravel(attrs["scale_factor"])[0])), dtype)
    fill, missing = (_marks(attrs.get(name), dtype) for name in ("_FillValue", "missing_value"))
    if len(fill | missing) > 1:
        marks = " and ".join(map(str, sorted(fill | missing)))
        raise Error(f"{marks} mark missing data, and a lossy spec can keep only one value exact")
    if missing - fill and not re.match(r"[^|\[]*[(,]fill=", spec):
        spec = _with_option(spec, f"fill={missing.pop()!r}")
    is_lossy(spec, dtype, chunk)
    return spec


def _in_stored_units(spec: str, step: float, dtype: np.dtype[Any]) -> str:
    if not 0 < step < math.inf:
        raise Error(f"the scale_factor is {step}, so a bound has no meaning")

    def convert(match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        steps = float(match[1]) / step
        # Packing has already rounded by up to half a step. Between integers, 0.5 means exact.
        return repr(steps if dtype.kind == "f" else max(math.floor(steps - 0.5), 0.5))

    return _BOUND.sub(convert, spec)


def _marks(attribute: object, dtype: np.dtype[Any]) -> set[float]:
    """The values in it that need care. NaN and the infinities always stay as they are."""
    values = np.ravel(np.asarray(attribute))
    if values.dtype.kind not in "iuf":
        return set()
    return set(values[np.isfinite(values)].astype(dtype).tolist())


def _with_option(spec: str, option: str) -> str:
    """Gives the first stage one more."""
    name = re.split(r"[(|]", spec)[0]
    rest = spec[len(name) :]
    return f"{name}({option},{rest[1:]}" if rest.startswith("(") else f"{name}({option}){rest}"
