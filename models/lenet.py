"""LeNet on MNIST: two convolutions, each with a pooling, in front of the lesson's dense layers."""

from collections.abc import Sequence

import tinygrad_vn as tg
from tinygrad_vn.nn import Conv2D, Dense, Flatten, MaxPooling2D, Rescale, Sequential

from .script import options, save


def lenet(seed: int = 0) -> Sequential:
    """The network for images (m, 28, 28) from 0 to 255, with relu and max pooling."""
    layers = [
        Rescale(1 / 255),
        *(Conv2D(6, 5, padding="same", activation="relu"), MaxPooling2D()),
        *(Conv2D(16, 5, activation="relu"), MaxPooling2D()),
        *(Flatten(), Dense(120, "relu"), Dense(84, "relu"), Dense(10, "softmax")),
    ]
    model = Sequential(layers, input_shape=(28, 28), seed=seed)
    return model.compile(loss="categorical_crossentropy", optimizer="adam", metrics=["accuracy"])


def main(argv: Sequence[str] | None = None) -> None:
    given = options(__doc__, argv, images=True)
    (images, labels), test = tg.datasets.mnist(given.data)
    model = lenet()
    model.summary()
    model.fit(images, labels, epochs=10, batch_size=64, validation_split=0.1)
    print(f"Test accuracy: {model.evaluate(*test)['accuracy']:.4f}")
    save(tg.plot.history(model.history), given.out / "lenet_history.png")
    model.explain(images[0], labels[0], "w1_3_3_1_1").save(given.out / "lenet_weight.png")


if __name__ == "__main__":
    main()
