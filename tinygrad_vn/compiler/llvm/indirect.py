"""The kernels that read from memory where to write: scatter-adds, moves, and tapes."""

import functools
import math
from contextlib import ExitStack
from typing import Any

import numpy as np

from ..passes import graph as g
from ..passes.fusion import Kernel
from ..passes.target import Target, ceil_div
from .access import Memory
from .elementwise import TABLES
from .ir import BOOL, INDEX, Function, Index, Reg, Variable, linear
from .kernels import Work

_FLOAT, _WORD = np.dtype(np.float64), np.dtype(np.int32)


class Scattering(Work):
    """A tile is a range of the result's rows, so threads add in the order that one thread would."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        super().__init__(kernel, target)
        out, part = kernel.head, kernel.head.inputs[0]
        self.width = target.width(out.shape[-1]) if out.shape[1:] else 1
        self.cycles = (out.view.size + 4 * part.size) / self.width
        # Every tile reads all the row numbers, which pays only if rows are long.
        self.tiles = min(out.shape[0], 8) if math.prod(out.shape[1:]) >= 32 else 1

    def write(self, memory: Memory, first: Index, last: Index) -> None:
        code, out, width = memory.code, self.kernel.head, self.width
        (part, rows), (length, *rest) = out.inputs, out.shape
        low, high = (code.index(tile) * length // self.tiles for tile in (first, last))
        start = memory.pointer(out.view, [low, *[0] * len(rest)])
        code.fill_with_zeros(start, out.dtype, (high - low) * out.strides[0], width)
        with ExitStack() as loops:
            at = [loops.enter_context(code.loop(0, n)) for n in rows.shape]
            row = code.load(memory.pointer(rows, at), INDEX)
            loops.enter_context(code.when((row >= low) & (row < high)))
            within = [loops.enter_context(code.loop(0, n)) for n in rest[:-1]]
            if rest:
                vector = loops.enter_context(code.loop(0, ceil_div(rest[-1], width)))
                within.append(linear(0, [vector], [width]))
            total = memory.pointer(out.view, [row, *within])
            term = memory.load(part, [*at, *within], -1, width)
            code.store(
                TABLES[out.dtype.kind]["add"](code.load(total, out.dtype, width), term), total
            )


class Moving(Work):
    """Its table has, for each number, the address to read and the address to write."""

    def write(self, memory: Memory, first: Index, last: Index) -> None:
        code, table = memory.code, self.kernel.head.inputs[0]
        with code.loop(0, table.size // 2) as i:
            source, target = (
                code.name(f"load ptr, ptr {memory.pointer(table, [linear(j, [i], [2])])}")
                for j in (0, 1)
            )
            code.store(code.load(source, _FLOAT), target)


class Interpreting(Work):
    def write(self, memory: Memory, first: Index, last: Index) -> None:
        code, head = memory.code, self.kernel.head
        if "@interpret(" not in "".join(x[:40] for x in code.declarations):
            assert head.machine
            code.declarations.add(str(_interpreter(head.machine, code.declarations)))
        slots, instructions = (memory.pointer(x, [0]) for x in head.inputs[:2])
        code.emit(f"call void @interpret(ptr {slots}, ptr {instructions})")


def _interpreter(machine: g.Machine, declarations: set[str]) -> Function:
    """A loop with a case for each opcode. An instruction names its result's slot first."""
    code = Function("internal void @interpret(ptr %slots, ptr %code) noinline", declarations)
    place, alarm = Variable(code.literal(0)), Variable(code.literal(False, BOOL, 1))
    code.label("next")
    words = code.offset("%code", _WORD, now := place.get())

    def slot(i: int) -> str:
        return code.offset("%slots", _FLOAT, code.load(code.offset(words, _WORD, i), _WORD))

    cases = " ".join(f"i32 {n}, label %case{n}" for n in range(1, len(machine.opcodes) + 1))
    code.emit(f"switch {code.load(words, _WORD)}, label %end [{cases}]")
    for number, opcode in enumerate(machine.opcodes, 1):
        code.emit(f"case{number}:")
        given = {
            x: code.load(slot(i), _FLOAT, 1).cast(x.dtype) for i, x in enumerate(opcode.operands, 2)
        }
        result, *alarms = _evaluate(code, given, [opcode.result, *opcode.alarms])
        code.store(result.cast(_FLOAT), slot(1))
        for flag in alarms:
            alarm.set(alarm.get() | flag)
        place.set(now + (2 + len(given)))
        code.emit("br label %next")
    code.emit("end:")
    code.store(alarm.get().cast(_FLOAT), slot(1))
    return code


def _evaluate(code: Function, given: dict[g.Node, Reg], wanted: list[g.Node]) -> list[Reg]:
    @functools.cache
    def value(node: g.Node) -> Any:
        if node in given:
            return given[node]
        if isinstance(node, g.Constant):
            return code.literal(node.data, node.dtype, 1)
        inputs = [*map(value, node.inputs)]
        if type(node) is g.Cast:
            return inputs[0].cast(node.dtype)
        name = node.ufunc.__name__ if isinstance(node, g.Map) else "where"
        return TABLES[inputs[-1].dtype.kind][name](*inputs)

    return [*map(value, wanted)]
