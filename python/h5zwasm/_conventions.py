"""Asking the library which spec a netCDF variable gets. All the rules are there."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any, Callable, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import element_name
from ._library import c_spec, lib, text_from

# An attribute with more numbers than this says nothing about its variable.
_MAX_NUMBERS = 1000


class Variable(NamedTuple):
    """A variable that is about to be written."""

    name: str
    dtype: np.dtype[Any]
    shape: Sequence[int]
    chunk: Sequence[int]
    attributes: Mapping[Hashable, object]
    # Whether the writer makes netCDF's default fill value that of the dataset.
    fills_by_default: bool
    # Whether an attribute of the file lists it as a coordinate.
    is_listed: bool = False
    # What `_encoding.change` has measured, if the values are at hand.
    change: Sequence[float] | None = None
    # Whether gzip is to store it, after any loss.
    is_portable: bool = False


class Decision(NamedTuple):
    # "spec", or else why it gets none: "coordinate", "spared" or "unfit".
    kind: str
    spec: str = ""
    reason: str = ""
    warning: str | None = None
    # How its attributes can state the loss, if there is one.
    provenance: Mapping[str, Any] | None = None


def listed(attributes: Iterable[Mapping[Hashable, object]]) -> set[str]:
    """The names of the coordinates that these objects' attributes list."""
    pairs = [(str(key), " ".join(_texts(it[key]))) for it in attributes for key in it]
    return set(json.loads(text_from(lib.h5zwasm_private_listed, _to_json(pairs))))


def decide(
    spec: str | None,
    variable: Variable,
    read: Callable[[list[tuple[slice, ...]]], np.ndarray[Any, Any]] | None = None,
) -> Decision:
    """Without `read`, which joins the values of some boxes, the user has named the variable."""
    request = _request(spec, variable, is_named=read is None)
    answer = json.loads(text_from(lib.h5zwasm_private_decide, request, None, 0))
    if answer["kind"] == "sample" and read is not None:
        boxes = [tuple(slice(i, i + n) for i, n in zip(*piece)) for piece in answer["pieces"]]
        values = np.ascontiguousarray(read(boxes), "f8")
        sample = (values.ctypes.data, values.size)
        answer = json.loads(text_from(lib.h5zwasm_private_decide, request, *sample))
    return Decision(**answer)


def apply_loss(spec: str, variable: Variable, chunk: ArrayLike) -> np.ndarray[Any, Any]:
    """The values of one chunk, as gzip is to store them."""
    values = np.array(chunk, variable.dtype.newbyteorder("<"), order="C")
    request = _request(spec, variable._replace(chunk=values.shape))
    text_from(lib.h5zwasm_private_apply_loss, request, values.ctypes.data, values.nbytes)
    return values


def ranges(
    variable: Variable, stored: ArrayLike
) -> tuple[list[float], list[tuple[str, list[float]]]]:
    """The extremes of the valid ones among these, and the attributes that would give them."""
    values = np.ascontiguousarray(stored, "f8")
    arguments = (_request(None, variable), values.ctypes.data, values.size)
    extremes, attributes = json.loads(text_from(lib.h5zwasm_private_ranges, *arguments)) or ([], [])
    return extremes, attributes


def history_line(tool: str, names: Iterable[str]) -> str:
    """The line for `history` that tells of the loss in these variables."""
    now = datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")
    return str(json.loads(text_from(lib.h5zwasm_private_history, _to_json([now, tool, [*names]]))))


def _request(spec: str | None, variable: Variable, *, is_named: bool = True) -> bytes:
    dtype, text = variable.dtype, c_spec(spec)
    request = {
        "spec": text if text is None else text.decode(),
        "name": variable.name,
        "is_named": is_named,
        "is_listed": variable.is_listed,
        "is_portable": variable.is_portable,
        "element": element_name(dtype),
        "element_size": dtype.itemsize,
        "shape": list(map(int, variable.shape)),
        "chunk": list(map(int, variable.chunk)),
        "attributes": {str(key): _texts(it) for key, it in variable.attributes.items()},
        "fills_by_default": variable.fills_by_default,
        "change": [repr(float(it)) for it in variable.change or []] or None,
    }
    return _to_json(request)


def _to_json(request: object) -> bytes:
    return json.dumps(request, ensure_ascii=False).encode(errors="replace")


def _texts(value: object) -> list[str]:
    """An attribute's strings, or its numbers or their parts as text."""
    items = value if isinstance(value, (list, tuple)) else np.ravel(np.asarray(value)).tolist()
    plain = (it.item() if isinstance(it, np.generic) else it for it in items[:_MAX_NUMBERS])
    parts = (part for it in plain for part in ([it.real, it.imag] if type(it) is complex else [it]))
    return [it.decode(errors="replace") if isinstance(it, bytes) else str(it) for it in parts]
