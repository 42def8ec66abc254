import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from op_table import CASES, NAMES, sample
from plain_loops import assert_close, looped

import tinygrad_vn as tg

X = np.random.default_rng(0).normal(size=(4, 3))


@pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)
def test_every_row_of_the_table_equals_the_loop_with_its_gradient_inside_and_outside(row, shapes):
    samples = [sample(row, shapes, seed) for seed in range(3)]
    stacks = [np.stack(column) for column in zip(*samples, strict=True)]
    count, every = len(shapes), tuple(range(len(shapes)))
    alone = [tuple(0 if i == j else None for j in every) for i in every] if count > 1 else []
    if row.op in ("full_like", "pad"):
        alone = alone[:1]  # NumPy hands these calls over only for their first argument.

    def total(f):
        return lambda *xs: np.sum(np.sin(f(*xs)))

    for axes in [(0,) * count, *alone]:
        args = [x if axis == 0 else x[0] for x, axis in zip(stacks, axes, strict=True)]
        for how in (
            lambda over, axes=axes: over(row.function, axes),
            lambda over, axes=axes: over(tg.grad(total(row.function), every), axes),
            lambda over, axes=axes: tg.grad(total(over(row.function, axes)), every),
        ):
            assert_close(how(tg.vmap)(*args), how(looped)(*args))


@given(st.data())
def test_any_index_picks_and_scatters_as_it_does_for_one_sample(data):
    shape, picked = (3, 2, 4), data.draw(hnp.array_shapes(min_dims=0, max_dims=2, max_side=3))
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    for _ in range(30):
        kinds = rng.choice(["slice", "int", "fixed", "mapped"], 3)
        extra, at = rng.choice([None, ..., "neither"]), rng.integers(4)
        numbers = rng.integers(-2, 2, (5, 3, *picked))

        def f(x, own, kinds=kinds, extra=extra, at=at, numbers=numbers):
            parts = [
                {
                    "slice": slice(None, None, -1),
                    "int": 1,
                    "fixed": numbers[0, i],
                    "mapped": own[i],
                }[k]
                for i, k in enumerate(kinds)
            ]
            parts[at:at] = [] if extra == "neither" else [extra]
            y, pull = tg.vjp(lambda x: x[tuple(parts)], x)
            return y, pull(np.sin(y))

        x = rng.normal(size=(5, *shape))
        assert_close(tg.vmap(f)(x, numbers), looped(f)(x, numbers))
        assert_close(tg.vmap(f, (None, 0))(x[0], numbers), looped(f, (None, 0))(x[0], numbers))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (np.argmax(x), np.argmin(x, 0, keepdims=True), np.argsort(x), (x > 0).any()),
        lambda x: (np.searchsorted([0.0, 1.0], x), np.isclose(x, 0.1, atol=1), np.fft.fft(x)),
        lambda x: (np.argmax(a=x), np.any(x > 0, where=X[0] > 0)),
        lambda x: {"a": ~(x > 0) & (x < 1), "b": [2.0, x[np.argmax(x)]]},
    ],
)
def test_functions_with_no_derivative_and_nested_results(f):
    assert_close(tg.vmap(f)(X), looped(f)(X))


@pytest.mark.parametrize("axes", [1, -1, (0, None), (None, 1), (1, 1)])
def test_samples_may_lie_along_any_axis(axes):
    def f(a, b):
        return np.outer(a, b).sum(0)

    assert_close(tg.vmap(f, axes)(X, X + 1), looped(f, axes)(X, X + 1))


def test_nested_calls_keep_their_axes_apart_also_through_a_closure():
    def table(over):
        return lambda a, b: over(lambda x: over(lambda y: np.sin(x * y).sum())(b))(a)

    for how in (lambda f: f, lambda f: tg.hessian(lambda a, b: (f(a, b) ** 2).sum(), (0, 1))):
        assert_close(how(table(tg.vmap))(X, X[:2]), how(table(looped))(X, X[:2]))


def test_a_users_op_that_takes_only_one_real_sample():
    gram = tg.Op(
        "gram",
        lambda a: np.array(a) @ np.array(a).T,
        lambda g, out, a: (g + g.T) @ a,
        kind="opaque",
    )
    scale = tg.Op("scale", lambda x, by: x * by, lambda out, x, by: by)

    def f(x):
        return np.sin(gram(scale(x, by=X))).sum()

    for how in (lambda over: over(tg.grad(f)), lambda over: tg.grad(lambda x: over(f)(x).sum())):
        assert_close(how(tg.vmap)(X), how(looped)(X))


def test_a_jacobian_allows_a_rule_that_takes_only_real_arrays():
    twice = tg.Op("twice", lambda x: 2 * x, lambda g, out, x: 2 * np.array(g), kind="opaque")
    assert_close(tg.jacobian(twice)(X[0]), 2 * np.eye(3))


def test_each_sample_gets_its_own_gradient_through_a_model_and_a_loss():
    model, labels = tg.MLP([3, 5, 2], seed=0, dtype="float64"), np.array([0, 1, 1, 0])

    def loss(x, y):
        return tg.losses.categorical_crossentropy(model(x), y)

    with tg.no_grad():
        assert_close(tg.vmap(tg.grad(loss))(X, labels), looped(tg.grad(loss))(X, labels))
    tg.vmap(loss)(X, labels).mean().backward()
    found = [p.grad.copy() for p in model.parameters()]
    model.zero_grad()
    loss(X, labels).backward()
    assert_close(found, [p.grad for p in model.parameters()])
    with pytest.raises(ValueError, match="label 7 is not one of the class numbers"):
        tg.vmap(loss)(X, np.array([0, 1, 7, 0]))


def test_dropout_gives_each_sample_its_own_mask():
    model = tg.nn.Sequential([tg.nn.Dropout(0.5)], input_shape=40, seed=0)
    rows = tg.vmap(lambda x: model(x, training=True))(np.ones((6, 40))).data
    assert len(np.unique(rows, axis=0)) == 6


def test_an_explanation_has_one_path_for_each_sample():
    w = tg.Value(0.5, label="w")
    total = tg.vmap(lambda x: np.tanh(w * x).named("h"))(X[0]).sum().named("L")
    why = tg.explain(total, w)
    assert why.gradient == pytest.approx(np.sum(X[0] / np.cosh(0.5 * X[0]) ** 2))
    assert len(why.paths) == 3 and "h" in str(why)


def test_a_result_is_no_view_of_an_argument():
    assert not np.shares_memory(tg.vmap(lambda x: x)(X), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.vmap(np.add)(X, X[:3]), r"one length, but got lengths \[4, 3\]"),
        (lambda: tg.vmap(np.sin)(X[:0]), "empty sequence"),
        (lambda: tg.vmap(np.sin)([1.0, 2.0]), "pass an array"),
        (lambda: tg.vmap(np.sin, 2)(X), r"axis 2, but got shape \(4, 3\)"),
        (lambda: tg.vmap(np.add, (0,))(X, X), r"1 item\(s\) for 2"),
        (lambda: tg.vmap(np.sin, None)(X), "at least one"),
        (lambda: tg.vmap(np.sin, "rows"), "in_axes is an integer"),
        (lambda: tg.vmap(lambda x: 1 if x[0] > 0 else 0)(X), "np.where"),
        (lambda: tg.vmap(lambda x: x[x > 0])(X), "np.where"),
        (lambda: tg.vmap(math.exp)(X[0]), "np.exp"),
        (lambda: tg.vmap(lambda i: X[i])(np.arange(2)), r"False\)\[i\]"),
        (lambda: tg.vmap(np.flatnonzero)(np.tri(2)), "cannot be stacked"),
        (lambda: tg.vmap(np.matmul)(X, X[:, :1]), r"shape \(3,\) by shape \(1,\)"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_nothing_outside_can_be_left_holding_a_batch():
    w, kept = tg.Value(np.ones(3)), []
    with pytest.raises(TypeError, match="in place of backward"):
        tg.vmap(lambda x: (w @ x).backward())(X)
    with pytest.raises(TypeError, match="each sample"):
        tg.vmap(lambda x: setattr(w, "data", x))(X)
    assert (w.data.tolist(), w.grad.tolist()) == ([1, 1, 1], [0, 0, 0])
    tg.vmap(kept.append)(X)
    with pytest.raises(TypeError, match="kept from inside"):
        kept[0] + 1


def test_has_aux_passes_a_second_result_through():
    def f(x):
        return (x**2).sum(), {"half": x / 2, "name": "squares"}

    gradient, aux = tg.grad(f, has_aux=True)(X)
    assert aux.pop("name") == "squares"
    assert_close((gradient, aux), (2 * X, {"half": X / 2}))
    (value, aux), gradient = tg.value_and_grad(f, has_aux=True)(X)
    assert_close((value, aux["half"], gradient), (np.sum(X**2), X / 2, 2 * X))
    outer = tg.grad(lambda x: tg.grad(f, has_aux=True)(x)[1]["half"].sum())
    assert_close(outer(X), np.full_like(X, 0.5))
    with pytest.raises(TypeError, match="must return a pair"):
        tg.grad(np.sum, has_aux=True)(X)
