"""Making a model again from its file. No code in the file is run."""

from collections.abc import Iterable, Mapping
from typing import Any

from .. import optim
from . import archive
from .layers import LAYERS
from .linear import LinearRegression, LogisticRegression, SoftmaxRegression
from .mlp import MLP
from .model import Sequential
from .module import Module
from .objective import LOSSES, Objective
from .saving import Path, optimizer_state, restore, restore_weights

_MODELS = (Sequential, MLP, LinearRegression, LogisticRegression, SoftmaxRegression)


def load(
    path: Path, custom_layers: Mapping[str, type[Module]] | Iterable[type[Module]] = ()
) -> Any:
    """The model that `model.save(path)` wrote, ready to predict or to train on.

    A loss, optimiser or schedule of your own is not in the file: `compile` again to train.

    Args:
        custom_layers: Your own `Module` classes in the model, as a list or by their saved names.
    """
    record, arrays = archive.read(path)
    if "model" not in record:
        raise ValueError(f"{path} holds only weights. Make the model and call its load_weights.")
    classes: dict[str, Any] = {kind.__name__: kind for kind in (*LAYERS, *_MODELS)}
    if not isinstance(custom_layers, Mapping):
        custom_layers = {kind.__name__: kind for kind in custom_layers}
    model = _revive(record["model"], classes | dict(custom_layers), path)
    restore_weights(model, record, arrays, path)
    for name, value in model.named_values().items():
        value.requires_grad = name not in record["frozen"]

    if record["objective"]:
        loss, reduction, metrics = record["objective"]
        model.objective = Objective(LOSSES[loss], reduction, tuple(metrics))
    if saved := record["optimizer"]:
        schedule = saved["schedule"] and optim.SCHEDULES[saved["schedule"][0]](
            **saved["schedule"][1]
        )
        model.optimizer = optim.BY_NAME[saved["name"]](schedule=schedule, **saved["options"])
        values = model.named_values().items()
        if (
            trained := [v for name, v in values if f"optimizer.moment1.{name}" in arrays]
            or model.parameters()
        ):
            model.optimizer.attach(trained)
        state = {name: value for name, value in optimizer_state(model).items() if name in arrays}
        restore(state, {name: arrays[name] for name in state}, path)
    model._epochs_done = record["epochs_done"]
    model.history = {name: arrays[f"history.{name}"].tolist() for name in record["history"]}
    if "theta_path" in arrays:
        model.theta_path = arrays["theta_path"]
    return model


def _revive(x: Any, classes: dict[str, Any], path: Path) -> Any:
    """The opposite of `saving._plain`."""
    if isinstance(x, list):
        return [_revive(item, classes, path) for item in x]
    if not isinstance(x, dict):
        return x
    ((kind, content),) = x.items()
    if kind != "layer":
        return (tuple if kind == "tuple" else dict)(_revive(content, classes, path))
    name, config = content
    if name not in classes:
        raise ValueError(f"{path} has a layer of your own: tg.load(path, custom_layers=[{name}])")
    config = {key: _revive(item, classes, path) for key, item in config.items()}
    if not issubclass(classes[name], Sequential):
        return classes[name](**config)
    # Whatever a model's own constructor takes, what it comes to is a stack of layers.
    model = classes[name].__new__(classes[name])
    Sequential.__init__(model, **config)
    return model
