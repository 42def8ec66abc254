"""Each layer beside a reference in plain loops, with its derivatives, eager and compiled."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_loops import assert_close
from scipy.special import expit

import tinygrad_vn as tg
from tinygrad_vn import nn
from tinygrad_vn.nn.module import training_mode

seeds = given(seed=st.integers(0, 2**32 - 1))


def patches(x, size, strides, padding):
    """Each window's place in the output, its part inside the image, and which part that is."""
    spans = []
    for length, k, s in zip(x.shape[1:3], size, strides, strict=True):
        count = -(-length // s) if padding == "same" else (length - k) // s + 1
        before = max((count - 1) * s + k - length, 0) // 2
        spans.append(
            [
                [j for j in range(k) if 0 <= i * s - before + j < length] + [i * s - before]
                for i in range(count)
            ]
        )
    for (i, (*rows, top)), (j, (*columns, left)) in itertools.product(*map(enumerate, spans)):
        inside = x[:, np.add(rows, top)][:, :, np.add(columns, left)]
        yield (i, j), inside, np.ix_(rows, columns)


def assembled(pieces):
    places, values = zip(*pieces, strict=True)
    return np.stack(values, 1).reshape(len(values[0]), *np.add(places[-1], 1), -1)


def convolution(layer, x, w, b):
    found = patches(x, layer.kernel_size, layer.strides, layer.padding)
    return np.tanh(
        assembled((at, np.einsum("mijc,ijcf->mf", y, w[part]) + b) for at, y, part in found)
    )


def pooling(how):
    def reference(layer, x):
        found = patches(x, layer.pool_size, layer.strides, layer.padding)
        return assembled((at, how(y, axis=(1, 2))) for at, y, _ in found)

    return reference


def normalized(axes):
    def reference(layer, x, gamma, beta, *_):
        along = {"axis": axes(x), "keepdims": True}
        return gamma * (x - x.mean(**along)) / np.sqrt(x.var(**along) + 1e-3) + beta

    return reference


def recurrent(layer, x, w, u, b):
    h = c = np.zeros((len(x), layer.units))
    every = []
    for t in range(x.shape[1]):
        z = x[:, t] @ w + h @ u + b
        if isinstance(layer, nn.LSTM):
            i, f, g, o = z.reshape(len(x), 4, -1).swapaxes(0, 1)
            c = expit(f) * c + expit(i) * np.tanh(g)
        every.append(h := expit(o) * np.tanh(c) if isinstance(layer, nn.LSTM) else np.tanh(z))
    return np.stack(every, 1) if layer.return_sequences else h


def draw(kind, rng, sizes):
    """A layer, its reference, and the shape of a batch."""
    m, a, b = map(int, rng.choice(sizes, 3))
    window, strides = (tuple(rng.integers(1, 4, 2).tolist()) for _ in range(2))
    strides, padding = (1, 1) if rng.integers(2) else strides, rng.choice(["valid", "same"])
    image = (m, *(np.add(window, rng.integers(0, min(7, max(sizes)), 2))).tolist(), a)
    every = bool(rng.integers(2))
    return {
        "Conv2D": (nn.Conv2D(b, window, strides, padding, "tanh"), convolution, image),
        "MaxPooling2D": (nn.MaxPooling2D(window, strides, padding), pooling(np.max), image),
        "AveragePooling2D": (
            nn.AveragePooling2D(window, strides, padding),
            pooling(np.mean),
            image,
        ),
        "BatchNormalization": (
            nn.BatchNormalization(),
            normalized(lambda x: tuple(range(x.ndim - 1))),
            (m + 1, *image[1 + 2 * every :]),
        ),
        "LayerNormalization": (nn.LayerNormalization(), normalized(lambda x: -1), (m, b, a)),
        "SimpleRNN": (nn.SimpleRNN(b, return_sequences=every), recurrent, (m, window[0], a)),
        "LSTM": (nn.LSTM(b, return_sequences=every), recurrent, (m, window[0], a)),
    }[kind]


KINDS = ["Conv2D", "MaxPooling2D", "AveragePooling2D", "BatchNormalization", "LayerNormalization"]
every_kind = pytest.mark.parametrize("kind", [*KINDS, "SimpleRNN", "LSTM"])


def built(layer, shape, rng):
    model = nn.Sequential([layer], input_shape=shape[1:], dtype="float64")
    model.set_weights(
        [rng.uniform(0.1, 0.5, w.shape) * rng.choice([-1, 1], w.shape) for w in model.get_weights()]
    )
    return model, rng.normal(size=shape)


@every_kind
@seeds
def test_a_layer_equals_its_reference_and_compiles_to_the_same(kind, seed):
    rng = np.random.default_rng(seed)
    layer, reference, shape = draw(kind, rng, [1, 3, 6, 16, 21, 32])
    model, x = built(layer, shape, rng)

    def gradients(x):
        model.zero_grad()
        y = model(x := tg.Value(x), training=True)
        np.tanh(y).sum().backward()
        return y.data, x.grad, [p.grad.copy() for p in model.parameters()]

    expected, compiled = gradients(x), tg.jit(gradients)
    assert_close(expected[0], reference(layer, x, *model.get_weights()))
    assert expected[0].shape[1:] == model.output_shape
    assert_close(compiled(x), expected)
    assert (compiled.report().compiled, compiled.report().numpy_calls) == (True, 0)


@every_kind
@pytest.mark.parametrize("processor", [64], indirect=True)
@seeds
def test_a_layer_has_right_derivatives_to_second_order(kind, seed):
    rng = np.random.default_rng(seed)
    layer, _, shape = draw(kind, rng, [1, 2])
    model, x = built(layer, shape, rng)
    names = layer._trained

    def f(x, *weights):
        vars(layer).update(
            zip(names, (w * tg.Value(1.0, requires_grad=False) for w in weights), strict=True)
        )
        with training_mode(True):
            return (layer(x) ** 2).mean()

    tg.testing.gradcheck(f, x, *model.get_weights()[: len(names)], order=2)


@pytest.mark.parametrize(
    ("m", "size", "channels", "filters"), [(64, 28, 1, 6), (48, 12, 6, 16), (20, 17, 32, 24)]
)
def test_a_large_convolution_in_single_precision(m, size, channels, filters):
    layers = [nn.Conv2D(filters, 3, padding="same"), nn.AveragePooling2D(), nn.Conv2D(5, 3)]
    model = nn.Sequential(layers, input_shape=(size, size, channels), seed=0)

    def gradients(x):
        model.zero_grad()
        (model(x) ** 2).mean().backward()
        return [p.grad.copy() for p in model.parameters()]

    x = np.random.default_rng(0).random((m, size, size, channels), np.float32)
    assert_close(tg.jit(gradients)(x), gradients(x), 2e-5)


@seeds
def test_an_embedding_gives_rows_and_adds_up_their_gradients(seed):
    rng = np.random.default_rng(seed)
    model = nn.Sequential(
        [nn.Embedding(7, int(rng.integers(1, 20)))], input_shape=3, dtype="float64"
    )
    words, (w,) = rng.integers(7, size=(5, 3)), model.parameters()

    def f(words):
        model.zero_grad()
        (y := model(words)).sum().backward()
        return y.data, w.grad[:, 0].copy()

    expected = w.data[words], np.bincount(words.ravel(), minlength=7) * 1.0
    assert_close((f(words), tg.jit(f)(words)), (expected, expected))
