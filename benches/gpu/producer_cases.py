"""Arrays whose producer is still at work on them, and memory from other allocators."""

from __future__ import annotations

import signal
import subprocess
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

import h5zwasm
from rig import CHUNK, Cases, MismatchError, Reference, create, masked_field, on, require

SLICES = 32
# About a quarter of a second, in which a call that doesn't wait would find the old values.
DELAY_CYCLES = 500_000_000
DELAY = """extern "C" __global__ void delay(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {}
}"""


def warm_reference() -> Reference:
    """The first call compiles, and so would take longer than any delay."""
    reference = Reference(masked_field(SLICES))
    reference.check_write(lambda: reference.data)
    return reference


def refused(text: str, work: Callable[..., object], *arguments: object) -> None:
    try:
        on("all,require", work, *arguments)
    except (TypeError, ValueError) as error:
        require(text in str(error), f"it says: {error}")
    else:
        raise MismatchError("it was not refused")


def open_shared(handle: bytes) -> None:
    """Runs in another process, which reads the values and then leaves the decoded ones."""
    import cupy

    reference = Reference(masked_field(SLICES))
    address = cupy.cuda.runtime.ipcOpenMemHandle(handle)
    memory = cupy.cuda.UnownedMemory(address, reference.data.nbytes, None)
    array = cupy.ndarray(reference.data.shape, "f4", cupy.cuda.MemoryPointer(memory, 0))
    reference.check_write(lambda: array)
    reference.check_read(lambda: array, lambda it: it.get())


def cupy_cases(_mib: int, _repeats: int) -> Cases:
    import cupy

    reference, stream = warm_reference(), cupy.cuda.Stream(non_blocking=True)
    source, kernel = cupy.asarray(reference.data), cupy.RawKernel(DELAY, "delay")

    def delay(times: int = 1) -> None:
        with stream:
            kernel((1,), (1,), (np.int64(times * DELAY_CYCLES),))

    def pending(wrap: Callable[[Any], object]) -> None:
        array = cupy.zeros_like(source)
        cupy.cuda.runtime.deviceSynchronize()

        def make() -> object:
            delay()
            array[...] = source
            return wrap(array)

        with stream:
            reference.check_write(make)

    def with_no_stream(array: Any) -> object:  # noqa: ANN401 (CuPy's)
        interface = {**array.__cuda_array_interface__, "stream": None}
        return SimpleNamespace(__cuda_array_interface__=interface)

    def with_dlpack(array: Any) -> object:  # noqa: ANN401 (CuPy's)
        names = ("__dlpack__", "__dlpack_device__")
        return SimpleNamespace(**{name: getattr(array, name) for name in names})

    def from_allocator(allocator: object) -> None:
        with cupy.cuda.using_allocator(allocator):
            array = cupy.asarray(reference.data)
        reference.check_write(lambda: array)
        reference.check_read(lambda: array, lambda it: it.get())

    def shared() -> None:
        with cupy.cuda.using_allocator(None):
            array = source.copy()
        cupy.cuda.runtime.deviceSynchronize()
        handle = cupy.cuda.runtime.ipcGetMemHandle(array.data.ptr)
        other = subprocess.run([sys.executable, __file__, handle.hex()], capture_output=True)
        require(other.returncode == 0, other.stderr.decode()[-500:])
        require(array.get().tobytes() == reference.values.tobytes(), "its values have not arrived")

    def capturing() -> None:
        with stream:
            stream.begin_capture()
            refused("capturing a graph", h5zwasm.write, create(reference.data, CHUNK), source)
            stream.end_capture()
        reference.check_write(lambda: source)

    def interrupted() -> str:
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        dset, start = create(reference.data, CHUNK), time.perf_counter()
        delay(8)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            with stream:
                on("all,require", h5zwasm.write, dset, source)
        except KeyboardInterrupt:
            seconds = time.perf_counter() - start
            require(not stream.done, "the call has outlasted the kernel")
            return f"after {seconds:.2f} s"
        raise MismatchError("the interrupt was lost")

    def freeing() -> str:
        """A launch of the program's must not stall while h5zwasm's memory is freed."""
        reference.check_write(lambda: source)
        free, slowest = cupy.cuda.runtime.memGetInfo()[0], 0.0
        delay(32)
        while not stream.done:
            start = time.perf_counter()
            kernel((1,), (1,), (np.int64(0),))
            freed = cupy.cuda.runtime.memGetInfo()[0] - free
            slowest = max(slowest, time.perf_counter() - start)
            time.sleep(0.01)
        require(freed > 0 and slowest < 0.5, f"{freed} bytes freed, with a stall of {slowest} s")
        return f"{freed >> 20} MiB, and the slowest launch took {1e3 * slowest:.0f} ms"

    yield "work pending in the array's stream", lambda: pending(lambda array: array)
    yield "work pending, through DLPack alone", lambda: pending(with_dlpack)
    yield "work pending, with no stream named", lambda: pending(with_no_stream)
    yield "a stream-ordered pool", lambda: from_allocator(cupy.cuda.malloc_async)
    yield "managed memory", lambda: from_allocator(cupy.cuda.malloc_managed)
    yield "memory of another process", shared
    yield "a stream that is capturing", capturing
    yield "an interrupt during a long kernel", interrupted
    yield "freeing during a long kernel", freeing


def torch_cases(_mib: int, _repeats: int) -> Cases:
    import torch

    reference = warm_reference()
    source = torch.as_tensor(reference.data).cuda()

    def pending(stream: object) -> None:
        array = torch.zeros_like(source)
        torch.cuda.synchronize()

        def later(values: object) -> object:
            torch.cuda._sleep(DELAY_CYCLES)
            return array.copy_(values)

        with torch.cuda.stream(stream):
            reference.check_write(lambda: later(source))
            reference.check_read(lambda: later(source), lambda it: it.cpu().numpy())

    yield "work pending in the default stream", lambda: pending(torch.cuda.default_stream())
    yield "work pending in a side stream", lambda: pending(torch.cuda.Stream())
    yield "transposed", lambda: reference.check_write(lambda: source.mT.contiguous().mT)


def jax_cases(_mib: int, _repeats: int) -> Cases:
    import jax
    import jax.numpy as jnp

    reference = warm_reference()
    source, matrix = jnp.asarray(reference.data), jnp.eye(8192)

    def slowly(values: object, product: object) -> object:
        for _ in range(16):
            product = jnp.matmul(product, product, precision="highest")
        return jnp.where(jnp.trace(product) > 0, values, 0)

    def pending() -> None:
        compute = jax.jit(slowly)
        compute(source + 1, matrix).block_until_ready()
        reference.check_write(lambda: compute(source, matrix))

    yield "work pending", pending
    yield "as `out`", lambda: refused("writable", h5zwasm.read, reference.dset, (), source)


if __name__ == "__main__":
    open_shared(bytes.fromhex(sys.argv[1]))
