"""Makes a module of the emitted code, with a long body outlined into functions that run in turn.

LLVM's instruction selection and register allocation take time that grows as the square of a function's size.
"""

import re
from collections import defaultdict
from itertools import pairwise

from mixwell.compiler.codegen.ir import Function
from mixwell.compiler.codegen.memory import Memory

# Code up to this many lines compiles quickly as one function, which runs a little faster.
MOST_UNCUT_LINES = 3000
_REGISTER = re.compile(r"%v\d+")


def module(name: str, f: Function, memory: Memory) -> str:
    cuts = f.cuts if len(f.lines) > MOST_UNCUT_LINES else [0]
    spans = list(pairwise([*cuts, len(f.lines)]))
    code = _through_memory(f, spans, memory) if len(spans) > 1 else f.lines
    signature = f"(ptr {memory.own.name}, ptr %position, ptr %gradient)"
    entry = f"{memory.shared.name} = load ptr, ptr {memory.own.name}"
    *earlier, last = (code[start:stop] for start, stop in spans)
    lines, calls = list(f.declarations), []
    for number, body in enumerate(earlier):
        lines += [f"define internal void @part{number}{signature} nounwind {{", entry, *body, "ret void", "}"]
        calls.append(f"call void @part{number}{signature}")
    return "\n".join([*lines, f"define double @{name}{signature} nounwind {{", *calls, entry, *last, "}"])


def _through_memory(f: Function, spans: list[tuple[int, int]], memory: Memory) -> list[str]:
    """The lines, with the registers that outlive a cut passed through memory. They are all scalar doubles.

    Each is stored where it is made and loaded where it is used, so that few are live at once.
    """
    made_at: dict[str, int] = {}
    used_later: dict[str, list[int]] = defaultdict(list)
    for start, stop in spans:
        for number in range(start, stop):
            for register in dict.fromkeys(_REGISTER.findall(f.lines[number])):
                if made_at.setdefault(register, number) < start:
                    used_later[register].append(number)
    lines, block = list(f.lines), memory.scratch(len(used_later))
    for slot, (register, uses) in enumerate(used_later.items(), start=block.offset):
        element = f"getelementptr double, ptr {block.arena}, i64 {slot}"
        pointer = f.fresh()
        lines[made_at[register]] += f"\n{pointer} = {element}\nstore double {register}, ptr {pointer}"
        for number in uses:
            pointer, loaded = f.fresh(), f.fresh()
            renamed = _renamed(lines[number], register, loaded)
            lines[number] = f"{pointer} = {element}\n{loaded} = load double, ptr {pointer}\n{renamed}"
    return lines


def _renamed(line: str, old: str, new: str) -> str:
    return _REGISTER.sub(lambda match: new if match[0] == old else match[0], line)
