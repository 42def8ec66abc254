"""Where the nodes of a program live."""

from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .fusion import Kernel
from .view import Node, View

Array = np.ndarray[Any, Any]

# The first entries of a plan's table of base addresses. The caller's arrays follow.
SCRATCH, STATE, CONTROL, FIRST_FOREIGN = range(4)
_SLACK = 256  # A view that starts inside a row may be read a whole vector past its end.


def aligned_zeros(nbytes: int) -> Array:
    """Memory that starts on a cache line."""
    raw = np.zeros(nbytes + _SLACK + 128, np.uint8)
    return raw[-raw.ctypes.data % 128 :]


def array_at(base: int | Array, x: View) -> Array:
    """`x` as a NumPy array, given its slot's memory, or an address that outlives the array."""
    size, address = x.dtype.itemsize, base if isinstance(base, int) else base.ctypes.data
    interface = {
        "version": 3,
        "data": (address + x.node.offset + x.start * size, False),
        "shape": x.shape,
        "strides": tuple(step * size for step in x.strides),
        "typestr": x.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=base))


def place_in_scratch(kernels: Sequence[Kernel], constants: Sequence[Node]) -> int:
    """Give an offset to each stored node that has no slot yet, and say how many bytes that takes.

    A buffer is used again once its last reader has run, which keeps a step in the cache.
    """
    last_read = {node: kernel for kernel in kernels for node in kernel.reads()}
    spare: dict[Any, list[int]] = defaultdict(list)
    end = 0

    def place(node: Node) -> None:
        nonlocal end
        node.slot = SCRATCH
        if free := spare[node.dtype, node.nbytes]:
            node.offset = free.pop()
        else:
            node.offset, end = end, end + node.nbytes

    for node in constants:
        place(node)
    for kernel in kernels:
        for node in kernel.stored:
            if node.slot is None:
                place(node)
        done = [node for node in kernel.reads() if last_read[node] is kernel and node.varies]
        for node in sorted(done, key=lambda node: node.offset):
            if node.slot == SCRATCH:
                spare[node.dtype, node.nbytes].append(node.offset)
    return end
