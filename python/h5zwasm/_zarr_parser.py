"""Describing an HDF5 file to VirtualiZarr. Its own parser does all that needs nothing of ours."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import h5py
import numpy as np
from obspec_utils.readers import BlockStoreReader
from virtualizarr.manifests import ManifestArray, ManifestGroup, ManifestStore
from virtualizarr.manifests.utils import create_v3_array_metadata
from virtualizarr.parsers import HDFParser
from xarray.backends.zarr import FillValueCoder

from ._library import Error, FileError
from ._zarr_references import References, references

if TYPE_CHECKING:
    from obspec_utils.registry import ObjectStoreRegistry

_EMBEDDED = "_h5zwasm"
# What HDF5 and netCDF keep for themselves.
_HIDDEN = {
    "CLASS",
    "DIMENSION_LIST",
    "NAME",
    "REFERENCE_LIST",
    "_Netcdf4Coordinates",
    "_Netcdf4Dimid",
}


def parse(url: str, registry: ObjectStoreRegistry, path: str, dropped: set[str]) -> ManifestStore:
    # Both parsers read through one cache.
    reader = BlockStoreReader(*registry.resolve(url))

    def describe(group: h5py.Group, above: list[h5py.Group]) -> ManifestGroup:
        arrays, groups, left_out = {}, {}, dropped | ({_EMBEDDED} if group.name == "/" else set())
        for name in group:
            if name in left_out or isinstance(group.get(name, getlink=True), h5py.ExternalLink):
                left_out.add(name)
                continue
            member = group.get(name)
            try:
                if member is None or member in (*above, group):
                    left_out.add(name)
                elif isinstance(member, h5py.Group):
                    groups[name] = describe(member, [*above, group])
                elif isinstance(member, h5py.Dataset) and (found := references(member, url)):
                    arrays[name] = _array(member, found)
            except ValueError as error:
                if isinstance(member, h5py.Group):
                    raise
                remedy = "Repack it, or name it in drop_variables"
                raise Error(
                    f"can't refer to {member.name} in {url}: {str(error).rstrip('.')}. {remedy}"
                ) from None
        theirs = HDFParser(group.name, {*left_out, *arrays, *groups}, lambda *_: reader)
        # A store has no public way to its group.
        rest = theirs(url, registry)._group
        arrays.update(rest.arrays)
        ordered = {name: arrays[name] for name in group if name in arrays}
        return ManifestGroup(ordered, groups, rest.metadata.attributes)

    try:
        file = h5py.File(reader)
    except OSError as error:
        raise FileError(f"can't open {url} as an HDF5 or netCDF-4 file: {error}") from None
    with file:
        if not isinstance(file.get(path), h5py.Group):
            raise Error(f"{url} has no group {path!r}")
        return ManifestStore(describe(file[path], []), registry=registry)


def _array(dataset: h5py.Dataset, found: References) -> ManifestArray:
    attributes = {key: _plain(dataset.attrs[key]) for key in dataset.attrs if key not in _HIDDEN}
    if "_FillValue" in attributes and dataset.dtype.kind in "iuf":
        attributes["_FillValue"] = FillValueCoder.encode(attributes["_FillValue"], dataset.dtype)
    metadata = create_v3_array_metadata(
        shape=dataset.shape,
        data_type=found.dtype,
        chunk_shape=found.chunk,
        fill_value=found.fill_value,
        codecs=found.codecs,
        dimension_names=[_dimension(dataset, axis) for axis in range(dataset.ndim)],
        attributes=attributes,
    )
    return ManifestArray(metadata, found.manifest)


def _dimension(dataset: h5py.Dataset, axis: int) -> str:
    """The name that VirtualiZarr's parser gives the same dimension of another dataset."""
    scales = dataset.dims[axis].values() or [dataset] * dataset.is_scale
    if not scales:
        return f"phony_dim_{axis}"
    name: str = scales[0].name
    return name.removeprefix(dataset.parent.name).removeprefix("/")


def _plain(value: object) -> Any:  # noqa: ANN401
    """An attribute as JSON can hold it."""
    if isinstance(value, (np.ndarray, np.generic)):
        items = [_plain(item) for item in np.ravel(value).tolist()]
        if len(items) == 1:
            return items[0]
        return np.reshape(np.array(items, object), value.shape).tolist()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, h5py.Empty):
        return ""
    return value if isinstance(value, (str, int, float)) else str(value)
