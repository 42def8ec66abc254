import copy
import dataclasses
import pickle
import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

import tinygrad_vn as tg
from tinygrad_vn.compiler.trace.recording import Recording

SCALE = 2.0


@tg.jit
def scaled(x):
    return helper(x)


def helper(x):
    return SCALE * x


def counting(f):
    """`f` under jit, and a dict that gains the report of each program that it runs."""
    compiled, runs = tg.jit(f), {}

    def counted(*args, **kwargs):
        result = compiled(*args, **kwargs)
        assert compiled.report().compiled
        runs[id(compiled.report())] = compiled.report()
        return result

    return counted, runs


@pytest.mark.parametrize("wrap", [int, float, lambda n: np.full(3, n), lambda n: np.full(9000, n)])
def test_results_are_not_overwritten_by_later_calls(wrap):
    f, runs = counting(lambda x: x * 10)
    kept = [f(wrap(n)) for n in (1, 2, 3, 4)]
    assert [np.mean(x) for x in kept] == [10, 20, 30, 40]
    assert {type(x) for x in kept} == {type(wrap(1))}
    assert len(runs) <= 2


def test_new_shapes_dtypes_and_strides_compile_again():
    f, runs = counting(lambda x: np.tanh(x).sum(axis=0))
    wide = np.random.default_rng(0).normal(size=(200, 200))
    for _ in range(2):
        for x in (wide, wide.T, wide[:2], wide.astype(np.float32)):
            np.testing.assert_allclose(f(x), np.tanh(x).sum(axis=0), atol=1e-4, strict=True)
    assert len(runs) == 4


def test_arguments_and_results_may_be_nested():
    f = tg.jit(lambda p, *, mode: {"out": [p["a"] + p["b"][0], mode], "none": None})
    assert f({"a": 1.0, "b": (2.0,)}, mode="x") == {"out": [3, "x"], "none": None}
    assert f({"b": [5.0], "a": 1.0}, mode="y") == {"out": [6, "y"], "none": None}


def test_an_integer_may_steer_python():
    f = tg.jit(lambda x, n: sum(x for _ in range(n)))
    assert [f(2.0, n) for n in (1, 2, 3, 2)] == [2, 4, 6, 4]


def trained(compiled, optimizer):
    layers = [tg.nn.Dense(7, "tanh"), tg.nn.Dropout(0.3), tg.nn.Dense(3, "softmax")]
    model = tg.nn.Sequential(layers, input_shape=4, seed=0, dtype="float64")
    opt, rng = optimizer(model.parameters(), lr=0.1), np.random.default_rng(0)

    def step(x, y):
        opt.zero_grad()
        loss = tg.losses.categorical_crossentropy(model(x, training=True), y)
        loss.backward()
        opt.step()
        return loss

    step, runs = counting(step) if compiled else (step, [1])
    w, log = model.layers[0].w, []
    for i in range(12):
        log.append(step(rng.normal(size=(5, 4)), rng.integers(3, size=5)).data)
        if i == 2:
            opt.lr = 0.02
        if i == 4:
            w.data[0] = 0.5
        if i == 6:
            model.set_weights([array / 2 for array in model.get_weights()])
        if i % 3 == 0:
            log += [w.grad, model(np.ones(4)).data]
    assert len(runs) == 1
    return [*log, *(p.data for p in model.parameters()), *(p.grad for p in model.parameters())]


@pytest.mark.parametrize("optimizer", [tg.optim.SGD, tg.optim.AdamW])
def test_a_training_step_does_what_it_does_eagerly(optimizer):
    for ours, eager in zip(trained(True, optimizer), trained(False, optimizer), strict=True):
        np.testing.assert_allclose(ours, eager, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("start", [1.0, [1.0, 1.0]])
def test_gradients_add_up_from_call_to_call(start):
    w = tg.Value(start)
    f = tg.jit(lambda x: (w * x).sum().backward())
    f(2.0), f(3.0)
    (w * 4).sum().backward()
    f(1.0)
    assert np.all(w.grad == 10)
    w.zero_grad()
    f(1.0)
    assert np.all(w.grad == 1)


def test_a_live_array_follows_an_update_in_place_but_not_a_new_one():
    a, b = tg.Value([1.0]), tg.Value([1.0])

    @tg.jit
    def step():
        alias = a.data
        alias *= 2
        b.data = b.data * 2

    step()
    held = a.data, b.data
    step(), step()
    assert [x[0] for x in (*held, a.data, b.data)] == [8, 2, 8, 8]


def test_a_compiled_update_does_not_reach_a_recorded_pass():
    w = tg.Value([1.0, 2.0])

    @tg.jit
    def double():
        w.data *= 2

    double()
    loss = (w * w).sum()
    double()
    loss.backward()
    assert w.grad.tolist() == [4, 8]


def test_two_functions_share_a_leaf():
    w = tg.Value([1.0, 2.0])
    read = tg.jit(lambda: w.sum())

    @tg.jit
    def double():
        w.data *= 2

    assert [(double(), read().data)[1] for _ in range(4)] == [6, 12, 24, 48]


def test_values_as_arguments_get_their_own_gradients():
    f, runs = counting(lambda a, b: (a * b * b).sum().backward())
    pairs = [(tg.Value([n, 1.0]), tg.Value(2.0)) for n in range(5)]
    for a, b in pairs:
        f(a, b)
    assert [(a.grad[0], b.grad) for a, b in pairs] == [(4, 4 * (n + 1)) for n in range(5)]
    assert len(runs) == 2
    twice = tg.Value(2.0)
    f = tg.jit(lambda a, b: (a * b * b).sum().backward())
    f(tg.Value(1.0), tg.Value(1.0)), f(tg.Value(1.0), tg.Value(1.0))
    with pytest.warns(tg.UncompiledWarning, match="two names"):
        f(twice, twice)
    assert twice.grad == 12


def test_freezing_a_weight_is_noticed():
    a, b = tg.Value(1.0), tg.Value(1.0)
    f = tg.jit(lambda: (a * b).backward())
    f()
    a.requires_grad = False
    f()
    assert (a.grad, b.grad) == (1, 2)


def test_a_model_may_build_itself_in_the_first_call():
    def make():
        model = tg.nn.Sequential([tg.nn.Dense(2)], seed=0)

        def step(x):
            model(x).sum().backward()
            for p in model.parameters():
                p.data -= 0.1 * p.grad

        return model, step

    (ours, step), (eager, plain) = make(), make()
    step = tg.jit(step)
    for _ in range(3):
        step(np.ones((2, 3))), plain(np.ones((2, 3)))
    np.testing.assert_allclose(ours.get_weights()[0], eager.get_weights()[0], rtol=1e-6)


class TestNothingGoesStale:
    def test_an_item_of_a_dict(self):
        cfg = {"k": 2}
        f, runs = counting(lambda x: cfg["k"] * x)
        assert f(10.0) == 20
        for cfg["k"] in range(5, 40):
            assert f(10.0) == 10 * cfg["k"]
        assert len(runs) == 2

    def test_a_global_of_a_function_that_it_calls(self, monkeypatch):
        assert scaled(1.0) == 2
        monkeypatch.setitem(globals(), "SCALE", 7.0)
        assert scaled(1.0) == 7

    @pytest.mark.parametrize("size", [3, 10_000])
    @pytest.mark.parametrize("hold", [lambda x: [x], lambda x: (x,)])
    def test_an_array_changed_in_place(self, size, hold):
        box = hold(np.ones(size))
        f = tg.jit(lambda x: x * box[0].sum())
        for n in range(1, 4):
            box[0][:] = n
            assert f(1.0) == n * size

    def test_attributes_methods_and_properties(self):
        @dataclasses.dataclass(slots=True)
        class Settings:
            rate: float

        class Trainer:
            offset = 0

            def __init__(self):
                self.settings, self.log = Settings(1.0), []

            @property
            def rate(self):
                return self.settings.rate

            @tg.jit
            def step(self, x):
                return x * self.rate + self.offset

        trainer = Trainer()
        for n in range(30):
            trainer.log.append(n)
            trainer.settings.rate, Trainer.offset = float(n), n // 10
            assert trainer.step(2.0) == 2 * n + n // 10

    def test_a_list_that_grows_and_a_table_that_changes(self):
        terms, table = [1.0], pd.DataFrame({"a": [1.0, 2.0]})
        f, g = tg.jit(lambda x: x * sum(terms)), tg.jit(lambda x: x * table["a"].sum())
        with pytest.warns(tg.UncompiledWarning, match="`table`, a DataFrame"):
            assert (f(1.0), g(1.0)) == (1, 3)
        terms.append(2.0)
        table.loc[0, "a"] = 10
        assert (f(1.0), g(1.0)) == (3, 12)

    def test_the_closure_of_a_function_under_grad(self):
        k = 2.0
        f = tg.jit(tg.grad(lambda x: k * x * x))
        assert f(1.0) == 4
        k = 3.0
        assert f(1.0) == 6

    def test_what_never_stops_changing_runs_uncompiled(self):
        terms = []
        f = tg.jit(lambda x: x + len(terms))
        with pytest.warns(UserWarning, match="`terms` keeps changing"):
            for n in range(25):
                assert f(0.0) == n
                terms.append(n)


def branches(x):
    if x[0] > 0:
        return x
    return -x


def in_place(x):
    x += 1


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (branches, r"test_jit.py, line \d+ \(`if x\[0\] > 0:`\).*np\.where"),
        (lambda x: tg.Value(x).sum().item(), "outside"),
        (lambda x: float(x[0]), "outside"),
        (lambda x: x[x > 0], r"np\.where"),
        (in_place, "an argument would be changed"),
    ],
)
def test_what_could_not_be_repeated_is_refused(f, message):
    with pytest.raises(tg.TraceError, match=message):
        tg.jit(f)(np.ones(2))


def test_a_label_out_of_range_is_refused_at_every_call():
    z = tg.Value(np.zeros((2, 3)))

    @tg.jit
    def step(y):
        loss = tg.losses.categorical_crossentropy(z.softmax(), y)
        z.data += 1
        return loss

    step(np.array([0, 2]))
    with pytest.raises(ValueError, match="label 3"):
        step(np.array([0, 3]))
    assert (z.data == 1).all()


def test_transforms_nest_with_jit_in_any_order():
    def f(x):
        return np.sum(np.tanh(x) * x[::-1])

    x = np.array([0.3, -1.0, 2.0])
    compiled = tg.jit(f)
    compiled(x)
    np.testing.assert_allclose(tg.grad(compiled)(x), tg.grad(f)(x))
    np.testing.assert_allclose(tg.jit(tg.hessian(compiled))(x), tg.hessian(f)(x))


def test_backward_through_a_result_raises():
    w = tg.Value(3.0)
    with pytest.raises(RuntimeError, match="compiled function"):
        (tg.jit(lambda: w * w)() + w).backward()
    assert w.grad == 0


def test_a_function_too_long_to_compile_still_runs():
    def long(x):
        for _ in range(7000):
            x = x + 1
        return x

    with pytest.warns(tg.UncompiledWarning, match="too many operations.*tg.scan"):
        assert tg.jit(long)(np.zeros(2)).tolist() == [7000, 7000]


def test_threads_may_share_a_function():
    f = tg.jit(lambda x: np.tanh(x @ x).sum())
    inputs = [np.full((40, 40), n / 500) for n in range(100)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(
            list(pool.map(f, inputs)), [np.tanh(x @ x).sum() for x in inputs]
        )


def test_a_compiled_function_can_be_pickled_and_copied():
    assert pickle.loads(pickle.dumps(scaled))(1.0) == 2
    assert copy.deepcopy(tg.jit(np.exp))(0.0) == 1


def test_the_report_tells_of_the_latest_call():
    f = tg.jit(lambda a: np.exp(np.linalg.inv(a)) * 2)
    assert repr(f.report()) == "Not compiled, because it has not been called yet."
    f(np.eye(2))
    first = f.report()
    assert (first.compiled, first.reason, first.numpy_calls) == (True, None, 1)
    assert first.kernels > 0 and first.seconds > 0
    assert re.fullmatch(r"Compiled in [\d.]+ s: \d native kernels? and 1 NumPy call\.", str(first))
    tg.grad(lambda a: f(a).sum())(np.eye(2))
    assert not f.report().compiled and "transform" in f.report().reason
    f(np.eye(2))
    assert f.report() is first


def test_other_threads_see_real_numbers_while_a_call_is_recorded(monkeypatch):
    w, seen, finish = tg.Value([1.0, 2.0]), [], Recording._finish

    def look(*args):
        with ThreadPoolExecutor(1) as pool:
            seen.append(pool.submit(lambda: (w * 1).data.tolist()).result())
        finish(*args)

    monkeypatch.setattr(Recording, "_finish", look)
    tg.jit(lambda: w.apply_in_place(np.add, 1.0))()
    assert (seen, w.data.tolist()) == ([[1, 2]], [2, 3])


def test_a_numpy_integer_argument_may_change():
    table = np.arange(5.0) * 10
    f = tg.jit(lambda k, x: (table[k], x * k))
    assert [f(k, 2.0) for k in np.arange(4)] == [(10 * k, 2 * k) for k in range(4)]


@pytest.mark.parametrize("f", [np.real, np.conj, np.linalg.norm, np.var, lambda z: np.vdot(z, z)])
def test_complex_numbers_on_the_way_keep_their_meaning(f):
    def g(x):
        return f(np.fft.fft(x))

    x = np.array([[1.0, 2, 4], [3, 0, 1]])
    with warnings.catch_warnings(action="ignore", category=tg.UncompiledWarning):
        np.testing.assert_allclose(tg.jit(g)(x[0]), g(x[0]), strict=True)
    np.testing.assert_allclose(tg.vmap(g)(x), [*map(g, x)], strict=True)
