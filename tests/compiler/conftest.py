import dataclasses

import pytest

from tinygrad_vn.compiler.passes import target

_OLDER = {32: ("haswell", "+avx2,+fma"), 16: ("x86-64", "")}


@pytest.fixture(autouse=True, params=[64, 32, 16], ids=["512-bit", "256-bit", "128-bit"])
def processor(request, monkeypatch):
    """Every test here runs at each vector width, on any machine.

    A host with AVX2 also gets the instructions of the older processors. LLVM splits vectors that
    are wider than the host's own.
    """
    pytest.importorskip("llvmlite")
    host = target.host()
    chosen = dataclasses.replace(host, vector_bytes=request.param)
    if "+avx2" in host.features and request.param < host.vector_bytes:
        chosen = target.Processor(host.triple, *_OLDER[request.param], request.param)
    monkeypatch.setattr(target, "host", lambda: chosen)
