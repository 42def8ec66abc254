"""Turns a Python function on values into vectorised, threaded native code.

`trace` records a call as a graph, `passes` lay it out and group it into kernels, `llvm` writes
their loops, and `runtime` runs the result. `jit` and `Loop` choose the program for each call.
"""

from .errors import TraceError, UncompiledWarning
from .jit import Compiled, jit
from .loop import Loop
from .trace.known import is_users

__all__ = ["Compiled", "Loop", "TraceError", "UncompiledWarning", "is_users", "jit"]
