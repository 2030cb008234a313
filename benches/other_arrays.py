"""Arrays of other kinds than the real ones, which show whether a figure holds beyond those."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import netCDF4
import numpy as np
import skimage

from rounds import Array, Shape

Arrays = Iterator[tuple[str, Array, Shape]]

# Debian's package ferret-datasets, from NOAA's Pacific Marine Environmental Laboratory
FERRET = Path("/usr/share/ferret-vis/data")


def from_ferret(file: str, variable: str, part: object = ...) -> Array:
    with netCDF4.Dataset(FERRET / file) as dataset:
        dataset.set_auto_mask(False)
        return np.ascontiguousarray(dataset[variable][part])


def random_field(shape: Shape, slope: float, seed: int) -> Array:
    """Gaussian, with a power spectrum that falls as the wave number to this power."""
    random = np.random.default_rng(seed)
    numbers = np.sqrt(sum(it**2 for it in np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")))
    spectrum = np.fft.fftn(random.normal(size=shape)) * (numbers + 0.01) ** (-slope / 2)
    return np.ascontiguousarray(np.fft.ifftn(spectrum).real, "f4")


def fields() -> Arrays:
    """Floats with no missing values."""
    if FERRET.is_dir():
        yield "relief, 20 minutes", from_ferret("etopo20.cdf", "ROSE"), (270, 1081)
        yield (
            "relief, 5 minutes",
            from_ferret("etopo5.cdf", "ROSE", np.s_[1024:2048, :512]),
            (512, 512),
        )
        yield (
            "meridional wind",
            from_ferret("monthly_navy_winds.cdf", "VWND", np.s_[:48]),
            (24, 73, 144),
        )
    else:
        print("  Install Debian's ferret-datasets for three more fields.")
    yield "photograph", skimage.data.camera().astype("f4"), (512, 512)
    yield "gravel", skimage.data.gravel().astype("f4"), (512, 512)
    yield "cell", skimage.data.cell().astype("f4"), (330, 550)
    yield "turbulence", random_field((64, 64, 128), 11 / 3, 1), (64, 64, 64)
    yield "smooth", random_field((512, 1024), 6, 2), (256, 1024)


def masked_fields() -> Arrays:
    """Floats whose least value marks land."""
    if FERRET.is_dir():
        yield "salinity", from_ferret("levitus_climatology.cdf", "SALT"), (20, 90, 180)
        yield "sea surface", from_ferret("coads_climatology.cdf", "SST"), (12, 90, 180)


def events(count: int = 400_000) -> Array:
    """What a detector of particles records: a time, a pixel, an energy and a flag for each."""
    random = np.random.default_rng(3)
    members = [("time", "u8"), ("x", "u2"), ("y", "u2"), ("energy", "f4"), ("flag", "u1")]
    records = np.zeros(count, members)
    records["time"] = 1_700_000_000 * 10**9 + random.exponential(900, count).astype("u8").cumsum()
    records["x"], records["y"] = random.normal(512, (60, 90), (count, 2)).clip(0, 1023).T
    records["energy"], records["flag"] = (
        random.gamma(2, 3, count).round(2),
        random.random(count) < 0.02,
    )
    return records


def records_and_counts() -> Arrays:
    random = np.random.default_rng(4)
    yield "events", events(), (65_536,)
    waves = random_field((512, 512), 4, 5) + 1j * random_field((512, 512), 4, 6)
    yield "complex waves", waves.astype("c8"), (256, 512)
    for mean, dtype in [(0.0001, "u2"), (0.001, "u2"), (0.001, "u4"), (0.01, "u1"), (0.1, "u2")]:
        counts = random.poisson(mean, (4, 1024, 512)).astype(dtype)
        yield f"counts, {mean} in {dtype}", counts, (1, 1024, 512)
