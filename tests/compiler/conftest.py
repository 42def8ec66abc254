import platform

import pytest

from tinygrad_vn.compiler import target


@pytest.fixture(autouse=True, scope="session")
def needs_llvmlite():
    pytest.importorskip("llvmlite")


@pytest.fixture(params=["host", "avx2", "baseline"])
def processor(request, monkeypatch):
    """Compile for this machine, and for the older x86-64 processors whose code it can run."""
    host = target.host()
    if request.param != "host":
        if platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in host.features:
            pytest.skip("needs an x86-64 processor with AVX2")
        name, features = {"avx2": ("haswell", "+avx2,+fma"), "baseline": ("x86-64", "")}[
            request.param
        ]
        monkeypatch.setattr(target, "host", lambda: target.Processor(host.triple, name, features))
