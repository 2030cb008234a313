"""From the text of a module to its kernels' basic blocks."""

import re
from dataclasses import dataclass, field

VARIABLE = r"\.(shared|const) \.align \d+ \.[a-z](\d+) ([\w$]+)(?:\[(\d+)\])?(?: = \{(.*?)\})?;"
# At these, threads wait for each other. So each starts a basic block.
MEETINGS = ("bar", "shfl", "vote")


@dataclass
class Instruction:
    text: str
    # The predicate register, and the value that it must have.
    guard: tuple[str, bool] | None
    name: str
    suffixes: list[str]
    operands: list[str]


@dataclass
class BasicBlock:
    instructions: list[Instruction] = field(default_factory=list)
    # Where a branch at its end leads, and the block that follows otherwise.
    target: "BasicBlock | None" = None
    following: "BasicBlock | None" = None
    line: int = 0
    rank: int = 0


@dataclass
class Kernel:
    # The size of each parameter, by name.
    parameters: dict[str, int]
    # In the order in which they should run, so that threads which have parted meet again early.
    blocks: list[BasicBlock]


@dataclass
class Module:
    kernels: dict[str, Kernel]
    # The length of each variable in shared memory, and the bytes of each constant one.
    shared: dict[str, int]
    constants: dict[str, bytes]


def parse(text):
    text = re.sub(r"//.*", "", text)
    module = Module({}, {}, {})
    for space, bits, name, count, values in re.findall(VARIABLE, text):
        size = int(bits) // 8 * int(count or 1)
        if space == "shared":
            module.shared[name] = size
        else:
            module.constants[name] = bytes(map(int, values.split(","))).ljust(size, b"\0")
    for entry in text.split(".entry ")[1:]:
        head, body = entry.split("{", 1)
        declared = re.findall(r"\.param (?:\.align \d+ )?\.[a-z](\d+) (\w+)(?:\[(\d+)\])?", head)
        sizes = {name: int(bits) // 8 * int(count or 1) for bits, name, count in declared}
        module.kernels[head.split("(")[0]] = Kernel(sizes, in_order(basic_blocks(body)))
    return module


def instruction(text):
    negated, guard, opcode, rest = re.fullmatch(r"(?:@(!?)(%\w+) )?(\S+)\s*(.*);", text).groups()
    name, *suffixes = opcode.split(".")
    operands = re.findall(r"\{.*?\}|\[.*?\]|[^,\s]+", rest)
    return Instruction(text, guard and (guard, not negated), name, suffixes, operands)


def basic_blocks(body):
    """Returns the first, from which all others can be reached."""
    labelled, first = {}, BasicBlock()
    block = first

    def go_on(following, line):
        block.following, following.line = following, line
        return following

    for number, line in enumerate(map(str.strip, body.splitlines())):
        if line.endswith(":"):
            block = go_on(labelled.setdefault(line[:-1], BasicBlock()), number)
        elif line.endswith(";") and not line.startswith("."):
            parsed = instruction(line)
            if parsed.name in MEETINGS:
                block = go_on(BasicBlock(), number)
            block.instructions.append(parsed)
            if parsed.name == "bra":
                block.target = labelled.setdefault(parsed.operands[0], BasicBlock())
            if parsed.name in ("bra", "ret"):
                block = go_on(BasicBlock(), number) if parsed.guard else BasicBlock()
    return first


def in_order(first):
    """Reverse postorder. Later code is visited first, so that a loop precedes what follows it."""
    finished, seen, path = [], {id(first)}, [first]
    while path:
        successors = (path[-1].target, path[-1].following)
        fresh = [it for it in successors if it is not None and id(it) not in seen]
        if fresh:
            path.append(max(fresh, key=lambda it: it.line))
            seen.add(id(path[-1]))
        else:
            finished.append(path.pop())
    for rank, block in enumerate(reversed(finished)):
        block.rank = rank
    return finished[::-1]
