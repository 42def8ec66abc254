"""A task in tinygrad_vn."""

from collections.abc import Callable
from typing import Any

import tinygrad_vn as tg

from .task import Task

LOSSES = {"softmax": "categorical_crossentropy", "sigmoid": "binary_crossentropy", "linear": "mse"}


def model_for(task: Task) -> Any:
    dtype = task.X.dtype if task.X.dtype.kind == "f" else "float32"
    model = tg.nn.Sequential(input_shape=task.X.shape[1:], seed=0, dtype=dtype)
    for name, *arguments in (*task.front, ("Flatten",)) if task.front else ():
        model.add(getattr(tg.nn, name)(*arguments))
    for i, (units, activation) in enumerate(zip(task.units, task.activations, strict=True)):
        if i and task.dropout:
            model.add(tg.nn.Dropout(task.dropout))
        model.add(tg.nn.Dense(units, activation))
    return model.compile(
        loss=LOSSES[task.output],
        optimizer=tg.optim.BY_NAME[task.optimizer](lr=task.lr),
        metrics=["accuracy"] * (task.output != "linear"),
    )


def trainer(task: Task) -> Callable[[], float]:
    """A function that trains for the task's epochs and gives the last one's loss."""
    model = model_for(task)

    def train() -> float:
        model.fit(
            task.X, task.y, task.epochs, task.batch, validation_data=task.validation, verbose=0
        )
        return float(model.history["loss"][-1])

    return train


def predictor(task: Task) -> Callable[[Any], Any]:
    return model_for(task).predict
