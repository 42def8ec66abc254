"""Ordinary code that a compiler could easily get wrong in silence."""

import collections
import itertools
import sys
import types

import numpy as np
import pytest

import tinygrad_vn as tg


def agree(scenario):
    """Run `scenario(wrap)` compiled and eagerly."""
    np.testing.assert_equal(scenario(tg.jit), scenario(lambda f: f))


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


def test_an_iterator_moves_on_at_each_call():
    numbers = itertools.count()
    f = tg.jit(lambda x: x + next(numbers))
    assert [f(0.0) for _ in range(3)] == [0, 1, 2]


def test_a_hidden_state_that_starts_as_none_is_carried_on():
    def scenario(wrap):
        cell, w = types.SimpleNamespace(h=None), tg.Value(2.0)

        @wrap
        def step(x):
            cell.h = w * x if cell.h is None else cell.h + x
            return cell.h.data

        return [step(1.0) for _ in range(4)]

    agree(scenario)


def running_mean(x, s):
    s.items.append(x)
    return sum(s.items) / len(s.items)


def late_decay(x, s):
    s.t += 1
    return x if s.t < 100 else x / 2


def lazy_momentum(x, s):
    s.moments["x"] = s.moments.get("x", 0) + x


def shuffled(x, s):
    return x[np.random.default_rng().permutation(len(x))]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (running_mean, "changes and uses `.*items`"),
        (late_decay, r"changes and uses `.*\.t`"),
        (lazy_momentum, r"assigns to `.*moments\['x'\]`"),
        (shuffled, "random numbers"),
    ],
)
def test_state_that_shows_only_in_later_calls_is_refused_and_undone(f, message):
    state = types.SimpleNamespace(items=[], t=0, moments={})
    with pytest.raises(tg.TraceError, match=message):
        tg.jit(f)(np.arange(30.0), state)
    assert vars(state) == {"items": [], "t": 0, "moments": {}}


def test_a_log_gets_the_numbers_of_the_recorded_call_once():
    log = []
    tg.jit(lambda x: log.append(x * 2))(3.0)
    assert [(type(x), x) for x in log] == [(float, 6)]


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
        return log, model.get_weights()

    agree(scenario)


def test_a_dict_argument_that_the_function_assigns_to_changes():
    params = {"w": np.ones(2)}
    f = tg.jit(lambda p: p.update(w=p["w"] * 2))
    f(params), f(params)
    assert params["w"].tolist() == [4, 4]


def test_subclasses_of_dict_keep_their_type():
    assert tg.jit(lambda d: d["absent"] + 1)(collections.defaultdict(float)) == 1
    assert type(tg.jit(lambda x: collections.OrderedDict(a=x))(1.0)) is collections.OrderedDict


def test_a_second_name_for_a_weight_sees_its_update():
    w = tg.Value([1.0])
    alias = w.data

    @tg.jit
    def step():
        w.data *= 2
        return alias.sum()

    assert [step() for _ in range(3)] == [2, 4, 8]


def test_a_leaf_that_is_made_inside_and_returned_has_its_gradient():
    @tg.jit
    def f(x):
        v = tg.Value(x)
        (v * v).backward()
        return v

    assert [f(x).grad for x in (1.0, 2.0)] == [2, 4]


@pytest.mark.parametrize(
    "f",
    [
        lambda n: 2**n,
        lambda n: n * n * n * 10**13,
        lambda n: np.array([5, 200], np.uint8) < n,
        lambda n: {2: "two", 70: "seventy"}.get(n),
        lambda n: f"n = {n + 0.5}",
    ],
)
def test_an_integer_that_changes_stays_a_python_integer(f):
    agree(lambda wrap: [*map(wrap(f), (1, 2, 70, 300))])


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

    with pytest.raises(TypeError, match="float64 in place of int64"):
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

    def test_noise_is_refused(self):
        rng = np.random.default_rng(0)
        with pytest.raises(tg.TraceError, match="draws from `rng`"):
            self.weights(lambda _, x: x + rng.normal(), True)

    def test_a_counter_goes_on_counting(self):
        def run(jit):
            count = 0

            def forward(self, x):
                nonlocal count
                count += self.training
                return x / (1 + count)

            return self.weights(forward, jit)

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
