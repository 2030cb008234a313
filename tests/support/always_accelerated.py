"""A pytest plugin for h5py's own tests, which sends all that it can through the engine."""

import h5zwasm
from h5zwasm import _routing

_routing.MIN_BYTES = 0
_routing.Route.takes_read = lambda self, dset, axes: self._is_quicker(dset, 1, is_write=False)
h5zwasm.accelerate()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"chunks read: {h5zwasm.counters()['direct.chunks_read']}")
