"""Turns a Python function on values into vectorised, threaded native code.

`tracer` records it as a `graph`, `fusion` groups the nodes into kernels, `memory` gives them
buffers, `kernels` writes their loops as LLVM IR, and a `plan` runs the result.
"""

from .function import jit
from .graph import TooLarge
from .loop import Loop
from .target import can_compile
from .tracer import TraceError

__all__ = ["Loop", "TooLarge", "TraceError", "can_compile", "jit"]
