"""A task in PyTorch: tensors indexed directly, with no DataLoader, and a fused optimiser."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .task import Task

ACTIVATIONS = {"sigmoid": nn.Sigmoid, "relu": nn.ReLU, "tanh": nn.Tanh}


def _network(task: Task) -> nn.Module:
    """It ends at the logits."""
    torch.manual_seed(0)
    layers: list[nn.Module] = []
    for i, shape in enumerate(task.shapes):
        if i and task.activations[i - 1] != "linear":
            layers.append(ACTIVATIONS[task.activations[i - 1]]())
        if i and task.dropout:
            layers.append(nn.Dropout(task.dropout))
        layers.append(linear := nn.Linear(*shape))
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
    return nn.Sequential(*layers).to(torch.from_numpy(task.X).dtype)


def trainer(task: Task, compiled: bool = False) -> Callable[[], float]:
    """A function that trains for the task's epochs and gives the last one's loss."""
    network = _network(task)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[task.optimizer]
    optimizer = kind(network.parameters(), lr=task.lr, fused=True)
    X, y = torch.from_numpy(task.X), torch.from_numpy(task.y).long()

    def measure(x: Any, y: Any) -> tuple[Any, Any]:
        z = network(x)
        return functional.cross_entropy(z, y), (z.argmax(1) == y).sum()

    if compiled:
        torch.compiler.reset()
    forward = torch.compile(measure, dynamic=False) if compiled else measure

    def train() -> float:
        for _ in range(task.epochs):
            figures = []
            for rows in torch.randperm(len(X)).split(task.batch):
                optimizer.zero_grad()
                loss, hits = forward(X.index_select(0, rows), y.index_select(0, rows))
                loss.backward()
                optimizer.step()
                figures.append((loss.detach(), hits))
            if task.validation:
                with torch.inference_mode():
                    measure(
                        torch.from_numpy(task.validation[0]),
                        torch.from_numpy(task.validation[1]).long(),
                    )
        return float(torch.stack([loss for loss, _ in figures]).mean())

    return train


def predictor(task: Task) -> Callable[[Any], Any]:
    network = _network(task).eval()

    def predict(x: Any) -> Any:
        with torch.inference_mode():
            return network(torch.from_numpy(x)).softmax(-1).numpy()

    return predict
