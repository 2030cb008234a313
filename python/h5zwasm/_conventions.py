"""Asking the library which spec a netCDF variable gets. All the rules are there."""

from __future__ import annotations

import json
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, Callable, NamedTuple

import numpy as np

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


class Decision(NamedTuple):
    # "spec", or else why it gets none: "coordinate", "spared" or "unfit".
    kind: str
    spec: str = ""
    reason: str = ""
    warning: str | None = None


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
    dtype, text = variable.dtype, c_spec(spec)
    request = {
        "spec": text if text is None else text.decode(),
        "name": variable.name,
        "is_named": read is None,
        "is_listed": variable.is_listed,
        "element": element_name(dtype),
        "element_size": dtype.itemsize,
        "shape": list(map(int, variable.shape)),
        "chunk": list(map(int, variable.chunk)),
        "attributes": {str(key): _texts(it) for key, it in variable.attributes.items()},
        "fills_by_default": variable.fills_by_default,
        "change": [repr(float(it)) for it in variable.change or []] or None,
    }
    answer = json.loads(text_from(lib.h5zwasm_private_decide, _to_json(request), None, 0))
    if answer["kind"] == "sample" and read is not None:
        boxes = [tuple(slice(i, i + n) for i, n in zip(*piece)) for piece in answer["pieces"]]
        values = np.ascontiguousarray(read(boxes), "f8")
        sample = (values.ctypes.data, values.size)
        answer = json.loads(text_from(lib.h5zwasm_private_decide, _to_json(request), *sample))
    return Decision(**answer)


def _to_json(request: object) -> bytes:
    return json.dumps(request, ensure_ascii=False).encode(errors="replace")


def _texts(value: object) -> list[str]:
    """An attribute's strings, or its numbers or their parts as text."""
    items = value if isinstance(value, (list, tuple)) else np.ravel(np.asarray(value)).tolist()
    plain = (it.item() if isinstance(it, np.generic) else it for it in items[:_MAX_NUMBERS])
    parts = (part for it in plain for part in ([it.real, it.imag] if type(it) is complex else [it]))
    return [it.decode(errors="replace") if isinstance(it, bytes) else str(it) for it in parts]
