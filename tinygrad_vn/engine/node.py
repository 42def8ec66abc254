"""One node of the compute graph: a result, and a record of the call that made it."""

from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from .errors import shape_error
from .mode import is_recording
from .op import Op
from .operand import Operand
from .ops import IDENTITY, Shape, shape_of
from .payload import FLOAT32, FLOAT64, constant, copy_of, dtype_of, simplest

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
        return node

    @property
    def payload(self) -> Any:
        """The current float or array, without a copy. For reading only."""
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

    def _apply(self, op: Op, inputs: tuple[Any, ...], params: dict[str, Any]) -> Any:
        """Compute `op`, and record the call if an input needs a gradient."""
        payloads, reachable, tracked = [], [], False
        for i, x in enumerate(inputs):
            if isinstance(x, Node):
                payload = x._data
                tracked = tracked or x._serial > 0
                if type(payload) is np.ndarray and x._live:
                    reachable.append(i)
            else:
                payload = constant(x)
                if type(payload) is not float:
                    reachable.append(i)
            payloads.append(payload)

        try:
            out = simplest(op(*payloads, **params))
        except ValueError as error:
            raise shape_error(op, inputs, payloads, error) from None
        if not op.differentiable:
            return out
        if type(out) is not float and getattr(out, "dtype", None) not in (FLOAT64, FLOAT32):
            out = copy_of(out, params.get("dtype"))

        tracked = tracked and is_recording()
        moves_kept = op.kind == "move" and self._call is not None and not self._serial
        keep = tracked or op.keeps_input or moves_kept
        for i in reachable:
            if _is_view(out, payloads[i]):
                out = out.copy()
            if keep and op.reads_inputs:
                payloads[i] = copy_of(payloads[i], dtype_of(out))
        call = Call(op, inputs, (out, *payloads), params) if keep else None
        return self.wrap(out, call, tracked)


def _is_view(out: Any, x: Any) -> bool:
    if type(out) is not np.ndarray or type(x) is not np.ndarray:
        return False
    return out is x or (out.base is not None and np.may_share_memory(out, x))


def ancestors(root: Node, since: int = 1) -> list[Node]:
    """`root` and the tracked nodes behind it, inputs first, not looking past serial `since`."""
    found, stack = {root._serial: root}, [root]
    while stack:
        node = stack.pop()
        if node._serial >= since and (call := node.call):
            for x in call.inputs:
                if isinstance(x, Node) and x._serial and x._serial not in found:
                    found[x._serial] = x
                    stack.append(x)
    return [found[serial] for serial in sorted(found)]
