"""A task in PyTorch: tensors indexed directly, with no DataLoader, and a fused optimiser."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from .task import Task

ACTIVATIONS = {"sigmoid": nn.Sigmoid, "relu": nn.ReLU, "tanh": nn.Tanh}


class _LastState(nn.LSTM):
    def forward(self, x: Any) -> Any:
        return super().forward(x)[1][0][0]


def _front(layer: tuple[Any, ...], shape: tuple[int, ...]) -> nn.Module:
    match layer:
        case "Conv2D", filters, size, stride, padding:
            return nn.Conv2d(shape[-1], filters, size, stride, size // 2 * (padding == "same"))
        case "MaxPooling2D", size:
            return nn.MaxPool2d(size)
        case "AveragePooling2D", size:
            return nn.AvgPool2d(size)
        case "Activation", name:
            return ACTIVATIONS[name]()
        case "Embedding", words, width:
            return nn.Embedding(words, width)
        case "LSTM", units:
            return _LastState(shape[-1], units, batch_first=True)
    assert layer == ("BatchNormalization",)
    return nn.BatchNorm2d(shape[-1])


def _network(task: Task, channels_last: bool) -> nn.Module:
    """It ends at the logits."""
    torch.manual_seed(0)
    layers = [_front(*pair) for pair in zip(task.front, task.front_shapes, strict=False)]
    layers += [nn.Flatten()] if task.front else []
    for i, shape in enumerate(task.shapes):
        if i and task.activations[i - 1] != "linear":
            layers.append(ACTIVATIONS[task.activations[i - 1]]())
        if i and task.dropout:
            layers.append(nn.Dropout(task.dropout))
        layers.append(linear := nn.Linear(*shape))
        nn.init.xavier_uniform_(linear.weight)
        nn.init.zeros_(linear.bias)
    network = nn.Sequential(*layers).to(torch.float64 if task.X.dtype == float else torch.float32)
    return network.to(memory_format=torch.channels_last) if channels_last else network


def _samples(X: Any, channels_last: bool) -> Any:
    images = torch.from_numpy(X).permute(0, 3, 1, 2) if X.ndim == 4 else torch.from_numpy(X)
    return images if channels_last else images.contiguous()


def trainer(task: Task, compiled: bool = False, channels_last: bool = False) -> Callable[[], float]:
    """A function that trains for the task's epochs and gives the last one's loss."""
    network = _network(task, channels_last)
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[task.optimizer]
    optimizer = kind(network.parameters(), lr=task.lr, fused=True)
    X, y = _samples(task.X, channels_last), torch.from_numpy(task.y).long()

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
                loss, hits = forward(
                    X[rows] if channels_last else X.index_select(0, rows), y.index_select(0, rows)
                )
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


def predictor(task: Task, channels_last: bool = False) -> Callable[[Any], Any]:
    network = _network(task, channels_last).eval()

    def predict(x: Any) -> Any:
        with torch.inference_mode():
            return network(_samples(x, channels_last)).softmax(-1).numpy()

    return predict
