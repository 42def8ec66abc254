"""One node of the compute graph: a result, and a record of the call that made it."""

from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from .errors import shape_error
from .mode import current
from .op import Op
from .operand import Operand
from .ops import IDENTITY, Shape, shape_of
from .payload import FLOAT32, FLOAT64, constant, copy_of, dtype_of, shared, simplest

# A node is made after its inputs, so going from high serial numbers to low ones meets every
# node after all that use it. That is the order which backpropagation needs.
next_serial = count(1).__next__


class Call(NamedTuple):
    """One use of an op."""

    op: Op
    inputs: tuple[Any, ...]  # Nodes, or plain constants.
    seen: tuple[Any, ...]  # The payloads at the time: the result's, then each input's.
    params: dict[str, Any]


class Node(Operand):
    """The graph behind `Value`. Links go only from a result to its inputs, so there is no cycle.

    A recorded array is never written to, which keeps each gradient true to its own forward pass.
    The array that a user gets from `.data` is a copy, marked `_live`, and is copied back on use.
    So is a read-only array that compiled code updates in place; `.data` copies that one too.
    """

    __slots__ = ("_a", "_b", "_call", "_data", "_grad", "_label", "_live", "_serial", "_x", "_y")
    _rank = 9

    _data: Any
    _grad: Any  # None stands for zero.
    _label: str | None
    _live: bool  # Set only where `_data` is an array.
    _serial: int  # 0 for a node that needs no gradient.
    # None for a leaf. An op on floats is kept in shorthand, which halves its time: the bare `Op`
    # here, its inputs in `_a` and `_b` (None if there is only one), their payloads in `_x`, `_y`.
    _call: Call | Op | None
    _a: Any
    _b: Any
    _x: float
    _y: float

    @classmethod
    def wrap(cls, payload: Any, call: Call | None = None, tracked: bool = False) -> Self:
        """A node around a payload that nobody will write to, without a copy."""
        node = object.__new__(cls)
        node._data, node._call, node._serial = payload, call, next_serial() if tracked else 0
        node._grad = node._label = None
        node._live = False
        if watch := current().watch:
            watch.created(node)
        return node

    @property
    def payload(self) -> Any:
        """The current float or array, without a copy. For reading only."""
        if watch := current().watch:
            watch.touched(self)
        return self._data

    @property
    def call(self) -> Call | None:
        """The call that made this node, or None for a leaf or a constant."""
        op = self._call
        if not isinstance(op, Op):
            return op
        if self._b is None:
            return Call(op, (self._a,), (self._data, self._x), {})
        return Call(op, (self._a, self._b), (self._data, self._x, self._y), {})

    @property
    def shape(self) -> Shape:
        """The length of each axis; () for a scalar."""
        return shape_of(self._data)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64."""
        return dtype_of(self._data)

    def as_seen(self, payload: Any) -> Self:
        """This node with a payload that it once had. Gradients pass through to the node."""
        if payload is self._data:
            return self
        return self.wrap(payload, Call(IDENTITY, (self,), (payload, payload), {}), self._serial > 0)

    def _add_to_grad(self, g: Any) -> None:
        if watch := current().watch:
            watch.touched(self)
        old = self._grad
        if old is None:
            self._grad = shared(g)
        elif type(old) is np.ndarray and (type(g) is not np.ndarray or not old.flags.writeable):
            self._grad = old + g
        else:
            self._grad += g

    def _apply(self, op: Op, inputs: tuple[Any, ...], params: dict[str, Any]) -> Any:
        """Compute `op`, and record the call if an input needs a gradient."""
        recording, watch = current()
        payloads: list[Any] = []
        tracked = arrays = traced = False
        reachable: tuple[int, ...] = ()  # The payloads that the user could still write to.
        for x in inputs:
            if isinstance(x, Node):
                if watch:
                    watch.touched(x)
                payload = x._data
                if x._serial:
                    tracked = recording
            else:
                payload = x if type(x) is float else constant(x)
            if type(payload) is np.ndarray:
                arrays = True
                if not isinstance(x, Node) or x._live:
                    reachable += (len(payloads),)
            elif isinstance(payload, Operand):
                payload, traced = IDENTITY(payload), True
            payloads.append(payload)

        try:
            out = (op.forward if arrays and not traced else op)(*payloads, **params)
        except ValueError as error:
            raise shape_error(op, inputs, payloads, error) from None
        if not op.differentiable:
            return simplest(out)
        if type(out) is not np.ndarray or not out.ndim or out.dtype.char not in "fd":
            out = simplest(out)
            if getattr(out, "dtype", None) not in _FLOATS and type(out) is not float:
                out = copy_of(out, params.get("dtype"))

        keep = tracked or op.keeps_input or (op.kind == "move" and self._call and not self._serial)
        for i in reachable:
            if _is_view(out, payloads[i]):
                out = out.copy()
            if keep and op.reads_inputs:
                payloads[i] = payloads[i].astype(dtype_of(out))
        call = _new_tuple(Call, (op, inputs, (out, *payloads), params))
        node = self.wrap(out, call if keep else None, tracked)
        if watch:
            watch.made(node, call)
        return node


_FLOATS = (FLOAT32, FLOAT64)
_new_tuple = tuple.__new__  # Takes a third of the time of `Call(…)`.


def _is_view(out: Any, x: Any) -> bool:
    if type(out) is not np.ndarray:
        return False
    return out is x or (out.base is not None and np.may_share_memory(out, x))


def ancestors(root: Node, since: int = 1) -> list[Node]:
    """`root` and the tracked nodes behind it, inputs first, not looking past serial `since`."""
    found, stack = {root._serial: root}, [root]
    while stack:
        node = stack.pop()
        if node._serial >= since and (call := node._call):
            for x in call.inputs if type(call) is Call else (node._a, node._b):
                if isinstance(x, Node) and x._serial and x._serial not in found:
                    found[x._serial] = x
                    stack.append(x)
    return [*map(found.__getitem__, sorted(found))]
