"""Ordinary code that a compiler could easily get wrong in silence."""

import collections
import configparser
import dataclasses
import functools
import io
import itertools
import numbers
import operator
import random
import re
import sys
import time
import types
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

import tinygrad_vn as tg
from tinygrad_vn.compiler.trace.recording import Recording


def agree(scenario, because=None):
    """Run `scenario(wrap)` compiled and eagerly. With `because`, expect one such warning."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        ours = scenario(tg.jit)
    messages = [str(warning.message) for warning in caught]
    assert len(messages) == bool(because), messages
    assert not because or re.search(because, messages[0]), messages
    assert repr(ours) == repr(scenario(lambda f: f))


def calls(f, *arguments):
    """A scenario that calls `f` on each argument, or tuple of arguments, in turn."""

    def scenario(wrap):
        wrapped = wrap(f)
        return [wrapped(*x) if type(x) is tuple else wrapped(x) for x in arguments]

    return scenario


def an_attribute_that_is_added_later():
    cfg = types.SimpleNamespace()
    return lambda x: x * getattr(cfg, "k", 1.0), lambda: setattr(cfg, "k", 5.0)


def a_bound_method_of_a_dict():
    get = (cfg := {"k": 2.0}).get
    return lambda x: x * get("k"), lambda: cfg.update(k=5.0)


def the_order_of_a_dict():
    cfg = {"a": 1.0, "b": 2.0}
    return lambda x: x * next(iter(cfg.values())), lambda: cfg.update(a=cfg.pop("a"))


def an_attribute_of_a_list():
    class Layers(list):
        k = 2.0

    layers = Layers()
    return lambda x: x * layers.k, lambda: setattr(layers, "k", 5.0)


def an_attribute_of_a_function():
    def f(x):
        return x * f.k

    f.k = 2.0
    return f, lambda: setattr(f, "k", 5.0)


def a_method_that_is_replaced():
    class Net:
        def act(self, x):
            return x

    net = Net()
    return lambda x: net.act(x), lambda: setattr(Net, "act", lambda _, x: -x)


def an_attribute_that_a_subclass_gains():
    class Base:
        k = 2.0

    class Sub(Base):
        pass

    sub = Sub()
    return lambda x: x * sub.k, lambda: setattr(Sub, "k", 5.0)


def code_that_is_reloaded():
    def helper(x):
        return x

    return lambda x: helper(x), lambda: setattr(helper, "__code__", (lambda x: -x).__code__)


def an_item_of_a_dict_with_attributes():
    class Settings(dict):
        __getattr__ = dict.__getitem__

    cfg = Settings(k=2.0)
    return lambda x: x * cfg.k, lambda: cfg.update(k=5.0)


def a_decorator_written_as_a_class():
    class Scaled:
        def __init__(self, f):
            self.__wrapped__, self.k = f, 2.0

        def __call__(self, x):
            return self.k * self.__wrapped__(x)

    f = Scaled(abs)
    return f, lambda: setattr(f, "k", 5.0)


@pytest.mark.parametrize(
    "make",
    [
        an_attribute_that_is_added_later,
        a_bound_method_of_a_dict,
        the_order_of_a_dict,
        an_attribute_of_a_list,
        an_attribute_of_a_function,
        a_method_that_is_replaced,
        a_decorator_written_as_a_class,
        an_attribute_that_a_subclass_gains,
        code_that_is_reloaded,
        an_item_of_a_dict_with_attributes,
    ],
)
def test_a_change_is_noticed_in(make):
    f, change = make()
    compiled = tg.jit(f)
    first = compiled(3.0)
    change()
    assert compiled(3.0) == f(3.0) != first


def test_a_module_that_is_imported_inside_does_not_go_stale(monkeypatch):
    monkeypatch.setitem(sys.modules, "my_settings", module := types.ModuleType("my_settings"))

    @tg.jit
    def f(x):
        from my_settings import K

        return K * x

    assert [f(1.0) for module.K in (2.0, 3.0)] == [2, 3]


def _parser():
    parser = configparser.ConfigParser()
    parser["s"] = {}
    return parser["s"]


@pytest.mark.parametrize(
    ("make", "key"),
    [
        (collections.ChainMap, "k"),
        (collections.UserDict, "k"),
        (_parser, "k"),
        (lambda: scipy.sparse.lil_array((1, 1)), (0, 0)),
        (lambda: pd.Series([0.0], dtype=object), 0),
        (lambda: np.empty(1, object), 0),
        (lambda: bytearray(1), 0),
    ],
)
@pytest.mark.parametrize("inside_a_list", [False, True])
def test_an_object_that_is_not_understood_is_never_taken_as_fixed(make, key, inside_a_list):
    def scenario(wrap):
        store, results = make(), []
        stores, kind = [store], str if make is _parser else int
        f = (
            (lambda x: x * float(stores[0][key]))
            if inside_a_list
            else lambda x: x * float(store[key])
        )
        f = wrap(f)
        for store[key] in map(kind, (2, 3, 4)):
            results.append(f(1.0))
        return results

    agree(scenario, "it uses `store")


@pytest.mark.parametrize(
    "make",
    [
        lambda: itertools.count().__next__,
        lambda: random.Random(0).random,
        lambda: np.random.default_rng(0).normal,
        lambda: np.random.RandomState(0).rand,
        lambda: functools.partial(scipy.stats.norm.rvs, random_state=np.random.default_rng(0)),
        lambda: io.StringIO("1\n2\n3\n").readline,
    ],
)
def test_a_source_of_new_numbers_moves_on_once_in_each_call(make):
    def scenario(wrap):
        draw = make()
        return calls(lambda x: x + float(draw()), 0.0, 0.0, 0.0)(wrap)

    agree(scenario, "it uses `draw")


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + random.random(),
        lambda x: x + np.random.normal(),  # noqa: NPY002
        lambda x: x + np.random.default_rng().normal(),
        lambda x: (lambda xp: x + xp.random.default_rng().normal())(np),
        lambda x: x + scipy.stats.norm.rvs(),
        lambda x: x + time.perf_counter_ns(),
        lambda x: tg.nn.Dense(1)(np.ones((1, 1)) + x).sum().data,
    ],
)
def test_chance_and_clocks_give_new_numbers(f):
    f = tg.jit(f)
    with pytest.warns(tg.UncompiledWarning) as caught:
        assert len({f(0.0) for _ in range(4)}) == 4
    assert (len(caught), caught[0].filename, f.report().compiled) == (1, __file__, False)


data = pd.DataFrame({"a": [1.0]})


def test_what_a_step_does_not_use_may_be_anything_and_may_change(capsys):
    class Warm(tg.nn.Module):
        def __init__(self):
            self.rng, self.heat = np.random.default_rng(0), 1.0
            self.w = tg.Value(self.rng.normal(size=2))

        def forward(self, x):
            return x * self.w / self.heat

    @dataclasses.dataclass
    class Trainer:
        layer: Warm
        cfg: dict
        losses: list
        log: list

    t = Trainer(Warm(), {"load": 2.0, "out": Path("runs")}, [], [])

    @tg.jit
    def step(x):
        loss = tg.losses.mse(t.layer(np.log(x)), x) * t.cfg["load"]
        print(
            f"{loss:.1f}",
        )
        return loss

    for _ in range(30):
        t.layer.heat *= 0.9
        t.losses.append(step(np.full(2, 2.0)).item())
        t.log.append(step.__wrapped__(np.full(2, 2.0)).item())
    assert step.report().compiled
    assert t.losses == pytest.approx(t.log)


def test_a_file_is_read_at_every_call(tmp_path):
    def scenario(wrap):
        f = wrap(lambda x: x * len(path.read_bytes()))
        return [f(1.0) for n in (1, 2, 3) if path.write_bytes(bytes(n))]

    path = tmp_path / "rate"
    agree(scenario, "file")


def test_a_rate_that_is_refused_eagerly_is_refused_at_any_call():
    optimizer = tg.optim.SGD()
    assign = tg.jit(lambda lr: setattr(optimizer, "lr", lr))
    assign(0.5)
    with pytest.raises(ValueError, match="learning rate"):
        assign(-1.0)
    assert optimizer.lr == 0.5


def test_a_global_that_shares_its_name_with_an_attribute_does_no_harm():
    w = tg.Value(1.0)

    @tg.jit
    def step():
        w.data -= 0.25

    step()
    assert (w.data, step.report().compiled) == (0.75, True)


@pytest.mark.parametrize("folder", [".local/lib/python3/site-packages", "lib/dist-packages"])
def test_an_installed_package_matters_only_where_it_is_used(folder, monkeypatch):
    plt, drawn = types.ModuleType("some_plots"), []
    plt.__file__, plt.plot = f"/somewhere/{folder}/some_plots.py", drawn.append
    monkeypatch.setitem(sys.modules, "some_plots", plt)

    @tg.jit
    def f(x, show):
        if show:
            plt.plot(x)
        return 2 * x

    assert (f(1.0, False), f.report().compiled) == (2, True)
    with pytest.warns(tg.UncompiledWarning, match="`plt`"):
        assert (f(2.0, True), f(3.0, True), drawn) == (4, 6, [2, 3])


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda x: x[np.flatnonzero(x > 5)].sum(), "flatnonzero"),
        (lambda x: x[np.where(x > 5)].sum(), "nonzero"),
        (lambda x: len(np.argwhere(x > 5)), "argwhere"),
        (lambda x: np.unique(x // 7).sum(), "unique"),
        (lambda x: len(np.bincount(x.astype(int))), "bincount"),
        (lambda x: np.extract(x > 5, x).sum(), "extract"),
        (lambda x: np.trim_zeros(x - 1).size, "trim_zeros"),
        (lambda x: abs(np.linalg.eigvals(np.eye(2) * x[1] + (x[1] - 2) * TURN)).max(), "eigvals"),
    ],
)
def test_a_size_or_a_dtype_that_depends_on_the_data_is_never_fixed(f, name):
    agree(calls(f, np.array([1.0, 2, 3]), np.array([1.0, 7, 9])), f"np.*{name}")


TURN = np.array([[0.0, -1], [1, 0]])
POSITIVE = tg.Op("positive_part", lambda x: np.array([y for y in x.tolist() if y > 0]), None)


def test_an_op_whose_result_changes_size_is_left_to_python():
    agree(calls(lambda x: len(POSITIVE(x)), np.ones(2), TURN[1]), "NumPy call failed")


def test_text_made_from_a_number_follows_the_number():
    table = {"l1": 1.0, "l2": 2.0, "0.5": 3.0}
    agree(calls(lambda x, k: x * table.get(f"l{k}", 0.0), (1.0, 1), (1.0, 2), (1.0, 1)))
    agree(calls(lambda x: table.get(str(x), 0.0), 0.5, 1.5), "makes text")


def test_print_shows_the_numbers_of_the_recorded_call(capsys):
    @tg.jit
    def f(x):
        print(f"{x:.1f}", x * 2)
        return x

    assert (f(1.0), f(2.0), f.report().compiled) == (1, 2, True)
    assert capsys.readouterr().out == "1.0 2.0\n"


@pytest.mark.parametrize(
    "f",
    [
        lambda a, b: (a > 0) + (b > 0),
        lambda a, b: -(a > 0) - ((a > 1) & (b > 1)),
        lambda a, b: ((a > 1) | (b > 3), a == b, abs(-a), +b),
        lambda a, b: (a / b, a // b, a % -b, divmod(a, b), a * 0.5),
        lambda a, b: (np.add(a, b), np.float32(0.1) * a, np.exp(a * 0)),
    ],
)
@pytest.mark.parametrize("kind", [int, float])
def test_python_numbers_follow_pythons_rules(f, kind):
    agree(calls(f, *[(kind(a), kind(b)) for a, b in ((1, 2), (3, 4), (-7, 2), (5, 5))]))


@pytest.mark.parametrize(
    ("f", "error"),
    [(lambda x: 1 / x, ZeroDivisionError), (lambda x: 10.0 ** (400 - 399 * x), OverflowError)],
)
def test_an_error_of_pythons_is_raised_at_any_call(f, error):
    f = tg.jit(f)
    assert f(1.0) in (1, 10)
    with pytest.raises(error):
        f(0.0)
    assert f(1.0) and f.report().compiled


def test_a_numpy_scalar_keeps_its_precision():
    x, t = np.array([1, 2], np.float32), np.array([1.7e9, 1.7e9 + 10])
    for f in (lambda x, t: x + t[1] - t[0], lambda x, t: (tg.Value(x) + t[1] - t[0]).data):
        assert tg.jit(f)(x, t).tolist() == f(x, t).tolist() == [11, 12]
    agree(calls(lambda x, s: (x * s, s + 1), (x, 0.1), (x, np.float64(0.1)), (x, np.array(0.1))))


@pytest.mark.parametrize(
    "test",
    [
        np.isscalar,
        np.iterable,
        lambda s: isinstance(s, float),
        lambda s: isinstance(s, np.ndarray),
        lambda s: isinstance(s, numbers.Number),
    ],
)
def test_a_stand_in_passes_for_what_it_stands_for(test):
    agree(calls(lambda s: 3 * s if test(s) else 3 + s, 2.0, np.float32(2), np.ones(2)))


@pytest.mark.parametrize(
    ("f", "because"),
    [
        (lambda s: 3 * s if type(s) is float else 3 + s, "`type`"),
        (lambda s: 3 * s if hasattr(s, "shape") else 3 + s, "`hasattr`"),
        (lambda s: 3 * s if getattr(s, "is_integer", None) else 3 + s, "catches an error"),
    ],
)
def test_a_question_that_a_stand_in_cannot_answer_is_left_to_python(f, because):
    agree(calls(f, 2.0, 5.0), because)


def inverse_or_zero(a):
    try:
        return np.linalg.inv(a).sum()
    except np.linalg.LinAlgError:
        return 0.0


def is_positive_definite(a):
    try:
        np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return False
    return True


def number_or_nothing(a):
    try:
        return float(a.sum())
    except TypeError:
        return None


@pytest.mark.parametrize("f", [inverse_or_zero, is_positive_definite, number_or_nothing])
@pytest.mark.parametrize("order", [1, -1])
def test_a_function_that_catches_errors_takes_the_branch_for_each_call(f, order):
    agree(calls(f, *[np.eye(2), np.zeros((2, 2))][::order]), "error|failed")


def test_a_function_that_asks_whether_it_is_training_is_compiled_for_each_answer():
    class Half(tg.nn.Module):
        @tg.jit
        def scale(self, x):
            return x / 2 if self.training else x + 0

        def forward(self, x):
            return tg.Value(self.scale(x.data))

    model = tg.nn.Sequential([Half()], input_shape=1)
    assert [model([4.0], training=on).item() for on in (True, False, True)] == [2, 4, 2]


def test_a_hidden_state_that_starts_as_none_is_carried_on():
    def scenario(wrap):
        cell, w = types.SimpleNamespace(h=None), tg.Value(2.0)

        @wrap
        def step(x):
            cell.h = w * x if cell.h is None else cell.h + x
            return cell.h.data

        return [step(1.0) for _ in range(4)]

    agree(scenario, "computed outside")


def running_mean(x, s):
    s.items.append(x)
    return sum(s.items) / len(s.items)


def late_decay(x, s):
    s.t += 1
    return x if s.t < 100 else x / 2


def lazy_momentum(x, s):
    s.moments["x"] = s.moments.get("x", 0) + x


def overwritten(x, s):
    s.buffer[0] += 1
    return x * s.buffer[0]


def new_attribute(x, s):
    s.last = x * 2


def new_global(x, s):
    global LAST
    LAST = x * 2


@pytest.mark.parametrize(
    "f", [running_mean, late_decay, lazy_momentum, overwritten, new_attribute, new_global]
)
def test_a_write_to_outside_state_happens_once_in_every_call(f):
    def scenario(wrap):
        state = types.SimpleNamespace(items=[], t=97, moments={}, buffer=np.zeros(1))
        results = calls(f, *[(float(n), state) for n in range(5)])(wrap)
        return results, state, globals().pop("LAST", None)

    agree(scenario, "it changes `")


def test_a_log_gets_an_entry_for_each_call():
    def scenario(wrap):
        log, w = [], tg.Value(1.0)
        calls(lambda x: log.append((w * x).data), *map(float, range(50)))(wrap)
        return log

    agree(scenario, "changes `log`")


def test_a_function_may_fill_a_cache_in_its_first_call():
    cache = {}

    @tg.jit
    def f(x):
        if len(x) not in cache:
            cache[len(x)] = np.arange(len(x))
        return x @ cache[len(x)]

    assert ([f(np.ones(3)) for _ in range(3)], f.report().compiled) == ([3, 3, 3], True)


def test_a_call_that_falls_back_to_python_acts_only_once():
    def scenario(wrap):
        model, log = tg.nn.Sequential([tg.nn.Dense(2)], seed=0), []

        @wrap
        def step(x):
            log.append(len(log))
            model(x).sum().backward()
            for p in model.parameters():
                p.data -= p.grad
            return object()

        step(np.ones((2, 3)))
        step(np.ones((2, 3)))
        return log, model.get_weights()

    agree(scenario, "changes `log`")


def test_a_dict_argument_that_the_function_assigns_to_changes():
    params = {"w": np.ones(2)}
    f = tg.jit(lambda p: p.update(w=p["w"] * 2))
    with pytest.warns(tg.UncompiledWarning, match="changes a list or a dict"):
        f(params), f(params)
    assert params["w"].tolist() == [4, 4]


def test_subclasses_of_dict_keep_their_type():
    agree(calls(lambda d: d["absent"] + 1, collections.defaultdict(float)), "subclass")
    agree(calls(lambda x: collections.OrderedDict(a=x), 1.0), "subclass")


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_second_name_for_a_weight_sees_its_update(as_argument):
    def scenario(wrap):
        w = tg.Value([1.0])
        alias = np.ones(1) if as_argument else w.data

        @wrap
        def step(x):
            w.data *= 2
            return x.sum() + alias.sum()

        return [step(np.ones(1)), step(np.ones(1)), step(w.data if as_argument else np.ones(1))]

    agree(scenario, "another name")


def test_a_result_that_is_an_outside_array_is_that_array():
    w, table = tg.Value([1.0, 2.0]), np.ones(2)

    @tg.jit
    def f(x):
        w.data *= 2
        return x, w.data, table, (y := x + 1), y

    for x in (np.ones(2), np.zeros(2)):
        results = f(x)
        assert all(map(operator.is_, results, (x, w.data, table, results[4])))
    assert f.report().compiled


def test_a_view_that_is_returned_stays_a_view():
    def scenario(wrap):
        wrap(lambda x: x[1:])(x := np.zeros(2))[0] = 5
        return x

    agree(scenario)


def test_a_returned_value_has_its_gradient():
    w = tg.Value([1.0, 2.0])

    @tg.jit
    def f(x):
        h = w * x
        (h * h).sum().backward()
        return h

    assert [f(x).grad.tolist() for x in (1.0, 2.0)] == [[2, 4], [4, 8]]


def test_a_leaf_that_is_made_inside_and_returned_has_its_gradient():
    @tg.jit
    def f(x):
        v = tg.Value(x)
        (v * v).backward()
        return v

    assert [f(x).grad for x in (1.0, 2.0)] == [2, 4]


@pytest.mark.parametrize(
    ("f", "because"),
    [
        (lambda n: 2**n, None),
        (lambda n: n * n * n * 10**13, "very large integer"),
        (lambda n: np.array([5, 200], np.uint8) < n, None),
        (lambda n: {2: "two", 70: "seventy"}.get(n), None),
        (lambda n: f"n = {n + 0.5}", None),
        (lambda n: np.fft.fft(np.ones(2) * n, n).size, None),
    ],
)
def test_an_integer_that_changes_stays_a_python_integer(f, because):
    agree(calls(f, 1, 2, 70, 300), because)


def test_integers_that_never_repeat_soon_stop_being_compiled(monkeypatch):
    weights, recorded = [tg.Value(float(n)) for n in range(100)], []
    run = Recording.run
    monkeypatch.setattr(Recording, "run", lambda *args: recorded.append(1) or run(*args))
    f = lambda picks: sum(weights[i] for i in picks).data  # noqa: E731
    agree(calls(f, *([n, n + 1] for n in range(99))), "an integer argument keeps changing")
    assert len(recorded) <= 10


def test_a_python_bool_comes_back_as_one():
    assert tg.jit(lambda x: np.allclose(x, 1))(np.ones(2)) is True


def clip_into(g):
    np.clip(g, -3, 3, out=g)


def clip_by_mask(g):
    g[g > 3] = 3


def set_a_row(g):
    g[0] = g[1] * 2


def set_all(g):
    g[:] = g / 2


def floor_in_place(g):
    g //= 4


def change_copies(g):
    for other in (+g, g.flatten(), g.copy(order="C")):
        other *= 0


@pytest.mark.parametrize(
    "edit",
    [
        *(clip_into, clip_by_mask, set_a_row, set_all, floor_in_place, change_copies),
        lambda g: g.fill(1),
        lambda g: np.multiply(g, 2, out=g),
    ],
)
def test_a_gradient_may_be_edited_in_place(edit):
    def scenario(wrap):
        w = tg.Value([[1.0, 2.0], [3.0, 4.0]])

        @wrap
        def step(x):
            w.zero_grad()
            (w * w * x).sum().backward()
            edit(w.grad)
            w.data -= w.grad / 4

        step(1.0), step(2.0)
        return w.data, w.grad

    agree(scenario)


def test_a_numpy_function_cannot_write_into_a_weight_while_recording():
    w = tg.Value(np.ones((2, 2)))
    with pytest.raises(tg.TraceError, match="in place"):
        tg.jit(lambda: np.copyto(w.data, 0))()
    assert (w.data == 1).all()


def test_floats_cannot_be_added_into_integers():
    def f(x):
        y = x.copy()
        y += 0.5

    with pytest.raises(TypeError, match="Cannot cast"):
        tg.jit(f)(np.ones(2, np.int64))


def test_tracers_have_the_usual_attributes():
    def f(x):
        return x.nbytes, x.any(0, keepdims=True), 1 << x, np.argmax(a=x)

    agree(lambda wrap: wrap(f)(np.array([[0, 1], [0, 2]])))


class TestFitWithUserCode:
    @staticmethod
    def weights(forward, jit, loss="mse", callbacks=()):
        layer = type("Layer", (tg.nn.Module,), {"forward": forward, "__module__": __name__})()
        model = tg.nn.Sequential([tg.nn.Dense(1), layer], input_shape=2, seed=0, dtype="float64")
        model.compile(loss=loss, optimizer=tg.optim.SGD(lr=0.01))
        X = np.arange(8.0).reshape(4, 2) / 8
        model.fit(X, X[:, :1], epochs=3, batch_size=2, verbose=0, jit=jit, callbacks=callbacks)
        return model.get_weights()[0]

    def test_noise_is_drawn_anew(self):
        def run(jit):
            rng = np.random.default_rng(0)
            return self.weights(lambda _, x: x + rng.normal(), jit)

        with pytest.warns(tg.UncompiledWarning, match="`rng`"):
            np.testing.assert_allclose(run(True), run(False))

    def test_a_counter_goes_on_counting(self):
        def run(jit):
            count = 0

            def forward(self, x):
                nonlocal count
                count += self.training
                return x / (1 + count)

            return self.weights(forward, jit)

        with pytest.warns(tg.UncompiledWarning):
            np.testing.assert_allclose(run(True), run(False))

    def test_a_hidden_state_that_starts_as_none_is_carried_on(self):
        def run(jit):
            h = None

            def forward(self, x):
                nonlocal h
                out = x if h is None else x + h
                if self.training:
                    h = x.detach()
                return out

            return self.weights(forward, jit)

        with pytest.warns(tg.UncompiledWarning):
            np.testing.assert_allclose(run(True), run(False))

    @pytest.mark.parametrize("make", [np.array, tg.Value])
    def test_a_callback_may_change_what_the_loss_uses(self, make):
        def run(jit):
            scale = make([1.0])

            def anneal(*_):
                (scale.data if make is tg.Value else scale)[0] *= 2

            def loss(prediction, y):
                return (scale * (prediction - y) ** 2).mean()

            return self.weights(lambda _, x: x, jit, loss, [anneal])

        np.testing.assert_allclose(run(True), run(False))
