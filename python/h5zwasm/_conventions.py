"""Fitting a spec to what netCDF's attributes say about a variable."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_int, c_size_t
from typing import Any

import numpy as np

from ._datasets import canonical
from ._library import Error, check, lib

# Quoted text matches too, so that nothing inside it is taken for a bound.
_BOUND = re.compile(r""""[^"]*"|'[^']*'|(?<=[(,]abs=)([^,)]+)""")
# No bound comes near the spacing of such values, so a spec needn't name one.
_HUGE = 1e30


def is_lossy(
    spec: str,
    dtype: np.dtype[Any],
    chunk: Sequence[int],
    mark: float | None = None,
    is_fill: bool = False,
) -> bool:
    """Whether the spec can change such values, or else `mark`. Raises `Error` if it takes none."""
    element = f"{dtype.kind}{8 * dtype.itemsize}" if dtype.kind in "iuf" else "opaque"
    layout = (element.encode(), dtype.itemsize, len(chunk), (c_size_t * len(chunk))(*chunk))
    value = None if mark is None else np.array(mark, dtype.newbyteorder("<")).tobytes()
    lossy = c_int()
    check(lib.h5zwasm_private_is_lossy(spec.encode(), *layout, value, is_fill, byref(lossy)))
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
    if not fill | missing:
        is_lossy(spec, dtype, chunk)
        return spec
    (mark,) = fill | missing
    # A spec that names the value keeps it in a copy too, where nccopy drops HDF5's fill value.
    text = str(dtype.type(mark))
    named = _with_option(spec, f"fill={text}")
    unaided = [(spec, False)] if fill and abs(mark) >= _HUGE else []
    for candidate, is_fill in [*unaided, (named, bool(fill)), (spec, bool(fill))]:
        with suppress(Error):
            if not is_lossy(candidate, dtype, chunk, mark, is_fill):
                return canonical(candidate)
    is_lossy(spec, dtype, chunk)
    raise Error(f'"{spec}" would not keep {text}, which marks missing data')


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
