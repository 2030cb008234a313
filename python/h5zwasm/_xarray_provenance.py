"""Stating in a netCDF file what its variables have lost."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ._conventions import history_line, ranges
from ._xarray_plan import Choice, chunks_of

if TYPE_CHECKING:
    import xarray
    from xarray.backends import H5NetCDFStore, NetCDF4DataStore


def without_container(choice: Choice) -> Choice:
    """The same, but for CF's variable that describes the algorithm."""
    texts = [it for it in choice.provenance["texts"] if it[0] != "quantization"]
    return choice._replace(provenance={**choice.provenance, "texts": texts, "container": None})


def restate(ds: xarray.Dataset, lossy: Mapping[Hashable, Choice], history: object) -> None:
    """Changes the attributes in `ds`. The `history` is that of the file that it is added to."""
    for name, choice in lossy.items():
        old, changes = ds.variables[name].attrs, choice.provenance
        attrs = {key: it for key, it in old.items() if key not in changes["removed"]}
        attrs.update(changes["texts"])
        if changes["precision"]:
            attrs[changes["precision"][0]] = np.int32(changes["precision"][1])
        if changes["container"]:
            ds[changes["container"][0]] = ((), np.int32(0), dict(changes["container"][1]))
        ds.variables[name].attrs = attrs
        # The netCDF library would make an attribute of it. To leave it out only lessens the error.
        ds.variables[name].encoding.pop("least_significant_digit", None)
    line = history_line("to_netcdf", map(str, lossy))
    history = ds.attrs.get("history", history)
    if isinstance(history, bytes):
        ds.attrs["history"] = b"\n".join(filter(None, [history.rstrip(), line.encode()]))
    elif isinstance(history, str):
        ds.attrs["history"] = "\n".join(filter(None, [history.rstrip(), line]))
    elif isinstance(history, (list, tuple)):
        ds.attrs["history"] = [*history, line]


def update_ranges(
    store: NetCDF4DataStore | H5NetCDFStore, lossy: Mapping[Hashable, Choice]
) -> None:
    """Reads back the variables whose attributes give their extremes, and corrects those."""
    for name, choice in lossy.items():
        if not choice.provenance["has_ranges"]:
            continue
        target, described = store.ds.variables[name], choice.variable
        stored = store.open_store_variable(name, target)
        extremes: list[float] = []
        for box in chunks_of(stored.shape, described.chunk):
            extremes, _ = ranges(described, np.append(stored[box].values, extremes))
        for key, numbers in ranges(described, extremes)[1]:
            old = np.asarray(stored.attrs[key])
            if old.dtype.kind in "iuf":
                put = getattr(target, "setncattr", None) or target.attrs.__setitem__
                put(key, np.array(numbers).astype(old.dtype))
