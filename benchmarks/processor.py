"""Hiding AVX-512 from a process, to time every library as on a processor with only AVX2.

`--xla_cpu_max_isa` does not reach JAX's matrix products, which ask the processor themselves. So
Linux is told to stop at each CPUID instruction, and the answer is given from here.
"""

import ctypes
import signal
from typing import Any

from tinygrad_vn.compiler.llvm import native
from tinygrad_vn.compiler.passes import target

_ASK = """define void @ask(ptr %registers, i64 %leaf) {
  %a = trunc i64 %leaf to i32
  %high = lshr i64 %leaf, 32
  %c = trunc i64 %high to i32
  %all = call {i32, i32, i32, i32} asm "cpuid", "={ax},={bx},={cx},={dx},0,2"(i32 %a, i32 %c)
  store {i32, i32, i32, i32} %all, ptr %registers
  ret void
}"""
# For a leaf and a subleaf, the bits of EAX, EBX, ECX and EDX that tell of AVX-512 and AMX.
_HIDDEN = {(7, 0): (0, 0xDC230000, 0x5842, 0x3C0010C), (7, 1): (0x20, 0, 0, 0x80000)}
_REGISTERS, _RIP = (18, 16, 19, 17), 21  # Their places in a `ucontext_t`, in words.
_ARCH_PRCTL, _SET_CPUID, _SA_SIGINFO = 158, 0x1012, 4
_kept: list[Any] = []


def hide_avx512() -> None:
    """Call this before any library that is to be timed has been imported."""
    libc, words = ctypes.CDLL(None), ctypes.POINTER(ctypes.c_uint64)
    native.llvm.initialize_native_asmparser()
    ask = native.Library(_ASK, target.host()).function("ask")

    @ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, words)
    def answer(number: int, details: int, context: Any) -> None:
        if ctypes.string_at(context[_RIP], 2) != b"\x0f\xa2":  # A real crash.
            libc.abort()
        leaf, subleaf = (context[place] % 2**32 for place in _REGISTERS[::2])
        libc.syscall(_ARCH_PRCTL, _SET_CPUID, 1)
        ask(ctypes.addressof(found := (ctypes.c_uint32 * 4)()), subleaf << 32 | leaf)
        libc.syscall(_ARCH_PRCTL, _SET_CPUID, 0)
        hidden = _HIDDEN.get((leaf, subleaf), [0] * 4)
        for place, bits, mask in zip(_REGISTERS, found, hidden, strict=True):
            context[place] = bits & ~mask
        context[_RIP] += 2

    _kept.append(answer)
    action = [ctypes.cast(answer, ctypes.c_void_p).value, *[0] * 16, _SA_SIGINFO, 0]
    libc.sigaction(signal.SIGSEGV, (ctypes.c_uint64 * len(action))(*action), None)
    if libc.syscall(_ARCH_PRCTL, _SET_CPUID, 0):
        raise SystemExit("--avx2 needs Linux on a processor whose flags include cpuid_fault")
    target.host.cache_clear()
