"""`Value`: a number or a tensor that remembers how it was computed.

Array methods such as `sum` and `reshape` come from `Operand`, and each ends in `apply_op`.

A `watch` is a tool that looks on at each op, and may give a stand-in for a value.
Usually there is none, and then `self._own()` is `self`. On a first reading, skip all of that.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, Self

import numpy as np

from . import activations, copying, ops, tree
from .backward import Pairs, gradients
from .errors import DROPS_GRAPH, NO_GRAPH, NO_SEED, TRAINS_NOTHING, shape_error
from .mode import current, is_recording
from .op import Call, Op
from .operand import Operand
from .payload import (
    apart_from,
    as_result,
    constant,
    copy_of,
    dtype_of,
    lasting,
    replacement,
    seed_for,
    simplest,
    snapshot,
)

next_serial = count(1).__next__
_FLOATS = (np.dtype(np.float32), np.dtype(np.float64))


def _operator(op: Op) -> tuple[Callable[..., "Value"], Callable[..., "Value"]]:
    """The methods for `self + other` and for `other + self`."""
    return (
        lambda self, other: self.apply_op(op, (self, other), {}),
        lambda self, other: self.apply_op(op, (other, self), {}),
    )


def _function(op: Op) -> Callable[..., "Value"]:
    """The method for `self.exp()`."""

    def method(self: "Value") -> Any:
        return self.apply_op(op, (self,), {})

    method.__doc__ = f"{op.name} of each entry."
    return method


def _augmented(op: Op, sign: str, plain: Callable[..., Any]) -> Callable[..., "Value"]:
    """The method for `-=`. `total += x` makes a new value, but `p -= lr * p.grad` must train."""

    def method(self: "Value", other: Any) -> Any:
        if self.serial and self.is_leaf:
            if not current().recording:
                return self.apply_in_place(op, other)
            if self._own()._grad is not None:  # An update that would only rebind the name.
                raise RuntimeError(TRAINS_NOTHING.format(sign=sign))
        return plain(self, other)

    return method


class Value(Operand):
    """A scalar or a tensor that records the operations on it, for `backward` to retrace.

    >>> a, b = Value(2.0), Value(-3.0)
    >>> (a * b + 1).backward()
    >>> a.grad, b.grad
    (-3.0, 2.0)

    Args:
        data: A real number, or an array or nested list of any shape. It is copied.
        label: The name in pictures and explanations.
        requires_grad: False makes a constant.
        dtype: float32 or float64. By default float32 stays and all else becomes float64.
    """

    __slots__ = ("_data", "_exposed", "_grad", "_grad_exposed", "_label", "call", "serial")
    op_priority = 9  # The highest: in an op among other operands, a value does the recording.

    call: Call | None  # How it was made. None for a leaf, and for most constants.
    serial: int  # Higher for newer values, and 0 for one that needs no gradient.
    _data: Any  # The payload: a float or an array.
    _grad: Any  # None stands for zero.
    _exposed: bool  # Whether someone else holds the array `_data`, and may write to it.
    _grad_exposed: bool  # The same for `_grad`, unless that is None.
    _label: str | None

    def __init__(
        self, data: Any, label: str | None = None, requires_grad: bool = True, dtype: Any = None
    ) -> None:
        if type(data) is not float or dtype is not None:
            data = copy_of(_plain(data, "Value(v)"), dtype)
        self._data, self._grad, self._exposed, self.label = data, None, False, label
        self.call, self.serial = None, next_serial() if requires_grad else 0
        if watch := current().watch:
            watch.made(self, None)

    @staticmethod
    def wrap(payload: Any, call: Call | None = None, tracked: bool = False) -> "Value":
        """A value around a payload that nobody will write to, without a copy."""
        return _wrap(payload, call, tracked, current().watch)

    # The forward pass.

    def apply_op(self, op: Op, inputs: Sequence[Any], params: dict[str, Any]) -> Any:
        """Compute `op` on `inputs`, and remember the call if one of them needs a gradient."""
        recording, watch = current()
        values: list[Value | None] = []
        payloads: list[Any] = []
        exposed, tracked = [], False  # `exposed` lists the inputs that may yet be written to.
        for x in inputs:
            if isinstance(x, Value):
                if watch:
                    x = watch.stand_in(x)
                if x.serial:
                    tracked = recording
                if x._exposed:
                    exposed.append(len(payloads))
                values.append(x)
                payloads.append(x._data)
            else:
                x = constant(x)
                if type(x) is not float:  # The caller may write to its array later.
                    exposed.append(len(payloads))
                values.append(None)
                payloads.append(x)

        # Payloads are not values, so `op` only computes. On arrays `forward` is the quicker way,
        # but a stand-in's payload may be a symbol, which has to be told of the op.
        compute = op.forward if type(self._data) is np.ndarray and not watch else op
        try:
            out = compute(*payloads, **params)
        except ValueError as error:
            raise shape_error(op, inputs, payloads, error) from None
        if not op.differentiable:
            return simplest(out)
        if type(out) is not np.ndarray or not out.ndim or out.dtype not in _FLOATS:
            out = as_result(out, op, params)  # A scalar stays one, and integers become floats.

        # What is recorded must never change, or a gradient would belong to another forward pass.
        remember = tracked or op.keeps_input or (op.kind == "move" and self._has_kept_input)
        for i in exposed:
            out = apart_from(payloads[i], out)  # A copy, if it is a view of that input.
            if remember and not op.linear:
                payloads[i] = snapshot(payloads[i])
        call = Call(op, values, [out, *payloads], params) if remember or watch else None
        return _wrap(out, call, tracked, watch)

    @property
    def _has_kept_input(self) -> bool:
        """True for an untracked `sigmoid(x)`, reshaped or not: a loss can still find its x."""
        return not self.serial and self.call is not None

    __add__, __radd__ = _operator(ops.ADD)
    __sub__, __rsub__ = _operator(ops.SUBTRACT)
    __mul__, __rmul__ = _operator(ops.MULTIPLY)
    __truediv__, __rtruediv__ = _operator(ops.DIVIDE)
    __pow__, __rpow__ = _operator(ops.POWER)
    __matmul__, __rmatmul__ = _operator(ops.MATMUL)
    __iadd__ = _augmented(ops.ADD, "+", operator.add)
    __isub__ = _augmented(ops.SUBTRACT, "-", operator.sub)
    __imul__ = _augmented(ops.MULTIPLY, "*", operator.mul)
    __itruediv__ = _augmented(ops.DIVIDE, "/", operator.truediv)
    exp, log, sqrt = _function(ops.EXP), _function(ops.LOG), _function(ops.SQRT)
    tanh, sigmoid = _function(activations.TANH), _function(activations.SIGMOID)
    relu, softmax = _function(activations.RELU), activations.softmax

    # The backward pass.

    def backward(self, seed: Any = None) -> None:
        """Add this value's derivative to each leaf's `.grad`, and set that of the values between.

        Args:
            seed: The gradient of this value, of its shape. A single number needs none.
        """
        if not self.serial:
            raise RuntimeError(NO_GRAPH)
        if seed is None and self.shape and self.size != 1:
            raise ValueError(NO_SEED.format(shape=self.shape))
        seed = 1.0 if seed is None else lasting(_plain(seed, "a seed"), ".grad")
        seed = seed_for(lasting(self._data, ".grad"), seed)
        for leaf, g in gradients({self._own(): seed}, _set_all_but_leaves).items():
            old = leaf._grad
            if type(old) is type(g) and ops.shape_of(old) and leaf._grad_exposed:
                leaf._grad += g  # Whoever holds the array from `.grad` sees the sum.
            else:
                leaf._grad, leaf._grad_exposed = g if old is None else old + g, False

    def zero_grad(self) -> None:
        """Set `.grad` back to zero."""
        self._own()._grad = None

    # The numbers.

    def _own(self) -> "Value":
        """The value whose numbers are meant: this one, unless a watch supplies a stand-in."""
        watch = current().watch
        return watch.stand_in(self) if watch else self

    @property
    def payload(self) -> Any:
        """The current float or array, without a copy. For reading only."""
        return self._own()._data

    @property
    def grad_payload(self) -> Any:
        """The gradient, without the copy that makes `.grad` safe to change. For reading only."""
        grad = self._own()._grad
        return grad if type(grad) is np.ndarray else self.grad

    @property
    def data(self) -> Any:
        """A float for a scalar, and otherwise a live array: writing to it changes this value."""
        own = self._opened()
        data = own._data
        if not ops.shape_of(data):
            return data if type(data) is float else ops.AS_FLOAT(data)
        if not own._exposed or _is_read_only(data):  # Recorded calls keep the old array.
            own._data, own._exposed = copy_of(data), True
        return own._data

    @data.setter
    def data(self, new: Any) -> None:
        own = self._own()
        if type(new) is type(own._data) is float:
            own._data = new
        elif new is not own._data:
            own._data = replacement(lasting(_plain(new, "p.data = v"), ".data"), own._data, ".data")
            own._exposed = False

    def apply_in_place(self, op: Op, other: Any) -> Self:
        """`self.data -= other` for `op` = SUBTRACT, without the copies that `.data` needs."""
        own = self._own()
        old = own._data
        if type(old) is type(other) is np.ndarray:
            new = op.forward(old, other)
        else:
            new = op(old, constant(_plain(other, "an update")))
        if own._exposed and own.shape:
            own.data[...] = new  # Whoever holds `.data` sees the update.
        elif type(new) is np.ndarray and new.shape == ops.shape_of(old) and new.dtype is old.dtype:
            own._data = new
        else:
            own.data = new
        return self

    @property
    def grad(self) -> Any:
        """The gradient, in the form of `.data`. It is zero before any backward pass."""
        own = self._own()
        grad = own._grad
        if type(grad) is not np.ndarray and not own.shape:
            return 0.0 if grad is None else grad if type(grad) is float else ops.AS_FLOAT(grad)
        if grad is None or not own._grad_exposed:
            own._grad = np.zeros(own.shape, own.dtype) if grad is None else grad.copy()
            own._grad_exposed = True
        return own._grad

    @grad.setter
    def grad(self, new: Any) -> None:
        own = self._own()
        if new is None:
            own._grad = None
        elif new is not own._grad:
            own._grad = replacement(lasting(_plain(new, "p.grad = v"), ".grad"), own._data, ".grad")
            own._grad_exposed = True

    def item(self) -> float:
        """The only entry, as a float."""
        if self.size != 1:
            raise ValueError(f"item() needs one entry, but the shape is {self.shape}; use .data")
        return float(np.asarray(self._opened()._data).item())

    def _opened(self) -> "Value":
        """`_own`, for someone who takes the bare numbers and so leaves the graph behind."""
        if watch := current().watch:
            watch.opened(self)
        return self._own()

    @property
    def shape(self) -> ops.Shape:
        """The length of each axis; () for a scalar."""
        return getattr(self._data, "shape", ())

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32 or float64."""
        return dtype_of(self._data)

    def cast(self, dtype: Any) -> None:
        """Change this leaf's precision in place. `astype` makes a new value instead."""
        if self.dtype != dtype:
            own = self._own()
            own._data, own._grad, own._exposed = copy_of(own._data, dtype), None, False

    # Its place in the graph.

    @property
    def is_leaf(self) -> bool:
        """Whether the backward pass ends here."""
        return self.call is None

    @property
    def tracked(self) -> bool:
        """Whether `backward` finds this value's gradient."""
        return self.serial > 0

    @property
    def requires_grad(self) -> bool:
        """The same as `tracked`. On a leaf it can be assigned."""
        return self.serial > 0

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted != self.tracked:
            if self.op is not None:
                raise ValueError("only a leaf's requires_grad can change; use v.detach()")
            self.call, self.serial = None, next_serial() if wanted else 0

    @property
    def op(self) -> Op | None:
        """The op that made this value, or None for a leaf or a constant."""
        return call.op if self.serial and (call := self.call) else None

    @property
    def inputs(self) -> tuple["Value", ...]:
        """What `.op` was applied to. Plain numbers and arrays appear as constant values."""
        if not self.serial or (call := self.call) is None:
            return ()
        pairs = zip(call.inputs, call.seen[1:], strict=True)
        return tuple(Value(seen, requires_grad=False) if x is None else x for x, seen in pairs)

    def detach(self) -> "Value":
        """A constant with the same data and label."""
        return Value(self.payload, self._label, requires_grad=False)

    def as_seen(self, payload: Any) -> "Value":
        """This value as a call saw it, before `.data` changed. Higher derivatives need that."""
        if payload is self._data:
            return self
        # The old numbers, linked so that their gradient still reaches this value.
        return self.wrap(payload, Call(ops.IDENTITY, (self,), (payload, payload), {}), self.tracked)

    @property
    def label(self) -> str | None:
        """The name in pictures and explanations."""
        return self._label

    @label.setter
    def label(self, new: str | None) -> None:
        if new is not None and not isinstance(new, str):
            raise TypeError(f"a label is text, not {type(new).__name__}")
        self._label = new

    def named(self, label: str | None) -> Self:
        """Set the label and return this same value."""
        self.label = label
        return self

    # Conversions. None of them drops a graph in silence.

    def __bool__(self) -> bool:
        return bool(self.payload)

    def __float__(self) -> float:
        return float(_plain(self, "float(v) or a math function"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(_plain(self, "Making a NumPy array"), dtype)

    def apply_unknown(self, name: str, function: Any, args: Any, options: Any) -> Any:
        """A NumPy function with no derivative here may still run, if there is no graph to lose."""
        given, rebuild = tree.flatten((args, options))
        if is_recording() and any(isinstance(x, Value) and x.serial for x in given):
            return super().apply_unknown(name, function, args, options)
        args, options = rebuild(copy_of(x.payload) if isinstance(x, Value) else x for x in given)
        return function(*args, **options)

    def __format__(self, spec: str) -> str:
        return format(self.payload, spec) if spec else repr(self)

    def __repr__(self) -> str:
        data = self.payload
        text = np.array2string(data, prefix="Value(") if type(data) is np.ndarray else str(data)
        label = "" if self._label is None else f", label={self._label!r}"
        dtype = ", dtype=float32" if self.dtype == np.float32 else ""
        return f"Value({text}{label}{dtype})"

    __reduce__, __copy__ = copying.reduce, copying.shallow


def payload_of(x: Any) -> Any:
    """The numbers of a value, with no gradient attached; anything else as it is."""
    return x.payload if isinstance(x, Value) else x


def _wrap(payload: Any, call: Call | None, tracked: bool, watch: Any) -> Value:
    value = object.__new__(Value)
    value._data = payload
    value._grad = value._label = None
    value._exposed = False
    value.call = call
    value.serial = next_serial() if tracked else 0
    if watch:
        watch.made(value, call)
    return value


def _set_all_but_leaves(pairs: Pairs) -> dict[Value, Any]:
    """Leaves add their gradients up, so theirs are only returned: a sweep may have to run again."""
    leaves = {}
    for value, g in pairs:
        if value.is_leaf:
            leaves[value] = g
        else:  # Several values may get one array. `.grad` makes a copy, if anyone asks.
            value._grad, value._grad_exposed = g, False
    return leaves


def _is_read_only(x: Any) -> bool:
    """Such an array was lent through `storage.py` by its owner, so the user must get a copy."""
    return type(x) is np.ndarray and not x.flags.writeable


def _plain(x: Any, what: str) -> Any:
    """The payload of a value that has no graph to lose; anything else as it is."""
    if not isinstance(x, Value):
        return x
    if x.serial and is_recording():
        raise TypeError(DROPS_GRAPH.format(what=what))
    return x.payload
