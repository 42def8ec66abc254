"""The engine with no compiler, beside micrograd, PyTorch and autograd."""

import gc
import random
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

import tinygrad_vn as tg

from .timing import OURS, Contenders, Result, race


class _EdgeValue:
    """An engine in microgpt's style: each edge stores its local derivative in the forward pass."""

    __slots__ = ("data", "grad", "inputs", "slopes")

    def __init__(self, data: float, inputs: Any = (), slopes: Any = ()) -> None:
        self.data, self.grad, self.inputs, self.slopes = data, 0.0, inputs, slopes

    def __add__(self, other: Any) -> "_EdgeValue":
        other = other if isinstance(other, _EdgeValue) else _EdgeValue(other)
        return _EdgeValue(self.data + other.data, (self, other), (1.0, 1.0))

    def __mul__(self, other: Any) -> "_EdgeValue":
        other = other if isinstance(other, _EdgeValue) else _EdgeValue(other)
        return _EdgeValue(self.data * other.data, (self, other), (other.data, self.data))

    __radd__, __rmul__ = __add__, __mul__

    def relu(self) -> "_EdgeValue":
        return _EdgeValue(max(self.data, 0.0), (self,), (float(self.data > 0),))

    def backward(self) -> None:
        order: list[_EdgeValue] = []
        _visit(self, set(), order)
        self.grad = 1.0
        for value in reversed(order):
            for x, slope in zip(value.inputs, value.slopes):  # noqa: B905
                x.grad += slope * value.grad


def _visit(value: _EdgeValue, met: set[_EdgeValue], order: list[_EdgeValue]) -> None:
    if value not in met:
        met.add(value)
        for x in value.inputs:
            _visit(x, met, order)
        order.append(value)


def scalar_network(value: Any, lr: float = 0) -> Callable[[], Any]:
    """The same code for every engine, as micrograd's users write it. With `lr` it trains."""
    rng = random.Random(0)
    layers = [
        [([value(rng.uniform(-1, 1)) for _ in range(inputs)], value(0.0)) for _ in range(units)]
        for inputs, units in pairwise([2, 16, 16, 1])
    ]
    samples = [([rng.gauss(), rng.gauss()], rng.choice([-1, 1])) for _ in range(100)]

    def forward_and_backward() -> object:
        losses = []
        for point, label in samples:
            x = [value(number) for number in point]
            for layer in layers:
                x = [sum((wi * xi for wi, xi in zip(w, x, strict=True)), b) for w, b in layer]
                x = x if layer is layers[-1] else [z.relu() for z in x]
            losses.append((1 + -label * x[0]).relu())
        loss = sum(losses) * (1 / len(losses))
        loss.backward()
        for p in [p for layer in layers for w, b in layer for p in (*w, b)] if lr else ():
            p.data -= lr * p.grad
            p.grad = 0
        return loss

    return forward_and_backward


def peak_bytes(call: Callable[[], object]) -> int:
    gc.collect()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def scalars(seed: int) -> Iterator[Result]:
    """A 2-16-16-1 network of scalars over 100 samples, forward and backward."""
    from micrograd.engine import Value

    for name, peer, target in (("micrograd", Value, 10), ("microgpt's style", _EdgeValue, None)):
        contenders = {OURS: scalar_network(tg.Value), name: scalar_network(peer)}
        # Five in a row, as in training: a graph with cycles is paid for only when it is collected.
        loops: Contenders = {
            name: partial(timeit.timeit, f, gc.enable, number=5) for name, f in contenders.items()
        }
        result = race("eager scalars, 2-16-16-1 on 100 samples", target, loops, units=5)
        ours, theirs = map(peak_bytes, contenders.values())
        result.note = f"{ours / 1e6:.1f} MB against {theirs / 1e6:.1f} MB"
        yield result


def _bare_step(weights: Any, x: Any, y: Any, no_grad: Any) -> None:
    """The same code for both libraries, on bare tensors."""
    w1, b1, w2, b2 = weights
    (((((x @ w1 + b1).tanh() @ w2 + b2) - y) ** 2).mean()).backward()
    with no_grad():
        for p in weights:
            p -= 0.01 * p.grad
            p.grad = None


def tensors(seed: int) -> Iterator[Result]:
    """One step of a loop of your own: forward, backward and SGD."""
    import torch

    rng = np.random.default_rng(seed)
    shapes = [(2, 16), (16,), (16, 1), (1,), (32, 2), (32, 1)]
    *start, x, y = (rng.random(shape, np.float32) for shape in shapes)
    theirs = [torch.tensor(array, requires_grad=True) for array in start]
    bare: Contenders = {
        OURS: partial(_bare_step, [tg.Value(array) for array in start], x, y, tg.no_grad),
        "PyTorch": partial(_bare_step, theirs, torch.tensor(x), torch.tensor(y), torch.no_grad),
    }
    yield race("eager step, 2-16-1 on bare tensors, batch 32", 2, bare)
    for sizes, rows, target in (([2, 16, 16, 2], 32, 2), ([784, 120, 120, 84, 10], 64, 1.2)):
        x, y = rng.random((rows, sizes[0]), np.float32), rng.integers(sizes[-1], size=rows)
        layers = [tg.nn.Dense(n, "sigmoid") for n in sizes[1:-1]] + [
            tg.nn.Dense(sizes[-1], "softmax")
        ]
        model = tg.nn.Sequential(layers, input_shape=sizes[0])
        parts = [
            m for pair in pairwise(sizes) for m in (torch.nn.Linear(*pair), torch.nn.Sigmoid())
        ]
        network = torch.nn.Sequential(*parts[:-1])
        ours = model, tg.losses.categorical_crossentropy, tg.optim.SGD(model.parameters()), x, y
        theirs = (
            network,
            torch.nn.functional.cross_entropy,
            torch.optim.SGD(network.parameters(), 0.01),
        )
        contenders: Contenders = {
            OURS: partial(_step, *ours),
            "PyTorch": partial(_step, *theirs, torch.from_numpy(x), torch.from_numpy(y)),
        }
        yield race(f"eager step, {'-'.join(map(str, sizes))}, batch {rows}", target, contenders)


def _step(model: Any, loss: Any, optimizer: Any, x: Any, y: Any) -> None:
    optimizer.zero_grad()
    loss(model(x), y).backward()
    optimizer.step()


def rosenbrock(xp: Any, x: Any) -> Any:
    return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def wave(xp: Any, x: Any) -> Any:
    return xp.tanh(x) * xp.exp(-(x**2)) + x / (1 + xp.mean(x * x))


def transforms(seed: int) -> Iterator[Result]:
    """`grad`, `jacobian` and `hessian` of NumPy code."""
    import autograd
    import autograd.numpy

    for name, f, sizes in (
        ("grad", rosenbrock, (10, 10**6)),
        ("jacobian", wave, (10, 1000)),
        ("hessian", rosenbrock, (10, 1000)),
    ):
        for size, target in zip(sizes, (3, 1), strict=True):
            x = np.random.default_rng(seed).normal(size=size)
            ours, theirs = (
                getattr(tg, name)(partial(f, np)),
                getattr(autograd, name)(partial(f, autograd.numpy)),
            )
            np.testing.assert_allclose(ours(x), theirs(x), atol=1e-9)
            contenders: Contenders = {OURS: partial(ours, x), "autograd": partial(theirs, x)}
            yield race(f"eager `{name}`, {size:,} inputs", target, contenders)
