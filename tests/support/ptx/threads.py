"""Running the threads of one CUDA block. Those that are at the same place go in step."""

from collections import defaultdict

import numpy as np

from .memory import Fault, Space
from .operations import bits_of, compute, dtype_of, typed
from .parse import MEETINGS

WARP = 32
UNSET = 0xBAD0BAD1BAD2BAD3


class Threads:
    def __init__(self, module, parameters, geometry, clock, device_memory):
        """`geometry` has the special registers that all threads share, such as `%ctaid.x`."""
        self.parameters, self.clock, self.count = parameters, clock, geometry["%ntid.x"]
        self.spaces = {"global": device_memory, "shared": Space(), "const": Space()}
        self.numbers = dict(geometry)
        for name, size in module.shared.items():
            self.numbers[name] = self.spaces["shared"].append(size).start
        for name, data in module.constants.items():
            region = self.spaces["const"].append(len(data))
            region.data[:], region.is_defined[:] = list(data), True
            self.numbers[name] = region.start
        self.registers = defaultdict(lambda: np.full(self.count, UNSET, "u8"))
        self.registers["%tid.x"] = np.arange(self.count, dtype="u8")
        self.active = np.arange(self.count)

    def run(self, kernel):
        """Returns how many instructions the warps have issued."""
        issued, waiting = 0, {0: np.ones(self.count, bool)}
        while waiting:
            block, mask = self.choose(kernel, waiting)
            self.active = np.flatnonzero(mask)
            issued += len(block.instructions) * int(mask.reshape(-1, WARP).any(1).sum())
            taken = np.zeros_like(mask)
            for instruction in block.instructions:
                try:
                    self.execute(instruction, taken)
                except Fault as fault:
                    raise Fault(f"{fault}, at `{instruction.text}`") from None
            for successor, going in [(block.target, taken), (block.following, mask & ~taken)]:
                if successor is not None and going.any():
                    waiting[successor.rank] = waiting.get(successor.rank, False) | going
        return issued

    def choose(self, kernel, waiting):
        """Takes the earliest threads that can go on out of `waiting`."""
        for rank in sorted(waiting):
            block, here = kernel.blocks[rank], waiting[rank]
            first = block.instructions[0].name if block.instructions else None
            team = 1 if first not in MEETINGS else self.count if first == "bar" else WARP
            ready = here.reshape(-1, team).all(1).repeat(team)
            if ready.any():
                waiting[rank] = here & ~ready
                if not waiting[rank].any():
                    del waiting[rank]
                return block, ready
        places = [kernel.blocks[rank].instructions[0].text for rank in waiting]
        raise Fault(f"threads wait for others that never come, at {places}")

    def get(self, operand):
        if operand in self.numbers:
            number = self.numbers[operand]
        elif operand.startswith("%"):
            return self.registers[operand][self.active]
        else:
            is_float = operand[:2] in ("0f", "0d")
            number = int(operand[2:], 16) if is_float else int(operand.rstrip("U"), 0)
        return np.full(len(self.active), number % 2**64, "u8")

    def set(self, register, bits):
        self.registers[register][self.active] = bits

    def execute(self, instruction, taken):
        """Marks in `taken` the threads that branch or return."""
        name, suffixes, operands = instruction.name, instruction.suffixes, instruction.operands
        everyone = self.active
        if instruction.guard:
            register, wanted = instruction.guard
            self.active = everyone[(self.get(register) != 0) == wanted]
        if name in ("bra", "ret"):
            taken[self.active] = True
        elif name in MEETINGS:
            getattr(self, name)(suffixes, *operands)
        elif name in ("ld", "st", "atom"):
            self.transfer(name, suffixes, operands)
        elif name == "mov" and "{" in instruction.text:
            self.move_parts(dtype_of(suffixes[-1]).itemsize, *map(parts, operands))
        else:
            self.set(operands[0], compute(name, suffixes, list(map(self.get, operands[1:]))))
        self.active = everyone

    def move_parts(self, size, targets, sources):
        whole = np.stack([self.get(it) for it in sources], 1).astype(f"u{size // len(sources)}")
        for target, bits in zip(targets, whole.view(f"u{size // len(targets)}").T):
            self.set(target, bits)

    def transfer(self, kind, suffixes, operands):
        dtype = dtype_of(suffixes[-1].replace("f", "b"))
        registers, place = (operands[1], operands[0]) if kind == "st" else operands[:2]
        base, _, offset = place.strip("[]").partition("+")
        registers, offset = parts(registers), int(offset or 0)
        if "param" in suffixes:
            values = np.frombuffer(self.parameters[base], dtype, len(registers), offset)[None]
        else:
            space = next((it for it in suffixes if it in self.spaces), "global")
            addresses = self.get(base).astype("i8") + offset
            addresses %= 2**63 - 1 if space == "global" else 2**32
            size = dtype.itemsize * len(registers)
            data, places = self.spaces[space].access(self.clock, self.active, addresses, size, kind)
            if kind == "st":
                values = np.stack([typed(self.get(it), dtype) for it in registers], 1)
                data[places] = values.view("u1")
                return
            values = data[places].view(dtype)
            if kind == "atom":
                for thread, (place, operand) in enumerate(zip(places, self.get(operands[2]))):
                    values[thread] = data[place].view(dtype)
                    sources = [values[thread].astype("u8"), operand[None]]
                    data[place] = typed(compute(suffixes[1], suffixes, sources), dtype).view("u1")
        for register, column in zip(registers, values.T):
            self.set(register, bits_of(column))

    def bar(self, suffixes, *operands):
        self.clock.epoch += 1
        if suffixes[0] == "red":
            assert suffixes[1] == "or"
            self.set(operands[0], self.get(operands[2]).any())

    def check_whole_warps(self, members):
        assert (typed(self.get(members), np.dtype("i4")) == -1).all()

    def vote(self, suffixes, target, predicate, members):
        assert suffixes[1] == "ballot"
        self.check_whole_warps(members)
        votes = np.packbits(self.get(predicate) != 0, bitorder="little").view("u4")
        self.set(target, votes.repeat(WARP))

    def shfl(self, suffixes, targets, source, operand, limits, members):
        self.check_whole_warps(members)
        assert (self.get(limits) == (0 if suffixes[1] == "up" else WARP - 1)).all()
        lanes, operand = self.active % WARP, self.get(operand).astype("i8") % WARP
        partners = {"up": lanes - operand, "bfly": lanes ^ operand, "idx": operand}[suffixes[1]]
        found = self.registers[source][self.active + np.where(partners < 0, 0, partners - lanes)]
        for target, bits in zip(targets.split("|"), [found, partners >= 0]):
            self.set(target, bits)


def parts(operand):
    return [it.strip() for it in operand.strip("{}").split(",")]
