"""A `Sequential` as a record and arrays, for `archive` to write."""

import dataclasses
import os
from typing import Any

import numpy as np

from .. import optim
from ..engine.value import Value
from . import archive, own_state
from .data import Array
from .layers import Rescale
from .limits import require_names_fit, require_room
from .module import Module, is_builtin
from .objective import Objective

Path = str | os.PathLike[str]


def _plain(x: Any, owner: str, seen: list[int]) -> Any:
    """A setting as JSON. Whatever is not a list or a single item becomes a dict with one key."""
    if isinstance(x, Module):
        if id(x) in seen:  # A layer that is used twice must come back as one.
            return {"same": seen.index(id(x))}
        # The two kinds keep a student's own `Dense` from coming back as the library's.
        kind, name = "layer" if is_builtin(x) else "custom_layer", type(x).__name__
        config = {key: _plain(item, name, seen) for key, item in x.config().items()}
        seen.append(id(x))
        return {kind: [name, config]}
    if isinstance(x, list):
        return [_plain(item, owner, seen) for item in x]
    if isinstance(x, tuple):
        return {"tuple": _plain(list(x), owner, seen)}
    if isinstance(x, dict):
        return {"dict": [_plain(list(pair), owner, seen) for pair in x.items()]}
    if isinstance(x, np.generic) or (isinstance(x, np.ndarray) and owner == "Rescale"):
        return x.tolist()
    if x is None or isinstance(x, int | float | str):
        return x
    raise TypeError(
        f"cannot save the {type(x).__name__} that {owner} was made with: a model file holds no "
        "code. Use save_weights, or a Module whose config() gives only numbers, text and lists."
    )


def _rescaling(model: Any) -> dict[str, list[Any]]:
    parts = model.parts().items()
    return {
        name: [np.asarray(n).tolist() for n in (x.scale, x.offset)]
        for name, x in parts
        if isinstance(x, Rescale)
    }


def _weights_part(model: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    model._require_built()
    record = {
        "input_shape": model.input_shape,
        "classes": None if model.classes is None else np.asarray(model.classes).tolist(),
        "feature_names": model.feature_names,
        "target_name": model.target_name,
        "readings": model.readings,
        "rescale": _rescaling(model),
    }
    arrays = {name: value.payload for name, value in model.named_values().items()}
    if state := own_state.encoded(model, arrays):
        record["state"] = state
    return record, arrays


def optimizer_state(model: Any) -> dict[str, Value]:
    """The optimiser's values under their names in the file."""
    if model.optimizer is None:
        return {}
    names = {value: name for name, value in model.named_values().items()}
    return {f"optimizer.{name}": value for name, value in model.optimizer.state(names).items()}


def _objective_record(objective: Objective | None) -> list[Any] | None:
    """None for no loss, and for one of the user's."""
    if objective is None or not objective.is_builtin:
        return None
    return [objective.loss.__name__, objective.reduction, objective.metrics]


def _optimizer_record(optimizer: optim.Optimizer | None) -> dict[str, Any] | None:
    """None for no optimiser, and for one that holds the user's code."""
    names: dict[Any, str] = {kind: name for name, kind in (optim.BY_NAME | optim.SCHEDULES).items()}
    if optimizer is None or type(optimizer) not in names:
        return None
    schedule: Any = optimizer.schedule
    if schedule is not None and type(schedule) not in names:
        return None
    return {
        "name": names[type(optimizer)],
        "options": {name: getattr(optimizer, name) for name in optimizer.options},
        "schedule": schedule and [names[type(schedule)], dataclasses.asdict(schedule)],
    }


def save(model: Any, path: Path) -> None:
    """Write all that `tg.load` needs to go on where `model` is now."""
    record, arrays = _weights_part(model)
    ours = [v for x in set(filter(is_builtin, model.layers)) for v in x.named_values().values()]
    if len(set(ours)) < len(ours):
        raise TypeError("cannot save a model in which two layers share a Value. Use save_weights.")
    optimizer = _optimizer_record(model.optimizer)
    record |= {
        "model": _plain(model, type(model).__name__, []),
        "frozen": [name for name, v in model.named_values().items() if not v.requires_grad],
        "objective": _objective_record(model.objective),
        "optimizer": optimizer,
        "epochs_done": model._epochs_done,
        "history": list(model.history),
    }
    if code := own_state.code_of(model):
        record["code"] = code
    if record["objective"] and model.objective.l2:
        record["l2"] = model.objective.l2
    if optimizer:
        arrays |= {name: value.payload for name, value in optimizer_state(model).items()}
    arrays |= {f"history.{name}": np.array(x, np.float64) for name, x in model.history.items()}
    if hasattr(model, "theta_path"):
        arrays["theta_path"] = model.theta_path
    if hasattr(model, "_plain_lr"):
        record["plain_lr"] = model._plain_lr
    archive.write(path, record, arrays)


def save_weights(model: Any, path: Path) -> None:
    """Write only what `load_weights` reads."""
    archive.write(path, *_weights_part(model))


def load_weights(model: Any, path: Path) -> None:
    """Give `model` the weights in a file."""
    with archive.opened(path) as (record, arrays):
        require_room(model.layers, record["input_shape"], arrays, path)
        model._meet_file(record, arrays)
        restore_weights(model, record, arrays, path, keep_settings=True)
        if record["rescale"] != (ours := _rescaling(model)):
            raise ValueError(
                f"{path} does not match this model: the scale and offset of its Rescale layers are "
                f"{record['rescale'] or 'absent'}, and the model's are {ours or 'absent'}"
            )


def restore_weights(
    model: Any,
    record: dict[str, Any],
    arrays: dict[str, Array],
    path: Path,
    keep_settings: bool = False,
) -> None:
    """Set the weights and the names that go with them, or none if the file does not fit."""
    own_state.restore(model, record.get("state", {}), arrays, keep_settings)
    others = ("optimizer.", "history.", "theta_path", "state.")
    restore(
        model.named_values(), {k: v for k, v in arrays.items() if not k.startswith(others)}, path
    )
    require_names_fit(record["classes"], arrays, path)
    model.classes = None if record["classes"] is None else np.array(record["classes"])
    model.feature_names, model.target_name = record["feature_names"], record["target_name"]
    model.readings = record.get("readings")


def restore(values: dict[str, Value], arrays: dict[str, Array], path: Path) -> None:
    """Set each value to the array of its name, if all names and shapes match."""
    for name in {**values, **arrays}:
        ours, theirs = (
            f"shape {x[name].shape}" if name in x else "nothing" for x in (values, arrays)
        )
        if ours != theirs:
            raise ValueError(
                f"{path} does not match this model: for {name} the file has {theirs} and the "
                f"model has {ours}"
            )
    for name, value in values.items():
        value.data = arrays[name]
