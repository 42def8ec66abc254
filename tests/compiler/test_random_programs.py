"""Programs drawn by Hypothesis give the same results, and leave the same state, when compiled."""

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
