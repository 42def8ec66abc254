"""The tape: long runs of arithmetic on single numbers, as instructions for an interpreter.

Machine code for each of 100,000 operations would take minutes to make. So a function of numbers
is traced only the first time that it is met, into an opcode. From then on, a use of it is just
that opcode and the slots of its result and its operands.
"""

from array import array
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import TooLarge
from ..llvm.elementwise import can_map
from ..passes import graph as g
from ..passes.graph import Graph, Node

_MOST_SLOTS = 5_000_000  # A million operations, with their gradients and updates.
_FLOAT, _BOOL = np.dtype(np.float64), np.dtype(bool)
# What a number on the tape has in place of a node of its own, by the type of its example.
ON_TAPE = {
    kind: Node((), np.dtype(kind), ())
    for kind in (float, np.float64, bool, np.bool_, int, np.int64)
}


class Tape:
    """Instructions in parts. A part ends where something off the tape needs one of its numbers.

    Attributes:
        opcodes: By a function and the types of its operands. None if it can have none.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.machine = graph, g.Machine()
        self.opcodes: dict[Any, int | None] = {}
        self.slots = self.machine.slots
        self.code = array("i")
        self._constants: dict[str, int] = {}
        self._of_nodes: dict[Node, int] = {}
        self._loaded: dict[int, Node] = {}
        self._part: Node | None = None

    def learn(self, key: Any, opcode: g.Opcode | None) -> int | None:
        number = None
        if opcode and _is_plain([opcode.result, *opcode.alarms]):
            self.machine.opcodes.append(opcode)
            number = len(self.machine.opcodes)
        self.opcodes[key] = number
        return number

    def new_slot(self, first: float = 0.0) -> int:
        if len(self.slots) >= _MOST_SLOTS:
            raise TooLarge("it has too many operations on single numbers. Write them on arrays")
        self.slots.append(first)
        return len(self.slots) - 1

    def slot_of_constant(self, number: Any) -> int:
        if (key := float(number).hex()) not in self._constants:
            self._constants[key] = self.new_slot(float(number))
        return self._constants[key]

    def slot_of_node(self, node: Node) -> int:
        if node not in self._of_nodes:
            self._of_nodes[node] = slot = self.new_slot()
            self._loaded[slot] = self.graph.cast(node, _FLOAT)
        return self._of_nodes[node]

    def node_of_slot(self, slot: int, dtype: np.dtype[Any], add_alarm: Callable[..., None]) -> Node:
        if self._part is None or slot >= self._part.size:
            self.end_part(add_alarm)
        assert self._part
        return self.graph.cast(self.graph.add(g.Slice, (), _FLOAT, [self._part], (slot,)), dtype)

    def end_part(self, add_alarm: Callable[..., None]) -> None:
        if self.code:
            self.code.extend([0, alarm := self.new_slot()])
            inputs = [*self._loaded.values(), *filter(None, [self._part])]
            fields = self.machine, np.array(self.code, np.int32), (*self._loaded,)
            self._part = self.graph.add(g.Tape, (len(self.slots),), _FLOAT, inputs, *fields)
            self._loaded = {}
            del self.code[:]
            if any(opcode.alarms for opcode in self.machine.opcodes):
                add_alarm(self.node_of_slot(alarm, _BOOL, add_alarm))


def _is_plain(nodes: Sequence[Node]) -> bool:
    """Whether the interpreter can compute these."""
    waiting, seen = [*nodes], set()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        waiting += node.inputs
        if node.shape or type(node) not in (g.Cell, g.Constant, g.Cast, g.Where, g.Map):
            return False
        if isinstance(node, g.Map) and not can_map(node.ufunc, [x.dtype for x in node.inputs], 1):
            return False
    return True
