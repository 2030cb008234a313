"""Writing an xarray dataset, as a netCDF-4 file or into Zarr."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._library import Error
from ._xarray_plan import own_copy, plan
from .zarr import codecs

if TYPE_CHECKING:
    import xarray

# What an encoding says about the codecs of a Zarr array.
_CODECS = ("compressor", "compressors", "filters", "serializer")
# What else only Zarr knows.
_ZARR = ("chunks", "shards", "fill_value", "write_empty_chunks", "chunk_key_encoding")


def to_netcdf(
    ds: xarray.Dataset | xarray.DataArray,
    path: str | os.PathLike[str],
    spec: str | Mapping[Hashable, str | None] | None = None,
    *,
    mode: str = "w",
    group: str | None = None,
    engine: str | None = None,
    encoding: Mapping[Hashable, Mapping[str, Any]] | None = None,
    unlimited_dims: Iterable[Hashable] | None = None,
) -> None:
    """Write a netCDF-4 file whose data variables are compressed with `spec`, or else the default.

    A lossy spec touches only measured fields, and its bounds are in physical units.
    A mapping gives specs to variables by name, and the default to the other data variables.
    The other arguments are xarray's, but `encoding` adds to what the variables have.
    """
    from ._xarray_stores import choose_engine, unlimited, write

    ds, engine = own_copy(ds), choose_engine(engine)
    growing = unlimited(ds, unlimited_dims)
    specs = plan(ds, spec, encoding or {}, growing, engine)
    write(ds, os.fspath(path), specs, mode, group, engine, growing)


def to_zarr(
    ds: xarray.Dataset | xarray.DataArray,
    store: object,
    spec: str | Mapping[Hashable, str | None] | None = None,
    *,
    encoding: Mapping[Hashable, Mapping[str, Any]] | None = None,
    **options: Any,  # noqa: ANN401
) -> Any:  # noqa: ANN401
    """Write a Zarr group by the rules of `to_netcdf`. The options and the result are xarray's."""
    ds, encoding = own_copy(ds), encoding or {}
    for variable in ds.variables.values():
        # They may be lossy, or of Zarr's other format.
        kept = {key: it for key, it in variable.encoding.items() if key not in (*_CODECS, "shards")}
        variable.encoding = _for_netcdf(kept)
    common = {
        name: _for_netcdf(
            {key: it for key, it in given.items() if key not in (*_CODECS, *_ZARR[1:])}
        )
        for name, given in encoding.items()
    }
    specs = plan(ds, spec, common, (), "zarr")

    zarr_format = options.get("zarr_format") or 3
    for name, variable in ds.variables.items():
        given = encoding.get(name, {})
        own = {key: given[key] for key in (*_ZARR, *_CODECS) if key in given}
        if name in specs:
            for key in own.keys() & _CODECS:
                cause = f"{key!r} can't be in its encoding, as the spec takes its place"
                raise Error(f"can't compress {name!r}: {cause}")
            own.update(codecs(specs[name], zarr_format=zarr_format))
            own["chunks"] = variable.encoding["chunksizes"]
        variable.encoding.update(own)
        if "shards" in own:
            options.setdefault("align_chunks", True)
    return ds.to_zarr(store, **options)


def _for_netcdf(encoding: Mapping[str, Any]) -> dict[str, Any]:
    return {"chunksizes" if key == "chunks" else key: it for key, it in encoding.items()}
