"""A pytest plugin that runs h5py's own tests under `accelerate`."""

import h5zwasm
from h5zwasm import _routing


def pytest_addoption(parser):
    parser.addoption("--always", action="store_true", help="send the engine even the least call")


def pytest_configure(config):
    if config.getoption("--always"):
        _routing.MIN_BYTES = 0
        _routing.Route.takes_read = lambda self, dset, _: self._is_quicker(dset, 1, is_write=False)
    h5zwasm.accelerate()


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"chunks read: {h5zwasm.counters().get('direct.chunks_read', 0)}")
