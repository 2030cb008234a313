"""xarray's two writers of netCDF-4, with the filter.

A Dask worker that is sent one of these imports h5zwasm, and so has the filter when it writes.
"""

from __future__ import annotations

import errno
import os
import shutil
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray
from numpy.typing import ArrayLike
from xarray.backends import H5NetCDFStore, NetCDF4DataStore
from xarray.backends.common import ArrayWriter

from ._conventions import apply_loss
from ._datasets import filter
from ._library import Error
from ._netcdf import define_filter
from ._system import replace
from ._xarray_plan import Choice, chunks_of
from ._xarray_provenance import restate, update_ranges

_GZIP = {"zlib": True, "complevel": 4, "shuffle": True}
Prepared = tuple[Any, object]


@dataclass
class _LossyTarget:
    """Applies a loss to the values on their way into the file. They come in whole chunks."""

    target: Any
    choice: Choice

    def __setitem__(self, key: object, values: ArrayLike) -> None:
        spec, variable, _ = self.choice
        changed = np.array(values)
        for box in chunks_of(changed.shape, variable.chunk):
            changed[box] = apply_loss(spec, variable, changed[box])
        self.target[key] = changed


def _with_loss(prepared: Prepared, choice: Choice | None) -> Prepared:
    if choice and choice.variable.is_portable and choice.provenance:
        return _LossyTarget(prepared[0], choice), prepared[1]
    return prepared


class _Netcdf4Store(NetCDF4DataStore):  # type: ignore[misc]
    choices: Mapping[Hashable, Choice]

    def prepare_variable(self, name: str, *args: object, **options: object) -> Prepared:
        is_new, choice = name not in self.ds.variables, self.choices.get(name)
        prepared = super().prepare_variable(name, *args, **options)
        if is_new and choice and not choice.variable.is_portable:
            define_filter(self.ds.variables[name], choice.spec)
        return _with_loss(prepared, choice)


class _H5netcdfStore(H5NetCDFStore):  # type: ignore[misc]
    choices: Mapping[Hashable, Choice]

    def prepare_variable(
        self, name: str, variable: xarray.Variable, *args: object, **options: object
    ) -> Prepared:
        if choice := self.choices.get(name):
            # For this engine, xarray drops a chunk that is longer than an unlimited dimension.
            extents = zip(variable.encoding["chunksizes"], variable.shape)
            chunk = tuple(min(part, extent or part) for part, extent in extents)
            ours = {} if choice.variable.is_portable else filter(choice.spec)
            variable.encoding.update(ours, chunksizes=chunk)
        return _with_loss(super().prepare_variable(name, variable, *args, **options), choice)


_STORES: dict[str, Any] = {"netcdf4": _Netcdf4Store, "h5netcdf": _H5netcdfStore}


def choose_engine(given: str | None) -> str:
    engine = given or ("netcdf4" if find_spec("netCDF4") else "h5netcdf")
    if engine not in _STORES:
        raise Error(f"the engine must be 'netcdf4' or 'h5netcdf', not {engine!r}")
    return engine


def write(
    ds: xarray.Dataset,
    path: str,
    choices: Mapping[Hashable, Choice],
    stated: Mapping[Hashable, Choice],
    mode: str,
    group: str | None,
    engine: str,
    unlimited_dims: list[Hashable],
) -> None:
    """The variables in `stated` get attributes that state their loss."""
    if mode not in ("w", "a"):
        raise Error(f"the mode must be 'w' or 'a', not {mode!r}")
    path = os.path.realpath(os.path.expanduser(path))
    for name in (name for name, it in choices.items() if it.variable.is_portable):
        ds.variables[name].encoding.update(_GZIP)
    is_complex = any(variable.dtype.kind == "c" for variable in ds.variables.values())
    options = {"auto_complex": True} if is_complex and engine == "netcdf4" else {}
    with _replacing(path) if mode == "w" else nullcontext(path) as target, _dask(ds) as has_workers:
        # Each worker must close the file after its turn.
        store = _STORES[engine].open(
            target, mode=mode, group=group, autoclose=has_workers, **options
        )
        store.choices, writer = choices, ArrayWriter()
        try:
            # A variable that is in the file already keeps its filters, whatever the spec.
            for name in choices.keys() & store.ds.variables.keys():
                if choices[name].variable.is_portable:
                    raise Error(f"can't store {name!r} under gzip, as the file has it already")
            stated = {name: it for name, it in stated.items() if name not in store.ds.variables}
            if stated:
                restate(ds, stated, store.get_attrs().get("history", ""))
            ds.dump_to_store(store, writer=writer, unlimited_dims=unlimited_dims)
            if has_workers:
                store.close()
            writer.sync()
            update_ranges(store, stated)
        finally:
            store.close()


@contextmanager
def _replacing(path: str) -> Iterator[str]:
    """A name to write under. The old file, which may be the source, stays until all is done."""
    folder, exists = os.path.dirname(path), os.path.exists(path)
    if exists and not (os.path.isfile(path) and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is no file that may be written", path)
    if not os.path.isdir(folder):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), folder)
    partial = os.path.join(folder, f".h5zwasm-{uuid.uuid4().hex}.partial")
    try:
        yield partial
        with open(partial, "r+b") as file:
            os.fsync(file.fileno())
        if exists:
            shutil.copymode(path, partial)
        replace(partial, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(partial)


def unlimited(ds: xarray.Dataset, given: Iterable[Hashable] | None) -> list[Hashable]:
    """The dimensions that can grow: those given, or else those that could in the source."""
    names = ds.encoding.get("unlimited_dims", ()) if given is None else given
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if given is not None and name not in ds.dims:
            raise Error(f"the dataset has no dimension {name!r}")
    return [name for name in names if name in ds.dims]


@contextmanager
def _dask(ds: xarray.Dataset) -> Iterator[bool]:
    """Yields whether other processes will write."""
    if not any(variable.chunks for variable in ds.variables.values()):
        yield False
        return
    import dask
    from dask.base import get_scheduler

    module = getattr(get_scheduler(), "__module__", "")
    # That scheduler can't hand its processes the lock by which they would take turns.
    with (
        dask.config.set(scheduler="threads") if module == "dask.multiprocessing" else nullcontext()
    ):
        yield module.startswith("distributed")
