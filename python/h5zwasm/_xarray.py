"""Writing an xarray dataset, as a netCDF-4 file or into Zarr."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Container, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ._library import Error
from ._xarray_plan import own_copy, plan
from ._xarray_provenance import without_container
from .zarr import codecs

if TYPE_CHECKING:
    import xarray

# What an encoding says about the codecs of a Zarr array.
_CODECS = ("compressor", "compressors", "filters", "serializer")
# What else only Zarr knows.
_LAYOUT = ("shards", "fill_value", "write_empty_chunks", "chunk_key_encoding")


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
    to: str | None = None,
    provenance: bool | None = None,
) -> None:
    """Write a netCDF-4 file whose data variables are compressed with `spec`, or else the default.

    A lossy spec touches only measured fields, and its bounds are in physical units.
    A mapping gives specs to variables by name, and the default to the other data variables.
    With ``to="gzip"`` the loss is applied, and HDF5's own shuffle and gzip store the result.
    `provenance` states the loss in attributes. It is on by default under gzip, and where they
    state a precision already. The other arguments are xarray's, but `encoding` adds to what the
    variables have.
    """
    from ._xarray_stores import choose_engine, unlimited, write

    if to not in (None, "gzip"):
        raise Error(f"`to` must be 'gzip' or None, not {to!r}")
    is_array, ds, engine = not isinstance(ds, Mapping), own_copy(ds), choose_engine(engine)
    growing = unlimited(ds, unlimited_dims)
    choices = plan(ds, spec, encoding or {}, growing, engine, is_portable=to is not None)
    lossy = {name: it for name, it in choices.items() if it.provenance}
    if is_array:
        # xarray opens a file as an array only if it has no second variable.
        lossy = {name: without_container(it) for name, it in lossy.items()}
    if provenance is None:
        stale = (
            key in ds[name].attrs for name in lossy for key in lossy[name].provenance["removed"]
        )
        provenance = to is not None or any(stale)
    write(ds, os.fspath(path), choices, lossy if provenance else {}, mode, group, engine, growing)


def to_zarr(
    ds: xarray.Dataset | xarray.DataArray,
    store: object,
    spec: str | Mapping[Hashable, str | None] | None = None,
    *,
    encoding: Mapping[Hashable, Mapping[str, Any]] | None = None,
    **options: Any,  # noqa: ANN401
) -> Any:  # noqa: ANN401
    """Write a Zarr group by the rules of `to_netcdf`. The options and the result are xarray's."""
    ds, zarr_format = own_copy(ds), _format_of(store, options)
    encoding = {
        name: _with_extents(it, ds.variables.get(name)) for name, it in (encoding or {}).items()
    }
    for variable in ds.variables.values():
        # They may be lossy, or of Zarr's other format.
        variable.encoding = _for_netcdf(variable.encoding, (*_CODECS, "shards"))
    common = {name: _for_netcdf(it, (*_CODECS, *_LAYOUT)) for name, it in encoding.items()}
    specs = plan(ds, spec, common, (), "zarr")

    for name, variable in ds.variables.items():
        given = encoding.get(name, {})
        own = {key: given[key] for key in ("chunks", *_LAYOUT, *_CODECS) if key in given}
        if "fill_value" in own and zarr_format == 2:
            raise Error(f"in Zarr's format 2, give {name!r} a `_FillValue` instead of `fill_value`")
        if name in specs:
            for key in own.keys() & _CODECS:
                cause = f"{key!r} can't be in its encoding, as the spec takes its place"
                raise Error(f"can't compress {name!r}: {cause}")
            chosen = codecs(specs[name].spec, zarr_format=zarr_format)
            own.update((key, chosen[key]) for key in _CODECS if key in chosen)
            # Those that are given may be longer than the values so far, for appends.
            own.setdefault("chunks", variable.encoding["chunksizes"])
        variable.encoding.update(own)
        if "shards" in own:
            options.setdefault("align_chunks", True)
    return ds.to_zarr(store, **options)


def _format_of(store: object, options: Mapping[str, Any]) -> int:
    """As xarray chooses it."""
    import zarr

    found = options.get("zarr_format")
    if not found and options.get("mode") != "w":
        place = {"path": options.get("group"), "storage_options": options.get("storage_options")}
        with contextlib.suppress(FileNotFoundError):
            found = zarr.open_group(store, mode="r", **place).metadata.zarr_format
    return int(found or zarr.config.get("default_zarr_format"))


def _with_extents(given: Mapping[str, Any], variable: xarray.Variable | None) -> dict[str, Any]:
    """One number stands for all axes of `chunks`, and -1 for a whole axis."""
    if variable is None or given.get("chunks") is None:
        return dict(given)
    chunk = given["chunks"]
    chunk = tuple(chunk) if isinstance(chunk, Iterable) else (chunk,) * variable.ndim
    if len(chunk) == variable.ndim:
        chunk = tuple(max(n, 1) if it == -1 else it for it, n in zip(chunk, variable.shape))
    return {**given, "chunks": chunk}


def _for_netcdf(encoding: Mapping[str, Any], dropped: Container[str]) -> dict[str, Any]:
    kept = (key for key in encoding if key not in dropped)
    return {"chunksizes" if key == "chunks" else key: encoding[key] for key in kept}
