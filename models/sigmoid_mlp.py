"""The second lesson on bare values: the 2-3-3-1 sigmoid network and its chain rule."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

import tinygrad_vn as tg

from .script import options, save

# W1, b1, W2, b2, W3, b3. Row l and column k of a matrix is the weight from node l to node k.
EXAMPLE: list[ArrayLike] = [
    [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]],
    [0.1, -0.1, 0],
    [[0.5, -0.4, 0.3], [-0.2, 0.1, 0.6], [0.7, -0.8, 0.9]],
    [0, 0.2, -0.2],
    [[1.0], [-1.5], [0.5]],
    [0.1],
]
XOR = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
MARKS = "⁽¹⁾", "⁽²⁾", "⁽³⁾"


class SigmoidNetwork:
    """Three sigmoid layers. `arrays` is each layer's weights (inputs, nodes), then its biases."""

    def __init__(self, arrays: Sequence[ArrayLike]) -> None:
        self.w = [tg.Value(w, f"w{i}") for w, i in zip(arrays[::2], MARKS, strict=True)]
        self.b = [tg.Value(b, f"b{i}") for b, i in zip(arrays[1::2], MARKS, strict=True)]

    @classmethod
    def random(cls, seed: int) -> Self:
        """The 2-3-3-1 network with Glorot-uniform weights and zero biases."""
        rng = np.random.default_rng(seed)
        arrays: list[ArrayLike] = []
        for inputs, nodes in pairwise([2, 3, 3, 1]):
            limit = np.sqrt(6 / (inputs + nodes))
            arrays += [rng.uniform(-limit, limit, (inputs, nodes)), np.zeros(nodes)]
        return cls(arrays)

    def __call__(self, X: ArrayLike) -> tg.Value:
        """ŷ (m, 1) for the samples X (m, 2)."""
        a = tg.Value(X, "x", requires_grad=False)
        for w, b, i in zip(self.w, self.b, MARKS, strict=True):
            z = (a @ w + b).named(f"z{i}")
            a = z.sigmoid().named(f"a{i}")
        return a.named("ŷ")

    def loss(self, X: ArrayLike, y: ArrayLike) -> tg.Value:
        """The mean of −y log ŷ − (1 − y) log(1 − ŷ), for labels y (m,)."""
        L: tg.Value = tg.losses.binary_crossentropy(self(X), y)
        return L.named("L")

    def fit(self, X: ArrayLike, y: ArrayLike, alpha: float = 1.0, steps: int = 5000) -> list[float]:
        """Batch gradient descent at the learning rate α. Gives the loss before each step."""
        losses = []
        for _ in range(steps):
            L = self.loss(X, y)
            L.backward()
            for p in (*self.w, *self.b):
                p.data -= alpha * p.grad
                p.zero_grad()
            losses.append(L.item())
        return losses

    def classify(self, X: ArrayLike, threshold: float = 0.5) -> NDArray[Any]:
        """The class, 0 or 1, of each sample: shape (m,)."""
        return np.where(self(X).data[:, 0] >= threshold, 1, 0)


def main(argv: Sequence[str] | None = None) -> None:
    out = options(__doc__, argv).out
    network = SigmoidNetwork(EXAMPLE)
    x, y = [[1, -2]], [1]
    L = network.loss(x, y)
    print(f"For x = (1, -2) and y = 1 the output is {network(x).item():.8f} and the loss {L:.8f}")
    for layer in (3, 2, 1):
        why = tg.explain(L, network.w[layer - 1], index=(0, 0), lr=1.0)
        why.save(out / f"chain_rule_w{layer}_1_1.svg")
        print(f"\n{why}")
    tg.draw(L).save(out / "network_graph.svg")
    print(f"\nSaved each chain rule, and the whole graph, as SVG in {str(out)!a}")

    network = SigmoidNetwork.random(seed=0)
    losses = network.fit(*XOR)
    print(f"\nXOR: loss {losses[0]:.4f} -> {losses[-1]:.4f}, classes {network.classify(XOR[0])}")
    save(tg.plot.history(losses, xlabel="step"), out / "xor_loss.png")
    save(tg.plot.decision_boundary(network, *XOR), out / "xor_boundary.png")


if __name__ == "__main__":
    main()
