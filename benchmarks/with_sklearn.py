"""A task in scikit-learn. It has no dropout, and one activation for all hidden layers."""

import warnings
from collections.abc import Callable

from sklearn.neural_network import MLPClassifier

from .task import Task


def trainer(task: Task) -> Callable[[], float]:
    """A function that trains for the task's epochs and gives the last one's loss."""
    model = MLPClassifier(
        task.units[:-1],
        task.activations[-2].replace("sigmoid", "logistic"),
        solver=task.optimizer,
        alpha=0,
        batch_size=task.batch,
        learning_rate_init=task.lr,
        max_iter=task.epochs,
        momentum=0,
        nesterovs_momentum=False,
        n_iter_no_change=10**9,
        warm_start=True,
    )

    def train() -> float:
        with warnings.catch_warnings(action="ignore"):
            return float(model.fit(task.X, task.y).loss_)

    return train
