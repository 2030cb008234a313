"""Measuring what a variable's encoding does to its values, before the filter sees them."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray
from xarray.conventions import decode_cf_variable, encode_cf_variable

# The keys of an encoding that can change values, besides `dtype`.
_CHANGING = ("scale_factor", "add_offset", "least_significant_digit", "significant_digits")
_MARKING = ("_FillValue", "missing_value")
# So many values are measured at once.
_SLAB = 1 << 20

Change = tuple[float, float, float, float]


def change(variable: xarray.Variable) -> Change:
    """The greatest change, the same as a part of the value, and the least and greatest value.

    A value that becomes missing, or stops being so, changes infinitely.
    """
    encoding = variable.encoding
    stored = np.dtype(encoding.get("dtype", variable.dtype))
    is_converted = stored.newbyteorder("=") != variable.dtype.newbyteorder("=")
    is_changed = is_converted or any(encoding.get(key) is not None for key in _CHANGING)
    if not (is_changed and variable.size and {variable.dtype.kind, stored.kind} <= set("iuf")):
        return 0.0, 0.0, 0.0, 0.0
    if variable.chunks:
        from dask import base, delayed

        blocks = variable.data.to_delayed().ravel()
        parts = base.compute(*(delayed(_measure)(block, encoding) for block in blocks))
    else:
        values = variable.values.ravel()
        parts = [_measure(values[at : at + _SLAB], encoding) for at in range(0, values.size, _SLAB)]
    changes, relative, lows, highs = zip(*parts)
    low, high = min(lows), max(highs)
    return max(changes), max(relative), *((low, high) if low <= high else (0.0, 0.0))


def _measure(block: np.ndarray[Any, Any], encoding: Mapping[Hashable, Any]) -> Change:
    values = np.ravel(block)
    # The real write will give these warnings again, unless it is refused.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        old, new = values.astype("f8"), _round_trip(values, encoding).astype("f8")
        marks = [np.ravel(encoding[key]) for key in _MARKING if encoding.get(key) is not None]
        for mark in marks:
            old[np.isin(values, mark) & np.isnan(new)] = np.nan
        is_valid = np.isfinite(old)
        distance = np.where((old == new) | np.isnan(old) & np.isnan(new), 0, np.abs(new - old))
        distance[np.isnan(distance)] = np.inf
        moved = distance > 0
        relative = np.nan_to_num(distance[moved] / np.abs(old[moved]), nan=np.inf, posinf=np.inf)
        return (
            float(distance.max(initial=0)),
            float(relative.max(initial=0)),
            float(old.min(initial=np.inf, where=is_valid)),
            float(old.max(initial=-np.inf, where=is_valid)),
        )


def _round_trip(
    values: np.ndarray[Any, Any], encoding: Mapping[Hashable, Any]
) -> np.ndarray[Any, Any]:
    stored = encode_cf_variable(xarray.Variable("x", values, encoding=dict(encoding)))
    digit = encoding.get("least_significant_digit")
    if digit is not None and stored.dtype.kind == "f":
        # netCDF4-python rounds to the coarsest power of two that keeps this decimal place.
        scale = 2.0 ** math.ceil(math.log2(10.0 ** int(digit)))
        stored = stored.copy(data=(np.around(scale * stored.values) / scale).astype(stored.dtype))
    back = decode_cf_variable("x", stored, decode_times=False, decode_timedelta=False)
    return np.asarray(back.values)
