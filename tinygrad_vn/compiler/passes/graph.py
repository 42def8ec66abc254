"""What a traced call computes. It knows shapes and dtypes, but no processor and no layout."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...engine.ops import Shape
from ...engine.windows import Slide
from ..errors import TooLarge

_MOST_NODES = 30_000  # Tracing stops here. Most nodes are free or dead, so the plan has far fewer.
TOO_LONG = "it has too many operations to compile in a few seconds. Write a long loop with tg.scan"


@dataclass(eq=False)
class Steps:
    """The steps of a scan, which lies inside that of `outer`, if any."""

    length: int
    outer: "Steps | None"
    # Set by `loops.py`, after which each object is one loop that runs in one direction.
    stage: int = 0

    def __post_init__(self) -> None:
        self.depth: int = depth_of(self.outer) + 1

    @property
    def backwards(self) -> bool:
        return self.stage % 2 == 1


def depth_of(steps: Steps | None) -> int:
    return steps.depth if steps else 0


@dataclass(eq=False, repr=False)
class Node:
    """One array, or with `steps` one for each of them."""

    shape: Shape
    dtype: np.dtype[Any]
    inputs: tuple["Node", ...]
    steps: Steps | None = field(default=None, init=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


_node = dataclass(eq=False, repr=False)


@_node
class Cell(Node):
    """Memory of the program's own, which lasts from one step to the next."""


@_node
class Port(Node):
    """An array of the caller's, which is read in place."""

    strides: Shape  # In entries.
    each_step: bool = False  # Whether each step of a loop gets the next array of this shape.
    filled: float = 1  # If below 1, the share of entries that are not 0. Products may skip zeros.


@_node
class Constant(Node):
    data: np.ndarray[Any, Any]


@_node
class Map(Node):
    """A ufunc, on inputs that broadcast together and have the dtypes that it computes in."""

    ufunc: np.ufunc


class Cast(Node):
    pass


class Where(Node):
    pass


class Broadcast(Node):
    pass


class Reshape(Node):
    pass


@_node
class Transpose(Node):
    axes: Shape


@_node
class Slice(Node):
    index: tuple[Any, ...]  # Integers, slices, None and `...`.


@_node
class Padded(Node):
    """Zeros, with the input placed so that its first entry is at `corner`."""

    corner: Shape


class Merge(Node):
    """Two placed arrays that do not overlap, as one."""


@_node
class Reduce(Node):
    ufunc: np.ufunc
    axes: Shape  # They disappear.


class Product(Node):
    """(m, k) @ (k, n)."""


class Contraction(Node):
    """The sum of the product of two arrays of one shape, along the last axes, which it lacks."""


@_node
class Windows(Node):
    """Sliding windows of an array that has its padding already."""

    axis: int
    slides: tuple[Slide, ...]


@_node
class Gather(Node):
    """`source[i, j, …]`, for arrays of positions that broadcast together and are in range."""

    ahead: bool = False  # Whether there is one array, with spare entries to fetch rows early by.


class Scatter(Node):
    """Zeros, to which `part[i]` is added at row `rows[i]`, for each i."""


@_node
class Enters(Node):
    """A node that belongs to the steps of `scan`, whatever its input belongs to."""

    scan: Steps


class Each(Enters):
    """The same array at every step."""


class Row(Enters):
    """Row t of the input, at step t."""


@_node
class Carry(Enters):
    """The input at the first step, and from then on what `next` was at the step before."""

    backwards: bool
    next: Node = field(init=False)


class Leaves(Node):
    """One array for all the steps of its input."""


class Stacked(Leaves):
    """Row t is the input at step t."""


class Total(Leaves):
    """The sum over the steps. Of flags, whether any is true."""


class Last(Leaves):
    """What the input, a carry, would be after the last step."""


class Opcode(NamedTuple):
    """What an instruction does to its operands, as nodes of single numbers."""

    operands: Sequence[Node]
    result: Node
    alarms: Sequence[Node]


@dataclass(eq=False)
class Machine:
    """What the parts of a tape share. Opcode number 0 ends a part, and the others follow."""

    opcodes: list[Opcode] = field(default_factory=list)
    slots: list[float] = field(default_factory=list)  # What each holds before the first part.


@_node
class Tape(Node):
    """The slots after a part of a tape has run.

    The first inputs are the numbers for the slots `loaded`. The part before, if any, comes last.
    """

    machine: Machine
    code: np.ndarray[Any, Any]  # For each instruction: its opcode, then the slots that it uses.
    loaded: Shape


@_node
class NumpyCall(Node):
    """A Python function of arrays, which runs between native parts."""

    function: Callable[..., Any]


N = TypeVar("N", bound=Node)


class Graph:
    """Nodes, each after its inputs, and what a step does with them.

    Attributes:
        ports: The caller's input arrays, in order.
        outputs: What is written to the caller's output arrays, in order.
        updates: What is written over cells at the end of a step.
        must_run: Calls that must run even if nothing uses them, since they may raise.
        alarm: The cell whose update, if it is true, stops the step before any other update.
        loops: Whether the program takes many steps at a time.
    """

    def __init__(self, loops: bool) -> None:
        self.nodes: list[Node] = []
        self.ports: list[Port] = []
        self.outputs: list[Node] = []
        self.updates: dict[Node, Node] = {}
        self.must_run: list[Node] = []
        self.alarm: Cell | None = None
        self.loops = loops
        self._known: dict[Any, Any] = {}

    def add(
        self, kind: type[N], shape: Shape, dtype: Any, inputs: Sequence[Node], *fields: Any
    ) -> N:
        """A node. Asking twice for the same computation gives the same one."""
        dtype, inputs = np.dtype(dtype), tuple(inputs)
        key = kind, shape, dtype, inputs, *map(_hashable, fields)
        if kind in (Cell, Port, Carry, Tape) or key not in self._known:
            if len(self.nodes) >= _MOST_NODES:
                raise TooLarge(TOO_LONG)
            self._known[key] = node = kind(shape, dtype, inputs, *fields)
            node.steps = _steps_of(node)
            self.nodes.append(node)
        return self._known[key]  # type: ignore[no-any-return]

    def cell(self, shape: Shape, dtype: Any) -> Cell:
        return self.add(Cell, shape, dtype, ())

    def port(self, like: np.ndarray[Any, Any], each_step: bool = False, filled: float = 1) -> Port:
        strides = tuple(step // like.itemsize for step in like.strides)
        self.ports.append(self.add(Port, like.shape, like.dtype, (), strides, each_step, filled))
        return self.ports[-1]

    def constant(self, data: Any, dtype: Any = None) -> Node:
        """A copy of `data`, which stores only one entry along any axis where all are the same."""
        core = array = np.asarray(data, dtype)
        for axis in range(array.ndim):
            first = core.take([0], axis)
            same = first.tobytes() == core.take([-1], axis).tobytes()
            if same and np.broadcast_to(first, core.shape).tobytes() == core.tobytes():
                core = first
        stored = self.add(Constant, core.shape, core.dtype, (), np.array(core))
        return self.broadcast(stored, array.shape)

    def map(self, ufunc: np.ufunc, inputs: Sequence[Node], dtype: Any) -> Node:
        return self.add(Map, np.broadcast_shapes(*(x.shape for x in inputs)), dtype, inputs, ufunc)

    def cast(self, x: Node, dtype: Any) -> Node:
        if type(x) is Constant and x.dtype.kind == "f" == np.dtype(dtype).kind and x.dtype != dtype:
            return self.constant(x.data, dtype)
        return x if x.dtype == dtype else self.add(Cast, x.shape, dtype, [x])

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.add(Broadcast, shape, x.dtype, [x])

    def reshape(self, x: Node, shape: Shape) -> Node:
        x = x.inputs[0] if type(x) is Reshape else x
        return x if x.shape == shape else self.add(Reshape, shape, x.dtype, [x])

    def transpose(self, x: Node, axes: Shape) -> Node:
        if isinstance(x, Transpose):
            return self.transpose(x.inputs[0], tuple(x.axes[i] for i in axes))
        shape = tuple(x.shape[i] for i in axes)
        return x if axes == tuple(sorted(axes)) else self.add(Transpose, shape, x.dtype, [x], axes)

    def slice(self, x: Node, *index: Any) -> Node:
        return self.add(Slice, np.broadcast_to(0, x.shape)[index].shape, x.dtype, [x], index)

    def join(self, parts: Sequence[Node], axis: int) -> Node:
        """Concatenate. Each part costs a pass over the whole result."""
        *starts, length = accumulate((x.shape[axis] for x in parts), initial=0)
        shape = (*parts[0].shape[:axis], length, *parts[0].shape[axis + 1 :])
        corners = (tuple(start * (i == axis) for i in range(len(shape))) for start in starts)
        placed: list[Node] = [
            self.add(Padded, shape, x.dtype, [x], at) for x, at in zip(parts, corners, strict=True)
        ]
        return reduce(lambda a, b: self.add(Merge, shape, a.dtype, [a, b]), placed)

    def stack(self, parts: Sequence[Node], axis: int) -> Node:
        shape = (*parts[0].shape[:axis], 1, *parts[0].shape[axis:])
        return self.join([self.reshape(x, shape) for x in parts], axis)

    def each(self, x: Node, steps: Steps) -> Node:
        return x if x.steps is steps else self.add(Each, x.shape, x.dtype, [x], steps)

    def row(self, x: Node, steps: Steps) -> Node:
        if (number := literal(x)) is not None:
            return self.each(self.broadcast(self.constant(number, x.dtype), x.shape[1:]), steps)
        return self.add(Row, x.shape[1:], x.dtype, [x], steps)

    def carry(self, first: Node, steps: Steps, backwards: bool) -> Carry:
        """A carry that is zero from the second step on, until its `next` is set."""
        zeros = self.each(self.broadcast(self.constant(0, first.dtype), first.shape), steps)
        carry = self.add(Carry, first.shape, first.dtype, [first], steps, backwards)
        carry.next = zeros
        return carry

    def stacked(self, x: Node, steps: Steps) -> Node:
        return self.add(Stacked, (steps.length, *x.shape), x.dtype, [self.each(x, steps)])

    def total(self, x: Node, steps: Steps) -> Node:
        if type(x) is Scatter:  # A few rows at each step must not cost the whole array each time.
            return self.add(Scatter, x.shape, x.dtype, [self.stacked(y, steps) for y in x.inputs])
        return self.add(Total, x.shape, x.dtype, [self.each(x, steps)])

    def again(self, node: Node, inputs: Sequence[Node], **changed: Any) -> Node:
        """A node like `node`, on other inputs."""
        names = [x.name for x in fields(node)[3:] if x.init]
        settings = [changed.get(name, getattr(node, name)) for name in names]
        return self.add(type(node), node.shape, node.dtype, inputs, *settings)

    def replace(self, new: Callable[[Node], Node]) -> None:
        """Have a step give `new(x)` in place of each result `x`."""
        self.outputs, self.must_run = [*map(new, self.outputs)], [*map(new, self.must_run)]
        self.updates = {cell: new(x) for cell, x in self.updates.items()}

    def live(self) -> list[Node]:
        """The nodes that a step needs, in order, and all cells and ports."""
        needed, waiting = set(), [*self.outputs, *self.updates.values(), *self.must_run]
        while waiting:
            if (node := waiting.pop()) not in needed:
                needed.add(node)
                waiting += sources_of(node)
        return [node for node in self.nodes if node in needed or type(node) in (Cell, Port)]


def sources_of(node: Node) -> tuple[Node, ...]:
    return (*node.inputs, node.next) if type(node) is Carry else node.inputs


def _steps_of(node: Node) -> Steps | None:
    if isinstance(node, Enters):
        return node.scan
    inner = max((x.steps for x in node.inputs), key=depth_of, default=None)
    return inner and inner.outer if isinstance(node, Leaves) else inner


def _hashable(x: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.tobytes()
    return repr(x) if type(x) is tuple else x


def literal(x: Node) -> Any:
    """The number that fills `x`, or None if its entries differ or are not known."""
    while type(x) in (Broadcast, Reshape, Transpose, Slice, Each):
        x = x.inputs[0]
    return x.data.item() if type(x) is Constant and x.data.size == 1 else None


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether generated code can hold this dtype."""
    return dtype.isnative and (dtype.kind in "biu" or dtype.char in "fd")


def is_basic(index: tuple[Any, ...]) -> bool:
    """Whether a `Slice` can have this index."""
    parts = [x for p in index for x in ((p.start, p.stop, p.step) if type(p) is slice else (p,))]
    return all(p is None or p is ... or type(p) is int or isinstance(p, np.integer) for p in parts)


def spelt_out(index: tuple[Any, ...], ndim: int) -> tuple[Any, ...]:
    """A basic index with one part for each axis, and no `...`."""
    at = index.index(...) if ... in index else len(index)
    missing = ndim - sum(part is not None and part is not ... for part in index)
    return (*index[:at], *[slice(None)] * missing, *index[at + 1 :])
