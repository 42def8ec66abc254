"""A network of single numbers tells two half-moons apart, for those who come from micrograd.

Every weight is a scalar `Value`. `tg.MLP` does the same with matrices, and far faster.
"""

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_vn as tg

rng = np.random.default_rng(0)


class Neuron:
    def __init__(self, inputs, activation):
        self.weights = [tg.Value(rng.normal(0, 2 / inputs**0.5)) for _ in range(inputs)]
        self.bias = tg.Value(0.0)
        self.activation = activation

    def __call__(self, xs):
        z = sum(w * x for w, x in zip(self.weights, xs, strict=True)) + self.bias
        return self.activation(z)

    def parameters(self):
        return [*self.weights, self.bias]


class Layer:
    def __init__(self, inputs, units, activation):
        self.neurons = [Neuron(inputs, activation) for _ in range(units)]

    def __call__(self, xs):
        return [neuron(xs) for neuron in self.neurons]

    def parameters(self):
        return [p for neuron in self.neurons for p in neuron.parameters()]


class MLP:
    """Hidden layers of tanh, then one sigmoid: the probability of class 1."""

    def __init__(self, inputs, *hidden):
        self.layers = []
        for units in hidden:
            self.layers.append(Layer(inputs, units, tg.Value.tanh))
            inputs = units
        self.layers.append(Layer(inputs, 1, tg.Value.sigmoid))

    def __call__(self, xs):
        for layer in self.layers:
            xs = layer(xs)
        return xs[0]

    def parameters(self):
        return [p for layer in self.layers for p in layer.parameters()]


def two_moons(count, noise=0.1):
    """Points (count, 2) on two interlocking arcs, and the arc of each (count,)."""
    labels = np.arange(count) % 2
    angles = rng.uniform(0, np.pi, count)
    arc = np.column_stack([np.cos(angles) - 0.5, np.sin(angles) - 0.25])
    return np.where(labels[:, None], -arc, arc) + rng.normal(0, noise, (count, 2)), labels


X, y = two_moons(80)
model = MLP(2, 6, 4)
for step in range(101):
    predictions = [model(point) for point in X.tolist()]
    # The loss is minus the mean logarithm of the probability given to the right class.
    right = [p if label else 1 - p for p, label in zip(predictions, y, strict=True)]
    loss = -sum(p.log() for p in right) / len(right)

    for p in model.parameters():
        p.grad = 0
    loss.backward()
    for p in model.parameters():
        p.data -= 1.0 * p.grad

    if step % 20 == 0:
        accuracy = np.mean([p > 0.5 for p in right])
        print(f"step {step:3}: loss {loss:.4f}, accuracy {accuracy:.0%}")

# A scalar weight times an array is an array, so the same model takes a whole grid at once.
grid = np.meshgrid(np.linspace(-2, 2, 100), np.linspace(-1.3, 1.3, 100))
with tg.no_grad():
    probabilities = model(grid).data
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
shading = axes.contourf(*grid, probabilities, np.linspace(0, 1, 11), cmap="RdBu", alpha=0.6)
axes.scatter(*X.T, c=y, cmap="RdBu", edgecolors="white")
axes.set(xlabel="x₁", ylabel="x₂", title=f"Two moons, {len(model.parameters())} scalar weights")
figure.colorbar(shading, label="probability of class 1")
figure.savefig("scalar_mlp.png", dpi=120)
print("wrote scalar_mlp.png")
