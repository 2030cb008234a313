"""Sending h5py's own reads and writes through the engine."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Callable

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _routing
from ._direct import read, write_axes
from ._h5py import libhdf5, library_and_lock
from ._library import Error, StoredRawError
from ._routing import KEY, Route, converts_like_h5py, route_for
from ._selection import axes_of, picks_of, shape_of, with_all_axes

if TYPE_CHECKING:
    import h5py

Method = Callable[..., Any]

_lock = threading.Lock()
# One for each call of `accelerate` that has not been undone.
_active: set[object] = set()
# h5py's own methods, by their class and name.
_originals: dict[tuple[type, str], Method] = {}


def accelerate() -> contextlib.AbstractContextManager[object]:
    """Send h5py's reads and writes through the engine wherever that is faster, in all threads.

    It holds for the rest of the program, or as ``with h5zwasm.accelerate():`` until the block ends.
    """
    import h5py

    token, undo = object(), contextlib.ExitStack()
    with _lock:
        if not _active:
            for name, wrap in _WRAPPERS.items():
                owner = h5py.Group if name == "create_dataset" else h5py.Dataset
                original = _originals[owner, name] = getattr(owner, name)
                setattr(owner, name, functools.wraps(original)(wrap(original)))
        _active.add(token)
    undo.callback(_restore, token)
    return undo


def _restore(token: object) -> None:
    with _lock:
        _active.discard(token)
        while _originals and not _active:
            (owner, name), original = _originals.popitem()
            setattr(owner, name, original)


def _promising_route(dset: h5py.Dataset, selection: object) -> Route | None:
    """A closed dataset and a selection of the wrong kind are left for h5py to report.

    Here and below, few exceptions are caught, since any may come from a signal's handler.
    """
    memos = dset._cache_props
    route: Route | None = memos[KEY] if KEY in memos else route_for(dset)
    try:
        return route if route and route.id.id and route.may_pay(selection) else None
    except (IndexError, TypeError):
        return None


def _try_read(
    dset: h5py.Dataset,
    route: Route,
    selection: object,
    dtype: DTypeLike | None,
    out: NDArray[Any] | None = None,
) -> object:
    """The values, or None if h5py is to read them. After a failure it tries too, for its error."""
    with libhdf5():
        picks = picks_of(selection, dset.shape) if dset.id.id else None
        if not picks or not (out is None or (out.flags.writeable and out.shape == shape_of(picks))):
            return None
        wanted = dset.dtype if dtype is None else np.dtype(dtype)
        if not (route.takes_read(dset, axes_of(picks)) and converts_like_h5py(dset, wanted)):
            return None
    if out is None and dtype is not None:
        out = np.zeros(shape_of(picks), wanted)
    try:
        values = read(dset, selection, out)
    except Error:
        route.give_up(dset)
        return None
    return values if out is None or out.ndim else out[()]


def _try_write(dset: h5py.Dataset, route: Route, selection: object, values: NDArray[Any]) -> bool:
    """Tells whether the values are written. If not, nothing has been."""
    with libhdf5():
        picks = picks_of(selection, dset.shape) if dset.id.id else None
        if not picks or not converts_like_h5py(dset, values.dtype) or dset.file.mode == "r":
            return False
        try:
            values = with_all_axes(np.broadcast_to(values, shape_of(picks)), picks)
        except ValueError:
            return False
        axes = axes_of(picks)
        inner = route.part_to_write(dset, axes)
        if inner is None:
            return False
        for part in _in_order(axes, inner):
            firsts = [(it.start - axis.start) // axis.step for it, axis in zip(part, axes)]
            data = values[tuple(slice(at, at + len(it)) for at, it in zip(firsts, part))]
            if part == inner:
                _write_like_h5py(dset, part, data)
            elif data.size:
                _write_with_h5py(dset, part, data)
    return True


def _in_order(axes: list[range], inner: list[range]) -> Iterator[list[range]]:
    """The inner part of a region and the slabs around it. Those before it come first, since they
    finish the chunks that the last append has begun."""
    uneven = [at for at in range(len(axes)) if axes[at] != inner[at]]
    for at in uneven:
        yield [*inner[:at], range(axes[at].start, inner[at].start), *axes[at + 1 :]]
    yield inner
    for at in uneven:
        yield [*inner[:at], range(inner[at].stop, axes[at][-1] + 1), *axes[at + 1 :]]


def _write_like_h5py(dset: h5py.Dataset, axes: list[range], data: NDArray[Any]) -> None:
    try:
        write_axes(dset, axes, data)
    except StoredRawError:
        # All is stored, and as with h5py there is only a warning.
        pass
    except Error as error:
        raise OSError(f"Can't write data ({error})") from None


def _write_with_h5py(dset: h5py.Dataset, axes: list[range], data: NDArray[Any]) -> None:
    from h5py import h5s

    space = dset.id.get_space()
    space.select_hyperslab(
        tuple(it.start for it in axes), data.shape, tuple(it.step for it in axes)
    )
    dset.id.write(h5s.create_simple(data.shape), space, np.ascontiguousarray(data))


def _part_of(array: object, selection: object) -> NDArray[Any] | None:
    """A view of what h5py would use of an array in ``read_direct`` or ``write_direct``."""
    if not isinstance(array, np.ndarray) or not array.flags.c_contiguous:
        return None
    picks = picks_of(() if selection is None else selection, array.shape)
    if picks is None:
        return None
    index = [it if isinstance(it, int) else slice(it.start, it.stop, it.step) for it in picks]
    return np.asarray(array)[(*index, ...)]


def _getitem(original: Method) -> Method:
    _, lock = library_and_lock()

    def getitem(self: h5py.Dataset, args: object, new_dtype: DTypeLike | None = None) -> object:
        route = _promising_route(self, args)
        if route:
            values = _try_read(self, route, args, new_dtype)
            return original(self, args, new_dtype) if values is None else values
        # h5py keeps this once it has used it. Going there directly wins back the time for a look.
        reader = self._cache_props.get("_fast_reader") if new_dtype is None else None
        if reader and self._id.id:
            try:
                with lock:
                    return reader.read(args if isinstance(args, tuple) else (args,))
            except TypeError:
                pass
        return original(self, args, new_dtype)

    return getitem


def _read_direct(original: Method) -> Method:
    def read_direct(
        self: h5py.Dataset, dest: object, source_sel: object = None, dest_sel: object = None
    ) -> None:
        selection = () if source_sel is None else source_sel
        route = _promising_route(self, selection)
        out = _part_of(dest, dest_sel) if route else None
        if not route or out is None or _try_read(self, route, selection, out.dtype, out) is None:
            original(self, dest, source_sel, dest_sel)

    return read_direct


def _setitem(original: Method) -> Method:
    def setitem(self: h5py.Dataset, args: object, val: object) -> None:
        if route := _promising_route(self, args):
            # h5py has many rules for other values, and this is the one for a dataset of numbers.
            if not isinstance(val, np.ndarray) and self.dtype.kind in "biufc":
                val = np.asarray(val, order="C", dtype=self.dtype)
            if isinstance(val, np.ndarray) and _try_write(self, route, args, np.asarray(val)):
                return
        original(self, args, val)

    return setitem


def _write_direct(original: Method) -> Method:
    def write_direct(
        self: h5py.Dataset, source: object, source_sel: object = None, dest_sel: object = None
    ) -> None:
        selection = () if dest_sel is None else dest_sel
        route = _promising_route(self, selection)
        values = _part_of(source, source_sel) if route else None
        if not (route and values is not None and _try_write(self, route, selection, values)):
            original(self, source, source_sel, dest_sel)

    return write_direct


def _create_dataset(original: Method) -> Method:
    def create_dataset(
        self: h5py.Group,
        name: object,
        shape: object = None,
        dtype: DTypeLike | None = None,
        data: object = None,
        **options: object,
    ) -> h5py.Dataset:
        is_large = isinstance(data, np.ndarray) and data.nbytes >= _routing.MIN_BYTES
        if not (isinstance(data, np.ndarray) and is_large and _is_plain(data, shape, dtype)):
            return original(self, name, shape, dtype, data, **options)
        with libhdf5():
            dset = original(
                self, name, data.shape, data.dtype if dtype is None else dtype, **options
            )
            try:
                dset.write_direct(np.asarray(data, order="C"))
            except BaseException:
                # Half of the values would pass for all of them.
                with contextlib.suppress(KeyError, OSError, TypeError):
                    del self[name]
                raise
        return dset

    return create_dataset


def _is_plain(data: NDArray[Any], shape: object, dtype: DTypeLike | None) -> bool:
    """Whether h5py would hand HDF5 these values as they are, with their own shape."""
    if not data.size or not data.ndim or data.dtype.kind not in "biufcSV" or data.dtype.hasobject:
        return False
    if shape is not None and not (isinstance(shape, tuple) and shape == data.shape):
        return False
    try:
        # h5py rounds to half floats itself.
        stored = data.dtype if dtype is None else np.dtype(dtype)
    except TypeError:
        return False
    return stored == data.dtype or (stored.kind in "iuf" and stored.char != "e")


_WRAPPERS = {
    "__getitem__": _getitem,
    "read_direct": _read_direct,
    "__setitem__": _setitem,
    "write_direct": _write_direct,
    "create_dataset": _create_dataset,
}
