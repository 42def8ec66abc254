"""`Value`: a number or a tensor that remembers how it was computed."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from . import activations, copying, ops, tree
from .backward import gradients
from .errors import DROPS_GRAPH, TRAINS_NOTHING
from .mode import USUAL, current, is_recording
from .node import Node, next_serial
from .op import Op
from .payload import copy_of, replacement, shared

_new = object.__new__


def _binary(op: Op, reflected: bool = False) -> Callable[[Any, Any], "Value"]:
    """An operator method. Floats are handled inline, several times faster than through `_apply`."""
    scalar: Any = op.scalar

    def method(self: "Value", other: Any) -> Any:
        if type(other) is Value:
            y = other._data
        else:
            y = other = float(other) if type(other) is int else other
        x = self._data
        if reflected:
            x, y = y, x
        if type(x) is float and type(y) is float and self._serial and current() is USUAL:
            out = _new(Value)
            try:
                out._data = scalar(x, y)
            except (ArithmeticError, ValueError):
                pass  # NumPy decides, below.
            else:
                out._a = other if reflected else self
                out._b = self if reflected else other
                out._call, out._x, out._y = op, x, y
                out._serial = next_serial()
                out._grad = out._label = None
                return out
        return self._apply(op, (other, self) if reflected else (self, other), {})

    return method


def _unary(op: Op) -> Callable[[Any], "Value"]:
    """A method that applies an elementwise op, with the same shortcut for floats."""

    def method(self: "Value") -> Any:
        x = self._data
        if type(x) is float and self._serial and current() is USUAL:
            out = _new(Value)
            out._data, out._serial = float(op(x)), next_serial()
            out._call, out._a, out._x = op, self, x
            out._b = out._grad = out._label = None
            return out
        return self._apply(op, (self,), {})

    method.__doc__ = f"{op.name} of each entry."
    return method


def _augmented(operator: Callable[[Any, Any], "Value"], sign: str) -> Callable[[Any, Any], "Value"]:
    """`total += x` makes a new node, but `p -= lr * p.grad` must never train nothing."""

    def method(self: "Value", other: Any) -> "Value":
        if self._call is None and self._serial:
            if not is_recording():
                new = operator(self, other).payload
                if type(new) is type(self._data) is np.ndarray and self._live:
                    self.data[...] = new  # Whoever holds `.data` sees the update.
                else:
                    self.data = new
                return self
            if self._grad is not None:
                raise RuntimeError(TRAINS_NOTHING.format(sign=sign))
        return operator(self, other)

    return method


class Value(Node):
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

    __slots__ = ()

    def __init__(
        self, data: Any, label: str | None = None, requires_grad: bool = True, dtype: Any = None
    ) -> None:
        if type(data) is not float or dtype is not None:
            data = copy_of(_plain(data, "Value(v)"), dtype)
        self._data, self._serial, self._live = data, next_serial() if requires_grad else 0, False
        self._call = self._grad = None
        self.label = label
        if watch := current().watch:
            watch.created(self)

    @property
    def data(self) -> Any:
        """A float for a scalar, and otherwise a live array: writing to it changes this value."""
        if watch := current().watch:
            watch.touched(self)
        data = self._data
        if type(data) is float or type(data) is np.float32:
            return float(data)
        if not self._live or (type(data) is np.ndarray and not data.flags.writeable):
            self._data, self._live = copy_of(data), True
        return self._data

    @data.setter
    def data(self, new: Any) -> None:
        if watch := current().watch:
            watch.touched(self)
        if self._call is not None:
            self._call = self.call  # The shorthand would forget the result that it recorded.
        if type(new) is float and type(self._data) is float:
            self._data = new
        elif new is not self._data:
            new = replacement(_plain(new, "p.data = v"), self.shape, self.dtype, ".data")
            self._data, self._live = new, False

    @property
    def grad(self) -> Any:
        """The gradient, in the form of `.data`. It is zero before any backward pass."""
        if watch := current().watch:
            watch.touched(self)
        grad = self._grad
        if type(grad) is float or (type(grad) is np.ndarray and grad.flags.writeable):
            return grad
        if not self.shape:
            return 0.0 if grad is None else float(grad) if isinstance(grad, np.generic) else grad
        if grad is None:
            self._grad = np.zeros(self.shape, self.dtype)
        elif type(grad) is np.ndarray:
            self._grad = grad.copy()
        return self._grad

    @grad.setter
    def grad(self, new: Any) -> None:
        if watch := current().watch:
            watch.touched(self)
        if type(new) in (int, float) and type(self._data) is float:
            self._grad = float(new)
        elif new is None:
            self._grad = None
        elif new is not self._grad:
            self._grad = replacement(_plain(new, "p.grad = v"), self.shape, self.dtype, ".grad")

    @property
    def label(self) -> str | None:
        """The name in pictures and explanations."""
        return self._label

    @label.setter
    def label(self, new: str | None) -> None:
        if new is not None and not isinstance(new, str):
            raise TypeError(f"a label is text, not {type(new).__name__}")
        self._label = new

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` finds this value's gradient. On a leaf it can be assigned."""
        return self._serial > 0

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted != self.requires_grad:
            if self.op is not None:
                raise ValueError("only a leaf's requires_grad can change; use v.detach()")
            self._call, self._serial = None, next_serial() if wanted else 0

    @property
    def op(self) -> Op | None:
        """The op that made this value, or None for a leaf or a constant."""
        return call.op if self._serial and (call := self.call) else None

    @property
    def inputs(self) -> tuple["Value", ...]:
        """What `.op` was applied to. Plain numbers and arrays appear as constant values."""
        if not self._serial or (call := self.call) is None:
            return ()
        return tuple(
            x if isinstance(x, Value) else Value(seen, requires_grad=False)
            for x, seen in zip(call.inputs, call.seen[1:], strict=True)
        )

    def backward(self, seed: Any = None) -> None:
        """Add this value's derivative to each leaf's `.grad`, and set that of the nodes between.

        Args:
            seed: The gradient of this value, of its shape. A single number needs none.
        """
        if not self._serial:
            raise RuntimeError(
                "there is no gradient to find: this value was computed under no_grad, or only "
                "from constants and detached values"
            )
        if seed is None and self.size != 1:
            raise ValueError(
                f"backward starts from one number, but this value has shape {self.shape}. "
                "Write v.sum().backward(), or pass a seed of that shape."
            )
        if seed is not None or type(self._data) is not float:
            seed = 1.0 if seed is None else _plain(seed, "a seed")
            seed = replacement(seed, self.shape, self.dtype, "the seed")
        with np.errstate(all="ignore"):
            for node, g in gradients(self, 1.0 if seed is None else seed):
                if node._call is None:
                    node._add_to_grad(g)
                else:  # Nodes may share an array. `.grad` copies it, if anyone ever asks.
                    node._grad = g if type(g) is float else shared(g)

    def _descend(self, step: Any) -> None:
        """`self.data -= step`, without the copies that handing out a live array leads to."""
        data = self.payload
        if type(data) is type(step) is np.ndarray and not self._live:
            self._data = np.subtract(data, step, np.empty_like(data))
        else:
            self.data -= step

    def zero_grad(self) -> None:
        """Set `.grad` back to zero."""
        self.grad = None

    def named(self, label: str | None) -> Self:
        """Set the label and return this same value."""
        self.label = label
        return self

    def detach(self) -> "Value":
        """A constant with the same data and label."""
        return Value(self.payload, self._label, requires_grad=False)

    def cast(self, dtype: Any) -> None:
        """Change this leaf's precision in place. `astype` makes a new node instead."""
        if self.dtype != dtype:
            self._data, self._grad, self._live = copy_of(self._data, dtype), None, False

    def item(self) -> float:
        """The only entry, as a float."""
        if self.size != 1:
            raise ValueError(f"item() needs one entry, but the shape is {self.shape}; use .data")
        return float(np.asarray(self.payload).item())

    __add__, __radd__ = _binary(ops.ADD), _binary(ops.ADD, reflected=True)
    __sub__, __rsub__ = _binary(ops.SUBTRACT), _binary(ops.SUBTRACT, reflected=True)
    __mul__, __rmul__ = _binary(ops.MULTIPLY), _binary(ops.MULTIPLY, reflected=True)
    __truediv__, __rtruediv__ = _binary(ops.DIVIDE), _binary(ops.DIVIDE, reflected=True)
    __pow__, __rpow__ = _binary(ops.POWER), _binary(ops.POWER, reflected=True)
    __iadd__, __isub__ = _augmented(__add__, "+"), _augmented(__sub__, "-")
    __imul__, __itruediv__ = _augmented(__mul__, "*"), _augmented(__truediv__, "/")
    __neg__ = _unary(ops.NEGATIVE)
    exp, log, sqrt, tanh = _unary(ops.EXP), _unary(ops.LOG), _unary(ops.SQRT), _unary(ops.TANH)
    sigmoid, relu = _unary(activations.SIGMOID), _unary(activations.RELU)
    softmax = activations.softmax

    def __bool__(self) -> bool:
        return bool(self.payload)

    def __float__(self) -> float:
        return float(_plain(self, "float(v) or a math function"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(_plain(self, "Making a NumPy array"), dtype)

    def _unsupported(self, name: str, function: Any, args: Any, options: Any) -> Any:
        given, rebuild = tree.flatten((args, options))
        if is_recording() and any(isinstance(x, Value) and x._serial for x in given):
            return super()._unsupported(name, function, args, options)
        args, options = rebuild(copy_of(x.payload) if isinstance(x, Value) else x for x in given)
        return function(*args, **options)

    def __format__(self, spec: str) -> str:
        return format(self._data, spec) if spec else repr(self)

    def __repr__(self) -> str:
        data = self._data
        text = np.array2string(data, prefix="Value(") if type(data) is np.ndarray else str(data)
        label = "" if self._label is None else f", label={self._label!r}"
        dtype = ", dtype=float32" if self.dtype == np.float32 else ""
        return f"Value({text}{label}{dtype})"

    __reduce__ = copying.reduce

    def __copy__(self) -> "Value":
        return self.wrap(copy_of(self._data), self.call, self.requires_grad).named(self._label)


def _plain(x: Any, what: str) -> Any:
    """The payload of a value that has no graph to lose; anything else as it is."""
    if not isinstance(x, Value):
        return x
    if x._serial and is_recording():
        raise TypeError(DROPS_GRAPH.format(what=what))
    return x.payload
