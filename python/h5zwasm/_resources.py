"""What pipelines may use, and what they have used."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, overload

from ._library import Error, c_spec, check, lib, text_from

_NTHREADS = "pressio:nthreads"


@contextmanager
def resources(
    settings: Mapping[str, Any] | None = None,
    *,
    nthreads: int | None = None,
    spec: str | None = None,
) -> Iterator[None]:
    """Apply settings to what this thread does within the ``with`` block.

    `settings` has LibPressio's keys, such as ``"pressio:nthreads"`` or, for one node of the tree,
    ``"/best/a:pressio:nthreads"``. With `spec`, they hold for that pipeline alone.
    """
    check(lib.h5zwasm_push_resources())
    try:
        _apply(settings, nthreads, spec)
        yield
    finally:
        check(lib.h5zwasm_pop_resources())


def set_resources(
    settings: Mapping[str, Any] | None = None,
    *,
    nthreads: int | None = None,
    spec: str | None = None,
) -> None:
    """Like `resources`, but for the whole process, or within such a block for the rest of it.

    A value of None in `settings` takes that setting back.
    """
    # A trial first, so that one bad setting leaves all as they were.
    with resources():
        _apply(settings, nthreads, spec, joining=False)
    _apply(settings, nthreads, spec)


@overload
def get_resource(*, spec: str | None = None) -> int: ...
@overload
def get_resource(key: str, *, spec: str | None = None) -> int | str: ...
def get_resource(key: str = _NTHREADS, *, spec: str | None = None) -> int | str:
    """The value that a key comes to for this thread. Only that of ``cuda:devices`` is a text."""
    text = text_from(lib.h5zwasm_get_resource, c_spec(spec), _c_key(key))
    return text if _is_devices(key) else int(text)


def explain(spec: str | None = None) -> str:
    """The tree of a spec, with each node's share under this thread's settings."""
    return text_from(lib.h5zwasm_explain, c_spec(spec))


def counters() -> dict[str, int]:
    """This process's running totals. Subtract two readings to measure what lies between."""
    lines = map(str.split, text_from(lib.h5zwasm_counters).splitlines())
    return {name: int(count) for name, count in lines}


def _apply(
    settings: Mapping[str, Any] | None, nthreads: int | None, spec: str | None, joining: bool = True
) -> None:
    if settings is not None and not isinstance(settings, Mapping):
        raise TypeError(f"settings are a dict; for a thread count, write nthreads={settings!r}")
    pairs = [] if nthreads is None else [(_NTHREADS, nthreads)]
    for key, value in (settings or {}).items():
        if isinstance(value, Mapping):
            pairs += [(f"{key}:{name}", inner) for name, inner in value.items()]
        else:
            pairs.append((key, value))
    for key, value in pairs:
        name = _c_key(key)
        if value is not None and name.strip().lower().endswith(b":mpi_comm"):
            # MPI would end the program for a number that is no handle.
            if not hasattr(value, "py2f"):
                raise TypeError(f"{key} takes an mpi4py communicator, not {type(value).__name__}")
            value = value.py2f() if joining else None
        check(lib.h5zwasm_set_resource(c_spec(spec), name, _c_value(key, value)))


def _is_devices(key: str) -> bool:
    return key.strip().lower().endswith("cuda:devices")


def _c_value(key: str, value: Any) -> bytes | None:  # noqa: ANN401 (whatever the key takes)
    if value is None:
        return None
    if _is_devices(key):
        if isinstance(value, bool):
            raise TypeError(f'{key} takes "all", "none", or the numbers of devices')
        if isinstance(value, (list, tuple, range)):
            value = ",".join(map(str, value)) or "none"
        if isinstance(value, str):
            return value.replace("\0", "?").encode(errors="replace")
    return str(operator.index(value)).encode()


def _c_key(key: str) -> bytes:
    if not isinstance(key, str) or "\0" in key:
        raise Error(f"there is no resource {key!r}")
    return key.encode(errors="replace")
