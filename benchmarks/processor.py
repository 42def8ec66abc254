"""Running as on a processor with AVX2, on one that has AVX-512 too."""

import os

from tinygrad_vn.compiler.passes import target

# What tells each library. The first is ours: see `restrict`.
ONLY_AVX2 = {
    "BENCHMARK_AVX2": "1",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
}


def restrict() -> None:
    """Have the compiler do as the environment says."""
    if "BENCHMARK_AVX2" in os.environ:
        chosen = target.Processor(target.host().triple, "haswell", "+avx2,+fma", 32)
        target.host = lambda: chosen
