"""Programs drawn by Hypothesis give the same results, and leave the same state, when compiled."""

import warnings

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tinygrad_vn as tg

# Each takes two results of shape (m, n) and gives another. None magnifies rounding errors much.
STEPS = {
    "add": lambda a, b: a + b,
    "scale": lambda a, b: a * np.tanh(b),
    "divide": lambda a, b: a / (1 + b * b),
    "exp": lambda a, b: np.exp(-abs(a)),
    "log": lambda a, b: np.log(2 + np.tanh(a)),
    "sqrt": lambda a, b: np.sqrt(1 + a**2),
    "sigmoid": lambda a, b: tg.sigmoid(a) - tg.softplus(b),
    "sin": lambda a, b: np.sin(np.tanh(a)),
    "softmax": lambda a, b: tg.softmax(a) + tg.softmax(b, axis=0),
    "centre": lambda a, b: a - b.mean(axis=0),
    "row sums": lambda a, b: a + b.sum(axis=1, keepdims=True) / b.shape[1],
    "flip": lambda a, b: a[::-1] - b[:, ::-1],
    "reshape": lambda a, b: a.T.reshape(a.shape) + b,
    "roll": lambda a, b: np.concatenate([a[1:], b[:1]]),
    "column": lambda a, b: a[:, -1:] * np.tanh(b[0]),
    "pick": lambda a, b: a[np.arange(len(a)) // 2],
    "cumsum": lambda a, b: np.cumsum(a, axis=1) / a.shape[1],
    "product": lambda a, b: np.tanh(a) @ (np.tanh(b.T) @ np.tanh(a)) / a.size,
    "gram": lambda a, b: (np.tanh(a) @ np.tanh(b.T)) @ np.tanh(b) / a.size,
}
KINKS = {  # Only on the inputs, where both sides agree exactly on which branch is taken.
    "none": lambda x: x,
    "relu": tg.relu,
    "max": lambda x: x - x.max(axis=0),
    "where": lambda x: np.where(x > 0, np.sqrt(x), 2 * x),
    "clip": lambda x: np.minimum(np.maximum(x, -1), 1),
}
lengths = st.sampled_from([1, 2, 3, 7, 16, 19, 40, 100])
programs = st.lists(
    st.tuples(st.sampled_from(list(STEPS)), st.integers(0, 9)), min_size=1, max_size=7
)


@settings(
    max_examples=3 * settings().max_examples,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    program=programs,
    kink=st.sampled_from(list(KINKS)),
    shape=st.tuples(lengths, lengths),
    dtype=st.sampled_from([np.float32, np.float64]),
    odd=st.sampled_from([0.0, np.nan, np.inf, -np.inf]),
)
def test_compiled_programs_agree_with_eager_ones(program, kink, shape, dtype, odd):
    def run(prepare):
        rng = np.random.default_rng(0)
        w = tg.Value(rng.normal(size=shape), dtype=dtype)

        def step(x):
            results = [w, KINKS[kink](w.detach() * 0 + x)]
            for name, other in program:
                results.append(STEPS[name](results[-1], results[other % len(results)]))
            w.zero_grad()
            (results[-1] + w).sum().backward()
            w.data -= np.tanh(w.grad) / 8
            return results[-1]

        step, seen = prepare(step), []
        for call in range(3):
            x = rng.normal(size=shape).astype(dtype)
            x[-1, 0] = odd if call == 2 else 1
            with np.errstate(all="ignore"):
                seen += [step(x).data, w.grad, w.data.copy()]
        return seen

    for ours, eager in zip(run(tg.jit), run(lambda step: step), strict=True):
        scale = np.max(np.abs(eager), where=np.isfinite(eager), initial=1)
        np.testing.assert_allclose(
            ours, eager, atol=2000 * np.finfo(dtype).eps * scale, strict=True
        )


# Each takes an array `a` of any dtype, a float array `x` of its shape, and Python numbers `n`, `s`.
MIXED = {
    "add": lambda a, x, n, s: a + a,
    "count": lambda a, x, n, s: (a > 1).sum(0) + a,
    "integer": lambda a, x, n, s: a * n,
    "float": lambda a, x, n, s: a * s,
    "halve": lambda a, x, n, s: a // 2,
    "flags": lambda a, x, n, s: (a > 0) ^ (x > s),
    "truth": lambda a, x, n, s: a + ((n > 1) + (s > 0)),
    "choose": lambda a, x, n, s: np.where(a > n, x, n),
    "narrow": lambda a, x, n, s: np.clip(a, 0, 100).astype(np.uint8),
    "mix": lambda a, x, n, s: x * a + x[0, 0],
    "gram": lambda a, x, n, s: (a @ a.T) @ (a > 0),
    "best": lambda a, x, n, s: a - a.max() if a.dtype != bool else np.argmax(a, 0) + a,
    "pick": lambda a, x, n, s: a[np.argsort(x[:, 0])],
    "row": lambda a, x, n, s: a[n % len(a)] * a,
    "repeat": lambda a, x, n, s: sum(a for _ in range(n + 1)),
    "slope": lambda a, x, n, s: tg.grad(lambda x: (x * x * a).sum() * n)(x),
    "found": lambda a, x, n, s: a + len(np.flatnonzero(a > 1)) % 99,
    "kinds": lambda a, x, n, s: a * (np.unique(a).size % 99),
    "chosen": lambda a, x, n, s: a + x[np.nonzero(a > n)].sum(),
}


@settings(max_examples=12 * settings().max_examples)
@given(
    program=st.lists(st.sampled_from(list(MIXED)), min_size=1, max_size=4),
    shape=st.tuples(st.sampled_from([1, 3, 17]), st.sampled_from([1, 2, 20])),
    dtype=st.sampled_from([bool, np.uint8, np.int32, np.int64, np.float32]),
    settings=st.lists(
        st.tuples(st.integers(0, 3), st.sampled_from([-1.5, 0.0, 2.0])), min_size=3, max_size=4
    ),
)
def test_integers_flags_sizes_and_changing_arguments(program, shape, dtype, settings):
    def f(a, x, n, s):
        for name in program:
            a = MIXED[name](a, x, n, s)
        return a, n - s

    compiled, rng = tg.jit(f), np.random.default_rng(0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for call, (n, s) in enumerate(settings):
            a = rng.integers(0, 1 + 3 * call, shape).astype(dtype)  # At first, all are 0.
            x = rng.integers(-8, 8, shape) / 4
            for ours, eager in zip(compiled(a, x, n, s), f(a, x, n, s), strict=True):
                assert type(ours) is type(eager)
                np.testing.assert_allclose(ours, eager, rtol=1e-5, strict=True)
    sized_by_data = not {"found", "kinds", "chosen"}.isdisjoint(program)
    assert compiled.report().compiled != sized_by_data
    assert [warning.category for warning in caught] == [tg.UncompiledWarning] * sized_by_data
