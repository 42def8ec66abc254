"""What a traced call computes. It knows shapes and dtypes, but no processor and no layout."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ...engine.ops import Shape
from ..errors import TooLarge

_MOST_NODES = 30_000  # Tracing stops here. Most nodes are free or dead, so the plan has far fewer.
TOO_LONG = "it has too many operations to compile in a few seconds"


@dataclass(eq=False, repr=False)
class Node:
    """One array."""

    shape: Shape
    dtype: np.dtype[Any]
    inputs: tuple["Node", ...]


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


class Rows(Node):
    """`source[order]`, for row numbers that are known to be in range."""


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
        if kind in (Cell, Port) or key not in self._known:
            if len(self.nodes) >= _MOST_NODES:
                raise TooLarge(TOO_LONG)
            self._known[key] = node = kind(shape, dtype, inputs, *fields)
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
        return x if x.dtype == dtype else self.add(Cast, x.shape, dtype, [x])

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.add(Broadcast, shape, x.dtype, [x])

    def reshape(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.add(Reshape, shape, x.dtype, [x])

    def live(self) -> list[Node]:
        """The nodes that a step needs, in order, and all cells and ports."""
        needed = {*self.outputs, *self.updates.values(), *self.must_run}
        for node in reversed(self.nodes):
            if node in needed:
                needed.update(node.inputs)
        return [node for node in self.nodes if node in needed or type(node) in (Cell, Port)]


def _hashable(field: Any) -> Any:
    if isinstance(field, np.ndarray):
        return field.tobytes()
    return repr(field) if type(field) is tuple else field


def literal(x: Node) -> Any:
    """The number that fills `x`, or None if its entries differ or are not known."""
    while type(x) in (Broadcast, Reshape, Transpose, Slice):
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
