"""Copying and pickling graphs of any depth.

`pickle` and `deepcopy` recurse, but visit each object only once. So a node first hands over its
ancestors, oldest first: by the time that each one's turn comes, its inputs are already done.
Values that are saved together keep the nodes that they share, and copies get serial numbers in
an order that backpropagation can use.
"""

import threading
from typing import Any

from .backward import ancestors
from .payload import copy_of

_turn = threading.local()  # `.serial` is that of the ancestor that is being handed over.


class _Ancestors:
    def __init__(self, node: Any) -> None:
        self.node = node

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, map(_InTurn, ancestors(self.node)[:-1])


class _InTurn:
    def __init__(self, node: Any) -> None:
        self.node = node

    def __reduce__(self) -> tuple[Any, ...]:
        _turn.serial = self.node.serial
        return list, ((self.node,),)


def reduce(node: Any) -> tuple[Any, ...]:
    """What `__reduce__` gives for `node`."""
    call = node.call if node.serial else None
    first = _Ancestors(node) if call and getattr(_turn, "serial", 0) != node.serial else None
    _turn.serial = 0
    node = node._own()
    grad = None if node._grad is None else copy_of(node._grad)
    data = copy_of(node._data) if node._exposed else node._data
    return _rebuild, (first, node.wrap, data, call, node.tracked, grad, node.label)


def shallow(node: Any) -> Any:
    """What `copy.copy` gives: a new node on the same inputs."""
    return node.wrap(copy_of(node.payload), node.call, node.tracked).named(node.label)


def _rebuild(_: Any, wrap: Any, data: Any, call: Any, tracked: bool, grad: Any, label: Any) -> Any:
    node = wrap(data, call, tracked).named(label)
    node._grad, node._grad_exposed = grad, False
    return node
