"""Launching kernels, by hand or in the place of the mock driver's own."""

import ctypes
import functools
import itertools
import os
import traceback
from collections import Counter
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_size_t, c_uint, c_void_p

import numpy as np

from .memory import Clock, Fault, Space
from .parse import parse
from .threads import WARP, Threads

parse_once = functools.cache(parse)


class Device:
    def __init__(self):
        self.memory, self.clock = Space(), Clock()
        # For each kernel, the instructions of all lanes, be they at work or idle.
        self.instructions = Counter()

    def launch(self, text, name, grid, threads, arguments):
        """`arguments` are the bytes of each."""
        module = parse_once(text)
        kernel = module.kernels[name]
        parameters = dict(zip(kernel.parameters, arguments, strict=True))
        self.clock.launch = self.clock.epoch + 1
        for x, y in itertools.product(*map(range, grid)):
            self.clock.block = self.clock.epoch = self.clock.epoch + 1
            geometry = {"%ctaid.x": x, "%ctaid.y": y, "%ntid.x": threads}
            geometry.update({"%nctaid.x": grid[0], "%nctaid.y": grid[1]})
            block = Threads(module, parameters, geometry, self.clock, self.memory)
            try:
                with np.errstate(all="ignore"):
                    self.instructions[name] += WARP * block.run(kernel)
            except Fault as fault:
                raise Fault(f"{name} has {fault}") from None

    def forget(self):
        """Makes all memory undefined. The host reuses its own, so that one call's writes would
        otherwise hide the next one's reads of stale bytes."""
        for region in self.memory.regions:
            region.is_defined[:] = False

    def attach(self, driver):
        """Takes over all launches of the mock driver. A fault ends the process."""

        def launch(text, name, geometry, pointers):
            try:
                sizes = parse_once(text.decode()).kernels[name.decode()].parameters.values()
                arguments = [ctypes.string_at(pointers[at], size) for at, size in enumerate(sizes)]
                self.launch(text.decode(), name.decode(), geometry[:2], geometry[3], arguments)
            except BaseException:
                traceback.print_exc()
                os._exit(1)

        def allocated(start, size):
            self.memory.add(start, np.frombuffer((ctypes.c_ubyte * size).from_address(start), "u1"))

        def written(start, size):
            for region in self.memory.regions:
                offset = start - region.start
                if offset >= 0:
                    region.is_defined[offset : offset + size] = True

        notice = CFUNCTYPE(None, c_void_p, c_size_t)
        launcher = CFUNCTYPE(None, c_char_p, c_char_p, POINTER(c_uint), POINTER(c_void_p))
        self.callbacks = launcher(launch), notice(allocated), notice(written)
        driver.mock_interpret((c_void_p * 3)(*(ctypes.cast(it, c_void_p) for it in self.callbacks)))
        return self
