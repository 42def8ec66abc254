"""What is native code stays native. A NumPy call in its place is right too, but far slower."""

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.compiler.llvm.elementwise import TABLES
from tinygrad_vn.compiler.trace import lowering
from tinygrad_vn.engine import ops, pieces
from tinygrad_vn.engine.windows import FOLD, WINDOWS, Slide
from tinygrad_vn.nn import Dense, Dropout, Sequential
from tinygrad_vn.nn.training import train_step

X = np.random.default_rng(0).uniform(1, 2, (20, 20))
LOWERED = {
    ops.WHERE: lambda x: np.where(x > 1.5, x, 0),
    ops.SCALED: lambda x: ops.SCALED(x, x.T),
    ops.AS_FLOAT: lambda x: ops.AS_FLOAT(x[0, 0]),
    ops.ASTYPE: lambda x: x.astype(np.float32),
    ops.BROADCAST: lambda x: np.broadcast_to(x, (3, 20, 20)),
    ops.RESHAPE: lambda x: x.T.reshape(10, 40),
    ops.TRANSPOSE: lambda x: x.T,
    ops.SUM: lambda x: x.sum(0),
    ops.MAX: lambda x: x.max(1),
    ops.MIN: lambda x: x.min(),
    ops.MATMUL: lambda x: x @ x.T @ x[0],
    WINDOWS: lambda x: WINDOWS(x, axis=0, slides=(Slide(20, 3, 2, 1), Slide(20, 2)), fill=1),
    FOLD: lambda x: FOLD(x[:, :3], axis=0, slides=(Slide(22, 3),)),
    pieces.INDEX: lambda x: x[2:, 3],
    pieces.SCATTER: lambda x: pieces.SCATTER(x, indices=((slice(1, 21),),), shape=(30, 20)),
    pieces.STACK: lambda x: np.stack([x, x.T]),
    pieces.CONCATENATE: lambda x: np.concatenate([x, x[:3]]),
}
ACTIVATIONS = [tg.sigmoid, tg.relu, tg.gelu, tg.softplus, tg.softmax, tg.log_softmax, np.tanh]


def numpy_calls(f, *args):
    compiled = tg.jit(f)
    compiled(*args)
    assert compiled.report().kernels > 0
    return compiled.report().numpy_calls


def test_every_lowered_op_is_listed_here():
    assert LOWERED.keys() == lowering.OPS.keys()


@pytest.mark.parametrize("f", [*LOWERED.values(), *ACTIVATIONS, tg.logsumexp])
def test_an_op_and_its_gradient_are_native(f):
    assert numpy_calls(tg.value_and_grad(lambda x: np.sum(f(x) ** 2)), X) == 0


@pytest.mark.parametrize("function", lowering.FUNCTIONS)
def test_a_function_with_no_gradient_is_native(function):
    assert numpy_calls(lambda x: function(x - 1, axis=1), X) == 0


@pytest.mark.parametrize(
    ("dtype", "name"),
    [
        (dtype, name)
        for dtype in (np.float32, np.int32)
        for name in TABLES[np.dtype(dtype).kind]
        if isinstance(getattr(np, name, None), np.ufunc)
    ],
)
def test_a_ufunc_is_native(dtype, name):
    ufunc = getattr(np, name)
    assert numpy_calls(lambda x: ufunc(*[x] * ufunc.nin), X.astype(dtype)) == 0


@pytest.mark.parametrize(
    ("f", "calls"),
    [
        (np.linalg.inv, 1),
        (lambda x: np.sin(np.broadcast_to(x, (2, 20, 20)) + X[:2, :1, None]), 1),
    ],
)
def test_what_has_no_native_form_is_counted(f, calls):
    assert numpy_calls(lambda x: f(x) + 1, X) == calls


@pytest.mark.parametrize(
    ("hidden", "optimizer"),
    [
        ([Dense(120, "sigmoid"), Dense(120), Dense(84)], "sgd"),
        ([Dense(32, "relu"), Dropout(0.1)], "adamw"),
        ([Dense(32, "relu")], "rmsprop"),
    ],
)
def test_the_lessons_step_is_native(hidden, optimizer):
    (images, labels), _ = tg.datasets.mnist_sample()
    layers = [type(layer)(**layer.config()) for layer in hidden]
    model = Sequential([*layers, Dense(10, "softmax")], seed=0)
    model.compile(loss="categorical_crossentropy", optimizer=optimizer, metrics=["accuracy"])
    model.fit(images[:128].reshape(128, -1) / 255, labels[:128], 1, 64, verbose=False)
    report = model._loop(train_step, None).report()
    assert (report.compiled, report.numpy_calls) == (True, 0)


@pytest.mark.parametrize("ufunc", [np.add, np.maximum, np.minimum])
@pytest.mark.parametrize("options", [{}, {"axis": None}, {"axis": -1, "keepdims": True}])
def test_a_reduction_by_ufunc_is_native(ufunc, options):
    def f(x):
        return ufunc.reduce(x, **options)

    assert numpy_calls(f, X) == 0
    np.testing.assert_allclose(tg.jit(f)(X), f(X), strict=True)
