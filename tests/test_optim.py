import math

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.optim import SGD, Adam, AdamW, CosineSchedule, Optimizer, RMSprop, StepSchedule


def descend(make, steps=3, start=(1.0, -2.0)):
    """The weights after some steps on Σ w², whose gradient is 2w."""
    w = tg.Value(start)
    optimizer = make([w])
    for _ in range(steps):
        optimizer.zero_grad()
        (w * w).sum().backward()
        optimizer.step()
    return w.data


def test_sgd_subtracts_the_rate_times_the_gradient():
    np.testing.assert_allclose(descend(lambda p: SGD(p, lr=0.1)), [0.8**3, -2 * 0.8**3])


@pytest.mark.parametrize("nesterov", [False, True])
def test_momentum_follows_its_recurrence(nesterov):
    w, v = np.array([1.0, -2.0]), 0
    for _ in range(3):
        v = 0.9 * v + 2 * w
        w = w - 0.1 * (2 * w + 0.9 * v if nesterov else v)
    ours = descend(lambda p: SGD(p, lr=0.1, momentum=0.9, nesterov=nesterov))
    np.testing.assert_allclose(ours, w, rtol=1e-14)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(Adam, {}), (Adam, {"beta1": 0.0, "eps": 0.1}), (AdamW, {"weight_decay": 0.3})],
)
def test_adam_follows_the_papers_algorithm(kind, options):
    b1, eps = options.get("beta1", 0.9), options.get("eps", 1e-8)
    w, m, v = np.array([1.0, -2.0]), 0, 0
    for t in range(1, 6):
        m, v = b1 * m + (1 - b1) * 2 * w, 0.999 * v + 0.001 * 4 * w * w
        step = m / (1 - b1**t) / (np.sqrt(v / (1 - 0.999**t)) + eps)
        w = w - 0.1 * (step + options.get("weight_decay", 0) * w)
    np.testing.assert_allclose(descend(lambda p: kind(p, lr=0.1, **options), 5), w, rtol=1e-12)


@pytest.mark.parametrize("kind", [SGD, Adam, AdamW])
def test_scalars_train_as_arrays_do_and_float32_stays(kind):
    def make(params):
        return kind(params, lr=0.1, schedule=CosineSchedule(steps=5))

    single = descend(make, start=np.ones(1, np.float32))
    assert single.dtype == np.float32
    assert descend(make, start=1.0) == pytest.approx(single[0], rel=1e-6)


@pytest.mark.parametrize(
    ("schedule", "factors"),
    [
        (StepSchedule(every=2, factor=0.5), [1, 1, 0.5, 0.5, 0.25]),
        (CosineSchedule(steps=3), [1, 0.75, 0.25, 0, 0]),
        (CosineSchedule(steps=2, final=0.2), [1, 0.6, 0.2, 0.2, 0.2]),
        (lambda done: 1 / (1 + done), [1, 1 / 2, 1 / 3, 1 / 4, 1 / 5]),
    ],
)
def test_a_schedule_multiplies_the_rate_of_each_step(schedule, factors):
    w = tg.Value(0.0)
    optimizer, w.grad = SGD([w], lr=2, schedule=schedule), 1.0
    for factor in factors:
        before = w.data
        optimizer.step()
        assert before - w.data == pytest.approx(2 * factor)
    assert optimizer.lr == 2


def test_the_rate_can_be_assigned_between_steps():
    w = tg.Value(0.0)
    optimizer, w.grad = SGD([w], lr=1), 1.0
    optimizer.step()
    optimizer.lr = 0.25
    optimizer.step()
    assert w.data == -1.25


def test_a_repeated_parameter_steps_once_and_a_frozen_one_not_at_all():
    w, frozen = tg.Value(1.0), tg.Value(1.0, requires_grad=False)
    w.grad = frozen.grad = 1.0
    SGD(iter([w, w, frozen]), lr=0.5).step()
    assert (w.data, frozen.data) == (0.5, 1)


def test_a_subclass_writes_only_update():
    class Sign(Optimizer):
        def update(self, p, rate):
            p.data -= rate * np.sign(p.grad)

    np.testing.assert_allclose(descend(lambda p: Sign(p, lr=0.1)), [0.7, -1.7])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SGD(0.1), r"SGD\(lr=0.1\)"),
        (lambda: SGD(lr=-1), "learning rate"),
        (lambda: SGD(lr=math.nan), "learning rate"),
        (lambda: SGD(lr="0.1"), "must be a number"),
        (lambda: SGD(momentum=1), "momentum"),
        (lambda: SGD(nesterov=True), "needs a momentum"),
        (lambda: SGD(schedule="cosine"), "a schedule is a function"),
        (lambda: SGD(schedule=CosineSchedule), "a schedule is a function"),
        (lambda: SGD([]), "no parameters"),
        (lambda: SGD([np.ones(2)]), "leaf Values"),
        (lambda: SGD([tg.Value(1.0) * 2]), "leaf Values"),
        (lambda: SGD().step(), "no parameters"),
        (lambda: Adam(beta2=1), "beta2"),
        (lambda: Adam(eps=0), "eps"),
        (lambda: RMSprop(rho=1), "rho"),
        (lambda: AdamW(weight_decay=-1), "weight_decay"),
        (lambda: StepSchedule(every=0), "every"),
        (lambda: CosineSchedule(steps=2.5), "whole number"),
    ],
)
def test_a_bad_setting_is_named(make, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        make()


def test_keras_name_for_the_rate_is_answered_with_ours():
    with pytest.raises(TypeError, match=r"SGD\(lr=0.5\)"):
        tg.optim.SGD(learning_rate=0.5)


@pytest.mark.parametrize("options", [{}, {"lr": 0.1, "rho": 0.5, "eps": 0.01}])
def test_rmsprop_follows_the_formula_of_keras(options):
    lr, rho, eps = ({"lr": 0.001, "rho": 0.9, "eps": 1e-7} | options).values()
    expected, square = np.array([1.0, -2.0, 1e-4]), 0
    w = tg.Value(expected)
    optimizer = RMSprop([w], **options)
    for _ in range(5):
        optimizer.zero_grad()
        (w**2).sum().backward()
        optimizer.step()
        square = rho * square + (1 - rho) * (2 * expected) ** 2
        expected = expected - lr * 2 * expected / np.sqrt(square + eps)
    np.testing.assert_allclose(w.data, expected)
