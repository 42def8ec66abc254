"""Where the buffers of a program live."""

from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from .buffers import Buffer, View
from .fusion import Kernel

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
        "data": (address + x.buffer.owner.offset + x.start * size, False),
        "shape": x.shape,
        "strides": tuple(step * size for step in x.strides),
        "typestr": x.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, keeps_alive=base))


def place_in_scratch(kernels: Sequence[Kernel], constants: Sequence[Buffer]) -> int:
    """Give an offset to each stored buffer that has no slot yet, and say how many bytes that takes.

    A buffer is used again once its last reader has run, which keeps a step in the cache.
    """
    spare: dict[Any, list[int]] = defaultdict(list)
    end = 0

    def place(buffer: Buffer) -> None:
        nonlocal end
        buffer.slot = SCRATCH
        if free := spare[buffer.dtype, buffer.nbytes]:
            buffer.offset = free.pop()
        else:
            buffer.offset, end = end, end + buffer.nbytes

    def place_all(kernels: Sequence[Kernel], loop: Buffer | None) -> None:
        last_read = {buffer.owner: kernel for kernel in kernels for buffer in kernel.reads()}
        for kernel in kernels:
            for buffer in kernel.stored:
                if buffer.slot is None and not buffer.within:
                    place(buffer)
            place_all(kernel.body, kernel.head)
            done = [x for x in {x.owner for x in kernel.reads()} if last_read[x] is kernel]
            for buffer in sorted(done, key=lambda buffer: buffer.offset):
                if buffer.slot == SCRATCH and buffer.varies and buffer.loop is loop:
                    spare[buffer.dtype, buffer.nbytes].append(buffer.offset)

    for buffer in constants:
        place(buffer)
    place_all(kernels, None)
    return end
