"""Making a model again from its file. No code in the file is run."""

from collections.abc import Iterable, Mapping
from typing import Any

from .. import optim
from ..checks import number, whole_number
from . import archive, own_state
from .data import Array
from .layers import LAYERS
from .limits import require_room
from .linear import LinearRegression, LogisticRegression, SoftmaxRegression
from .mlp import MLP
from .module import Module
from .objective import LOSSES, Objective
from .saving import Path, optimizer_state, restore, restore_weights
from .sequential import Sequential

_MODELS = (Sequential, MLP, LinearRegression, LogisticRegression, SoftmaxRegression)
_BUILTIN = {kind.__name__: kind for kind in (*LAYERS, *_MODELS)}


def load(
    path: Path, custom_layers: Mapping[str, type[Module]] | Iterable[type[Module]] = ()
) -> Any:
    """The model that `model.save(path)` wrote, ready to predict or to train on.

    A loss, optimiser or schedule of your own is not in the file: `compile` again to train.

    Args:
        custom_layers: Your own `Module` classes in the model, as a list or by their saved names.
    """
    if not isinstance(custom_layers, Mapping):
        custom_layers = {kind.__name__: kind for kind in custom_layers}
    with archive.opened(path) as (record, arrays):
        return _model_of(record, arrays, custom_layers, path)


def _model_of(
    record: dict[str, Any], arrays: dict[str, Array], custom_layers: Mapping[str, Any], path: Path
) -> Any:
    if "model" not in record:
        raise ValueError(f"{path} holds only weights. Make the model and call its load_weights.")
    classes = {"layer": _BUILTIN, "custom_layer": custom_layers}
    model = _revive(record["model"], classes, arrays, path, [])
    own_state.require_same_code(model, record.get("code", {}))
    restore_weights(model, record, arrays, path)
    if record["objective"]:
        loss, reduction, metrics = record["objective"]
        l2 = number("l2", record.get("l2", 0.0), least=0)
        model.objective = Objective(LOSSES[loss], reduction, tuple(metrics), l2)
    if record["optimizer"]:
        _restore_optimizer(model, record["optimizer"], arrays, path)
    for name, value in model.named_values().items():
        value.requires_grad = name not in record["frozen"]
    model._epochs_done = whole_number("epochs_done", record["epochs_done"], least=0)
    model.history = {name: arrays[f"history.{name}"].tolist() for name in record["history"]}
    if "theta_path" in arrays:
        model.theta_path = arrays["theta_path"]
    if "plain_lr" in record:
        model._plain_lr = record["plain_lr"]
    return model


def _restore_optimizer(
    model: Sequential, saved: dict[str, Any], arrays: dict[str, Array], path: Path
) -> None:
    schedule = None
    if saved["schedule"]:
        name, settings = saved["schedule"]
        schedule = optim.SCHEDULES[name](**settings)
    model.optimizer = optim.BY_NAME[saved["name"]](schedule=schedule, **saved["options"])
    if model.parameters():
        model.optimizer.attach(model.parameters())
    # A weight that was never trained has no moments in the file, and keeps its zeros.
    state = {name: value for name, value in optimizer_state(model).items() if name in arrays}
    restore(state, {name: arrays[name] for name in state}, path)


def _revive(
    x: Any,
    classes: dict[str, Mapping[str, Any]],
    arrays: dict[str, Array],
    path: Path,
    seen: list[Module],
) -> Any:
    """The opposite of `saving._plain`."""
    if isinstance(x, list):
        return [_revive(item, classes, arrays, path, seen) for item in x]
    if not isinstance(x, dict):
        return x
    ((kind, content),) = x.items()
    if kind == "same":
        return seen[content]
    if kind not in classes:
        return (tuple if kind == "tuple" else dict)(_revive(content, classes, arrays, path, seen))
    name, config = content
    if (made := classes[kind].get(name)) is None:
        raise ValueError(f"{path} has a layer of your own: tg.load(path, custom_layers=[{name}])")
    config = {key: _revive(item, classes, arrays, path, seen) for key, item in config.items()}
    if issubclass(made, Sequential):
        require_room(config["layers"], config["input_shape"], arrays, path)
        module = made.__new__(made)
        Sequential.__init__(module, **config)
    else:
        module = made(**config)
    seen.append(module)
    return module
