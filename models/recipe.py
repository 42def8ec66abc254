"""The settings that the exercises vary, and the network that they stand for."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tinygrad_vn as tg
from tinygrad_vn.datasets.images import LabelledImages
from tinygrad_vn.nn import (
    Activation,
    BatchNormalization,
    Conv2D,
    Dense,
    Dropout,
    Flatten,
    MaxPooling2D,
    Module,
    Rescale,
    Sequential,
)

from .script import save


@dataclass(frozen=True)
class Recipe:
    """A network with dropout, trained by AdamW at a rate that falls along a cosine.

    Attributes:
        filters: For each stage in front of the dense layers, those of its 3 × 3 convolutions. Each
            is normalised and followed by the activation, and each stage by a pooling.
    """

    hidden: tuple[int, ...] = (512, 256)
    activation: str = "relu"
    input_dropout: float = 0.0
    dropout: float = 0.2
    lr: float = 0.002
    weight_decay: float = 0.05
    epochs: int = 20
    batch_size: int = 128
    filters: tuple[tuple[int, ...], ...] = ()

    def model(self, rows: int, seed: int = 0) -> Sequential:
        """The network for images (m, 28, 28) from 0 to 255, ready to train on `rows` of them."""
        layers: list[Module] = [Rescale(1 / 255), Dropout(self.input_dropout)]
        for stage in self.filters:
            for count in stage:
                layers += [
                    Conv2D(count, 3, padding="same"),
                    BatchNormalization(),
                    Activation(self.activation),
                ]
            layers.append(MaxPooling2D())
        layers = (
            [*layers, Flatten(), Dropout(self.dropout)] if self.filters else [Flatten(), *layers]
        )
        for units in self.hidden:
            layers += [Dense(units, self.activation), Dropout(self.dropout)]
        schedule = tg.optim.CosineSchedule(steps=self.epochs * math.ceil(rows / self.batch_size))
        return Sequential([*layers, Dense(10, "softmax")], input_shape=(28, 28), seed=seed).compile(
            loss="categorical_crossentropy",
            optimizer=tg.optim.AdamW(lr=self.lr, weight_decay=self.weight_decay, schedule=schedule),
            metrics=["accuracy"],
        )


def final_run(
    recipe: Recipe,
    data: tuple[LabelledImages, LabelledImages],
    stem: Path,
    names: Sequence[str] | None = None,
) -> float:
    """Train on all training rows and give the test accuracy. The pictures begin with `stem`."""
    (images, labels), (test_images, test_labels) = data
    model = recipe.model(len(images))
    model.summary()
    start = time.perf_counter()
    model.fit(images, labels, recipe.epochs, recipe.batch_size)
    seconds, predicted = time.perf_counter() - start, model.classify(test_images)
    accuracy = tg.metrics.accuracy(test_labels, predicted)
    print(f"\n{tg.metrics.classification_report(test_labels, predicted, target_names=names)}")
    print(f"Test accuracy: {accuracy:.4f}, after {seconds:.1f} s of training")

    save(tg.plot.confusion_matrix(test_labels, predicted, names), Path(f"{stem}_confusion.png"))
    if len(wrong := np.flatnonzero(predicted != test_labels)[:24]):
        mistakes = test_images[wrong], test_labels[wrong], predicted[wrong]
        save(tg.plot.digits(*mistakes, target_names=names), Path(f"{stem}_mistakes.png"))
    return accuracy
