"""The second lesson's practical: a 784-120-120-84-10 network that reads MNIST digits."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tinygrad_vn as tg
from tinygrad_vn.datasets.images import LabelledImages
from tinygrad_vn.nn import Dense, Sequential

from .script import options, save


class CS431_model:
    """The lesson's class, under the lesson's name. `seed` makes a run repeatable."""

    model: Sequential

    def __init__(
        self,
        num_epoch: int = 5,
        batch_size: int = 64,
        learning_rate: float = 0.01,
        validation_split: float = 0.2,
        seed: int | None = None,
    ) -> None:
        self.num_epoch, self.batch_size = num_epoch, batch_size
        self.learning_rate, self.validation_split = learning_rate, validation_split
        self.seed = seed
        self.build()

    def build(self, input_shape: int | tuple[int] = 784) -> None:
        """Start again from new weights."""
        self.model = Sequential(seed=self.seed)
        # The lesson's comment calls this layer sigmoid, but its figures come from no activation.
        self.model.add(Dense(120, input_shape=input_shape))
        self.model.add(Dense(120, activation="sigmoid"))
        self.model.add(Dense(84, activation="sigmoid"))
        self.model.add(Dense(10, activation="softmax"))
        self.model.compile(
            loss=tg.losses.categorical_crossentropy,
            optimizer=tg.optim.SGD(lr=self.learning_rate),
            metrics=["accuracy"],
        )

    def train(self, X: NDArray[Any], y: NDArray[Any]) -> dict[str, list[float]]:
        """Fit on pixels (m, 784) from 0 to 1 and one-hot labels (m, 10). Gives the history."""
        self.model.fit(
            X,
            y,
            epochs=self.num_epoch,
            batch_size=self.batch_size,
            lr=self.learning_rate,
            validation_split=self.validation_split,
        )
        return self.model.history

    def summary(self) -> None:
        """Print the layers and their numbers of parameters."""
        self.model.summary()

    def predict(self, X: NDArray[Any]) -> NDArray[Any]:
        """The class numbers (m,) of pixels (m, 784), scaled as they were for `train`."""
        return self.model.classify(X)

    def save(self, path: str | PathLike[str] = "CS431_model") -> None:
        """Write the weights to one file."""
        self.model.save_weights(path)

    def load(self, path: str | PathLike[str] = "CS431_model") -> None:
        """Take the weights that `save` wrote."""
        self.model.load_weights(path)


def pixels(images: NDArray[Any]) -> NDArray[Any]:
    """Images (m, 28, 28) from 0 to 255 as rows (m, 784) from 0 to 1."""
    return images.reshape(len(images), -1).astype(np.float32) / 255


def practical(
    data: tuple[LabelledImages, LabelledImages], stem: Path, names: Sequence[str] | None = None
) -> CS431_model:
    """The lesson from start to end. The names of its pictures begin with `stem`."""
    (images, labels), (test_images, test_labels) = data
    shown = np.random.default_rng(0).choice(len(images), 8, replace=False)
    ax = tg.plot.digits(images[shown], labels[shown], target_names=names)
    save(ax, Path(f"{stem}_samples.png"))

    network = CS431_model(num_epoch=5, batch_size=64, learning_rate=0.01, seed=0)
    network.summary()
    history = network.train(pixels(images), tg.one_hot(labels))
    for name, figures in history.items():
        print(f"{name:>12}:", *(f"{figure:.4f}" for figure in figures))
    predicted = network.predict(pixels(test_images))
    print(f"\n{tg.metrics.classification_report(test_labels, predicted, target_names=names)}")

    unscaled = network.predict(test_images.reshape(len(test_images), -1))
    right, slip = (tg.metrics.accuracy(test_labels, guess) for guess in (predicted, unscaled))
    print(f"Test accuracy: {right:.4f}")
    print(f"With the lesson's slip, test pixels that were never divided by 255: {slip:.4f}")
    for metric in ("loss", "accuracy"):
        save(tg.plot.history(history, metric), Path(f"{stem}_{metric}.png"))
    save(tg.plot.confusion_matrix(test_labels, predicted, names), Path(f"{stem}_confusion.png"))
    return network


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    practical(tg.datasets.mnist(given.data), given.out / "cs431")


if __name__ == "__main__":
    main()
