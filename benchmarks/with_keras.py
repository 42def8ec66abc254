"""A task in Keras, on its JAX backend, which is its fastest on a CPU."""

import os
from collections.abc import Callable

from .task import Task

os.environ["KERAS_BACKEND"] = "jax"


def trainer(task: Task) -> Callable[[], float]:
    """A function that trains for the task's epochs and gives the last one's loss."""
    import keras

    layers = [keras.Input(task.X.shape[1:])]
    for i, (units, activation) in enumerate(zip(task.units, task.activations, strict=True)):
        layers += [keras.layers.Dropout(task.dropout)] if i and task.dropout else []
        layers.append(keras.layers.Dense(units, activation))
    model = keras.Sequential(layers)
    kind = {"sgd": keras.optimizers.SGD, "adam": keras.optimizers.Adam}[task.optimizer]
    model.compile(
        kind(task.lr),
        "sparse_categorical_crossentropy",
        metrics=["accuracy"],
        steps_per_execution=50,
    )

    def train() -> float:
        options = {"validation_data": task.validation, "validation_batch_size": 1000, "verbose": 0}
        return float(
            model.fit(task.X, task.y, task.batch, task.epochs, **options).history["loss"][-1]
        )

    return train
