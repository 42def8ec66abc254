"""Building the nodes of a program. Asking twice for the same node gives the same one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine.ops import Shape
from .target import Target, ceil_div, dense_strides
from .view import Kind, Node, View

_MOST_NODES = 6000  # About two seconds of compiling.
_LARGEST_COPY = 2**23  # Bytes of the caller's data that a product may lay out anew.
_LONG_SUM = 2**12
_CHEAP = {"add", "subtract", "multiply", "negative", "where", "cast"}


class TooLarge(Exception):
    """The program would take longer to compile than it is likely to save."""


class Graph:
    """Nodes in an order where each comes after its inputs."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.nodes: list[Node] = []
        self.expanding: set[Any] = set()  # The ops whose `forward` is being traced.
        self.alarms: list[View] = []  # Scalars that are true when the input is bad.
        # Nodes of data whose zeros a product may skip, with the share of their entries that are
        # not zero. Skipping takes 0 · inf as 0, so only a loop that checks its weights asks for it.
        self.filled: dict[Node, float] = {}
        self.settings: list[Any] = []  # The plain arguments of its NumPy calls.
        self._known: dict[Any, Node] = {}

    def add(
        self,
        kind: Kind,
        shape: Shape,
        dtype: Any,
        inputs: Sequence[View] = (),
        detail: Any = None,
        *,
        axis: int | None = None,
        dense: bool = False,
        key: Any = None,
    ) -> View:
        """A node in the target's layout, or with `dense` in NumPy's. `key` stands for `detail`."""
        if axis is None:
            axis = len(shape) - 1 if dense else self.target.vector_axis(shape)
        dtype = np.dtype(dtype)
        key = kind, shape, dtype, tuple(inputs), detail if key is None else key, axis, dense
        if key not in self._known:
            if len(self.nodes) >= _MOST_NODES:
                raise TooLarge
            strides = dense_strides(shape) if dense else self.target.strides(shape, axis)
            node = Node(kind, shape, dtype, strides, axis, tuple(inputs), detail, padded=not dense)
            self._known[key] = node
            self.nodes.append(node)
        return self._known[key].view

    def constant(self, data: Any, dtype: Any = None) -> View:
        """A copy of `data`, which stores only one entry along any axis where all are the same."""
        array = np.asarray(data, dtype)
        core = array
        for axis in range(array.ndim):
            first = core.take([0], axis)
            same = first.tobytes() == core.take([-1], axis).tobytes()
            if same and np.broadcast_to(first, core.shape).tobytes() == core.tobytes():
                core = first
        stored = np.array(core.squeeze())
        view = self.add("constant", stored.shape, array.dtype, (), stored, key=stored.tobytes())
        return self.reshape(view, core.shape).broadcast(array.shape)

    def map(self, name: Any, inputs: Sequence[View], dtype: Any) -> View:
        """An elementwise function of inputs that broadcast together."""
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        inputs = [x.broadcast(shape) for x in inputs]
        # Along an axis where no input changes, the result is computed once.
        axes = [i for i in range(len(shape)) if any(x.strides[i] for x in inputs)]
        core = tuple(shape[i] for i in axes)
        axis = self.target.vector_axis(core)
        out = self.add("map", core, dtype, [self.along(x.pick(axes), axis) for x in inputs], name)
        kept = tuple(n if i in axes else 1 for i, n in enumerate(shape))
        return self.reshape(out, kept).broadcast(shape)

    def cast(self, x: View, dtype: Any) -> View:
        return x if x.dtype == dtype else self.map("cast", [x], dtype)

    def copy(self, x: View, *, dense: bool = False, key: Any = None) -> View:
        """The entries of `x` in a node of their own, without axes of length 1."""
        x = x.squeezed()
        axis = len(x.shape) - 1 if dense else self.target.vector_axis(x.shape)
        return self.add(
            "map", x.shape, x.dtype, [self.along(x, axis)], "cast", dense=dense, key=key
        )

    def reshape(self, x: View, shape: Shape) -> View:
        return x.reshaped(shape) or self.reshape(self.copy(x, dense=True), shape)

    def along(self, x: View, axis: int) -> View:
        """`x`, transposed in memory if that makes vectors along `axis` quick to load."""
        if len(x.shape) != 2 or x.strides[axis] in (0, 1) or x.strides[1 - axis] != 1:
            return x
        if min(x.shape) < 4:
            return x
        return self.add("transpose", x.shape, x.dtype, [x], axis=axis)

    def window(self, x: View, shape: Shape, corner: Shape) -> View:
        """Zeros of `shape`, with `x` placed so that its first entry is at `corner`."""
        x, node = x.broadcast(x.shape), x.node
        if x == node.view and x.size >= _LONG_SUM and self._is_cheap(node):
            # Computing it again in its new place beats a trip to memory and back.
            moved = [
                self.window(y, shape, corner) if any(y.strides) else y.pick([]) for y in node.inputs
            ]
            inside = self.window(self.constant(True).broadcast(x.shape), shape, corner)
            return self.map(
                "where",
                [inside, self.map(node.detail, moved, x.dtype), self.constant(0, x.dtype)],
                x.dtype,
            )
        start = x.start - sum(at * step for at, step in zip(corner, x.strides, strict=True))
        axes = [i for i, n in enumerate(shape) if n != 1]
        shifted = View(x.node, shape, x.strides, start).pick(axes)
        bounds = tuple((corner[i], corner[i] + x.shape[i]) for i in axes)
        return self.reshape(self.add("map", shifted.shape, x.dtype, [shifted], bounds), shape)

    def _is_cheap(self, node: Node) -> bool:
        """Whether a few simple instructions make `node` from arrays that are in memory anyway."""
        if node.kind != "map" or not isinstance(node.detail, str):
            return False
        work, pending = 0, [node]
        while pending and work < 40:
            node = pending.pop()
            if node.kind == "map":
                whole = all(all(x.strides) or not any(x.strides) for x in node.inputs)
                work += 1 if whole and node.detail in _CHEAP else 40
                pending += [x.node for x in node.inputs if x == x.node.view]
        return work < 40

    def reduce(self, name: str, factors: Sequence[View], axes: Shape) -> View:
        """Combine along `axes`, which disappear, the entries of one view or a product of two."""
        shape = factors[0].shape
        kept = [i for i in range(len(shape)) if i not in axes]
        outer, inner = ([i for i in group if shape[i] != 1] for group in (kept, axes))
        inner.sort(key=lambda i: -abs(factors[0].strides[i]))  # The nearest entries innermost.
        factors = [x.pick(outer + inner) for x in factors]
        if not inner:
            out = (
                factors[0] if len(factors) == 1 else self.map("multiply", factors, factors[0].dtype)
            )
        elif shape[inner[-1]] > 4 * _LONG_SUM:
            out = self._reduce_in_parts(name, factors, len(outer))
        else:
            core = tuple(shape[i] for i in outer)
            out = self.add("reduce", core, factors[0].dtype, factors, name)
        return self.reshape(out, tuple(shape[i] for i in kept))

    def _reduce_in_parts(self, name: str, factors: Sequence[View], kept: int) -> View:
        """Parts keep the rounding error of a long sum small, and give threads rows to share."""
        *front, length = factors[0].shape
        parts, rest = divmod(length, _LONG_SUM)
        split = [
            x._replace(
                shape=(*front, parts, _LONG_SUM), strides=(*s[:-1], s[-1] * _LONG_SUM, s[-1])
            )
            for x in factors
            for s in [x.strides]
        ]
        axes = tuple(range(kept, len(front) + 1))
        out = self.reduce(name, [self.reduce(name, split, (len(front) + 1,))], axes)
        if not rest:
            return out
        tail = self.reduce(name, [x.sliced((..., slice(-rest, None))) for x in factors], axes)
        return self.map(name, [out, tail], out.dtype)

    def matmul(self, a: View, b: View) -> View | None:
        """The product of (m, k) and (k, n), or None where NumPy should compute it."""
        (m, k), n = a.shape, b.shape[1]
        if k == 1:
            return self.map("multiply", [a, b], a.dtype)
        shape = tuple(length for length in (m, n) if length != 1)
        axis = self.target.vector_axis(shape)
        # Vectors run along the result's layout; the other operand is read one number at a time.
        by_columns = n == 1 or (m != 1 and axis == 0)
        numbers, vectors = (b.pick((1, 0)), a.pick((1, 0))) if by_columns else (a, b)
        rows, length = numbers.shape[0], vectors.shape[1]
        width = self.target.width(length)
        ready = vectors.strides[1] == 1 and not (vectors.node.foreign and length % width)

        # Rough counts of vector instructions: by tiles, and by one dot product for each entry.
        steps = k * ceil_div(length, width)
        tiled = max(rows * steps, 8 * k) + (0 if ready else 6 * steps)
        dotted = m * n * (2 * ceil_div(k, self.target.lanes) + 12)
        if not shape or (a.strides[1] == b.strides[0] == 1 and dotted < tiled):
            pair = a.sliced((slice(None), None)), b.pick((1, 0))
            return self.reduce("add", [x.broadcast((m, n, k)) for x in pair], (2,))
        if not ready:
            if vectors.node.foreign and vectors.size * a.dtype.itemsize > _LARGEST_COPY:
                return None
            turned = self.along(vectors, 1)
            if turned is vectors:
                turned = self.add("map", vectors.shape, a.dtype, [vectors], "cast", axis=1)
            vectors = turned
        inputs, sparse, filled = [numbers, vectors], None, self._filled(a)
        if filled < 1 and not by_columns and min(m, k) >= 16 and n >= 3 * width and 1 in a.strides:
            inputs.append(self.add("nonzeros", (m, ceil_div(k, 64)), np.uint64, [a], axis=0))
            sparse = filled
        return self.reshape(self.add("matmul", shape, a.dtype, inputs, sparse), (m, n))

    def _filled(self, x: View) -> float:
        node = x.node
        while node.kind == "map" and node.detail in ("cast", "multiply"):  # Zeros stay zeros.
            node = node.inputs[0].node
        return self.filled.get(node, 1)

    def rows(self, source: View, order: View) -> View:
        """`source[order]`, for row numbers that are known to be in range."""
        shape = (*order.shape, *source.shape[1:])
        axes = [i for i, n in enumerate(shape) if n != 1 or i == 0]
        picked = source._replace(shape=shape).pick(axes)
        out = self.add("rows", picked.shape, source.dtype, [picked, order])
        return self.reshape(out, shape)

    def call(self, function: Callable[..., Any], inputs: Sequence[View], like: Any) -> View:
        """A NumPy function, run by the plan between native kernels, whose result is like `like`."""
        shape = np.shape(like)
        core = tuple(n for n in shape if n != 1)
        return self.reshape(self.add("call", core, np.result_type(like), inputs, function), shape)

    def fingerprint(self) -> list[Any]:
        """Equal for two graphs that compute the same thing in the same way."""
        numbers = {node: i for i, node in enumerate(self.nodes)}
        return self.settings + [
            (
                node.kind,
                node.shape,
                [(numbers[x.node], *x[1:]) for x in node.inputs],
                node.detail.tobytes()
                if node.kind == "constant"
                else callable(node.detail) or node.detail,
            )
            for node in self.nodes
        ]


def live_nodes(nodes: Sequence[Node], results: Sequence[Node]) -> list[Node]:
    """Those of `nodes` that `results` need."""
    live = set(results)
    for node in reversed(nodes):
        if node in live:
            live.update(x.node for x in node.inputs)
    return [node for node in nodes if node in live]
