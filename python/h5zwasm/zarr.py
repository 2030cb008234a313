"""Zarr arrays that h5zwasm compresses, and references to the chunks of its HDF5 files.

zarr, numcodecs and VirtualiZarr are imported only when they are needed.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._datasets import canonical
from ._library import Error

if TYPE_CHECKING:
    from obspec_utils.registry import ObjectStoreRegistry
    from virtualizarr.manifests import ManifestStore

__all__ = ["Parser", "codecs"]


def codecs(
    spec: str | None = None, *, zarr_format: int = 3, fill_value: float | None = None
) -> dict[str, Any]:
    """Keyword arguments for ``zarr.create_array`` that compress with `spec`, or else the default.

    In Zarr's format 2 a codec isn't told the array's fill value, so give it here instead.
    """
    # A filter in front would hand the spec other values than those that its bounds are for.
    spec, options = canonical(spec), {"filters": None, "fill_value": fill_value}
    if zarr_format == 2:
        from ._numcodecs import Packets

        return {**options, "compressors": Packets(spec, fill_value), "zarr_format": 2}
    if zarr_format != 3:
        raise Error(f"Zarr's format must be 2 or 3, not {zarr_format!r}")
    from ._zarr_codecs import Frames

    if fill_value is None:
        del options["fill_value"]
    return {**options, "serializer": Frames(spec, is_new=True), "compressors": None}


class Parser:
    """For ``virtualizarr.open_virtual_dataset``, in place of its own `HDFParser`."""

    def __init__(
        self, group: str | None = None, drop_variables: Iterable[str] | None = None
    ) -> None:
        self.group = group
        self.drop_variables = (
            [drop_variables] if isinstance(drop_variables, str) else list(drop_variables or ())
        )

    def __call__(self, url: str, registry: ObjectStoreRegistry) -> ManifestStore:
        from ._zarr_parser import parse

        return parse(url, registry, self.group or "/", set(self.drop_variables))
