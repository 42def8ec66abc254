import multiprocessing
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn import threads
from tinygrad_vn.compiler.passes import target
from tinygrad_vn.compiler.runtime import tuner

llvm = pytest.importorskip("llvmlite.binding")
native = pytest.importorskip("tinygrad_vn.compiler.llvm.native")


def train(filled=1.0, jit=True):
    rng = np.random.default_rng(0)
    X = rng.random((1000, 150), np.float32) * (rng.random((1000, 150)) < filled)
    layers = [tg.nn.Dense(100, "tanh"), tg.nn.Dropout(0.1), tg.nn.Dense(5, "softmax")]
    model = tg.nn.Sequential(layers, seed=0).compile(loss="categorical_crossentropy")
    model.fit(X, rng.integers(5, size=1000), epochs=6, batch_size=250, verbose=False, jit=jit)
    return model.get_weights()[0]


@pytest.fixture
def use_threads(monkeypatch):
    """Sets the number of threads, even past the number of cores."""
    monkeypatch.setattr(threads, "_usable_cores", lambda: 64)
    yield tg.set_num_threads
    tg.set_num_threads(None)


def test_any_number_of_threads_gives_the_same_bits(use_threads):
    results = []
    for count in (1, 2, 5):
        use_threads(count)
        results.append(train().tobytes())
    assert len(set(results)) == 1


def test_skipping_zeros_in_the_data_changes_nothing():
    np.testing.assert_allclose(train(0.1), train(0.1, jit=False), atol=1e-6)


def test_two_trainings_at_once_do_not_disturb_each_other(use_threads):
    use_threads(2)
    with ThreadPoolExecutor(3) as pool:
        runs = [pool.submit(train) for _ in range(3)]
        assert {run.result(60).tobytes() for run in runs} == {train().tobytes()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_pool_trains_after_its_parent_did(use_threads):
    use_threads(2)
    expected = train()
    # Python 3.12 warns of any fork in a process that has threads.
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
        multiprocessing.get_context("fork").Pool(2) as pool,
    ):
        for weights in pool.map_async(train, [1.0, 1.0]).get(60):
            np.testing.assert_array_equal(weights, expected)


def test_the_number_of_threads_never_exceeds_the_cores(monkeypatch):
    monkeypatch.setenv("TINYGRAD_VN_THREADS", "1000")
    assert 1 <= tg.get_num_threads() <= os.cpu_count()
    monkeypatch.setenv("TINYGRAD_VN_THREADS", "many")
    with pytest.raises(ValueError, match="TINYGRAD_VN_THREADS"):
        tg.get_num_threads()


def test_the_tuner_follows_whichever_way_is_faster_now():
    choice = tuner.Tuner([10_000, 100_000], 110_000)
    for fastest in (tuner.NEVER, 0, tuner.NEVER):
        spent = {}
        while sum(spent.values()) < 2:
            bar, steps = choice.next(10**6)
            seconds = steps * (1e-4 if bar == fastest else 2e-4)
            choice.report(bar, steps, seconds)
            spent[bar] = spent.get(bar, 0) + seconds
        assert spent[fastest] > 0.85 * sum(spent.values())


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_a_training_step_compiles_for_arm(triple, monkeypatch, use_threads):
    class Compiled(BaseException):
        pass

    def compile_only(text, processor):
        raise Compiled(native.object_code(text, processor))

    machine = native.llvm.TargetMachine
    monkeypatch.setattr(machine, "emit_object", machine.emit_assembly)
    use_threads(2)
    monkeypatch.setattr(target, "host", lambda: target.Processor(triple, "generic", "+neon", 16))
    monkeypatch.setattr(native, "load", compile_only)
    with pytest.raises(Compiled, match=r"fmla(\.4s|\s+v\d+\.4s)"):
        train(0.1)
