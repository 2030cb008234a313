"""Selections of integers and slices, which are those that the engine takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Union

import numpy as np
from numpy.typing import NDArray

from ._library import Region

# The index or the range for each axis.
Picks = Sequence[Union[int, range]]


def spelt_out(items: tuple[object, ...], rank: int) -> tuple[object, ...]:
    """The same selection with slices for its first ``...``, and for the axes that it leaves out."""
    for at, item in enumerate(items):
        if item is Ellipsis:
            return items[:at] + (slice(None),) * (rank + 1 - len(items)) + items[at + 1 :]
    return items + (slice(None),) * (rank - len(items))


def picks_of(selection: object, shape: tuple[int, ...]) -> Picks | None:
    """None leaves the selection, or its error, to h5py."""
    items = selection if isinstance(selection, tuple) else (selection,)
    given = items
    if len(items) != len(shape) and len(items := spelt_out(items, len(shape))) != len(shape):
        return None
    picks: list[int | range] = []
    try:
        for item, extent in zip(items, shape):
            if type(item) is slice:
                pick = range(extent)[item]
                if pick.step < 0:
                    return None
                picks.append(pick)
            elif type(item) is int or isinstance(item, np.integer):
                picks.append(range(extent)[item])
            elif item is Ellipsis and sum(it is Ellipsis for it in given) == 1:
                picks.append(range(extent))
            else:
                return None
    except (IndexError, TypeError, ValueError):
        return None
    return picks


def shape_of(picks: Picks) -> tuple[int, ...]:
    """That of the array which h5py would return."""
    return tuple([len(pick) for pick in picks if isinstance(pick, range)])


def axes_of(picks: Picks) -> list[range]:
    return [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]


def with_all_axes(array: NDArray[Any], picks: Picks) -> NDArray[Any]:
    """A view of such an array that has the dataset's rank."""
    return array[(*(slice(None) if isinstance(it, range) else None for it in picks), ...)]


def region_of(axes: Sequence[range]) -> Region:
    region = Region(len(axes))
    for at, axis in enumerate(axes):
        region.start[at], region.count[at] = axis.start, len(axis)
        region.step[at] = axis.step if len(axis) > 1 else 1
    return region
