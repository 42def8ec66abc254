"""What the commands read."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from .. import datasets
from ..datasets.columns import Columns
from ..datasets.images import LabelledImages
from ..datasets.readings import Reading, from_record
from ..datasets.sheet import Sheet, listed, read_sheet
from ..datasets.table import Table, read_like
from ..nn import Sequential, load
from ..nn.archive import is_safetensors
from .console import complain
from .outputs import check_output

_IMAGE_SETS = {
    "mnist": datasets.mnist,
    "mnist-sample": datasets.mnist_sample,
    "fashion-mnist": datasets.fashion_mnist,
}


def image_set(data: str) -> tuple[LabelledImages, LabelledImages] | None:
    """The training and test images that DATA stands for, or None if it is a table."""
    if Path(data).is_dir() and (data not in _IMAGE_SETS or any(Path(data).glob("*ubyte*"))):
        return datasets.mnist(path=data)
    if Path(data).is_file():
        return None
    if (name := data.lower().replace("_", "-")) != data and name in _IMAGE_SETS:
        raise FileNotFoundError(f"there is no file {data}. For the images, write {name}")
    return _IMAGE_SETS[data]() if data in _IMAGE_SETS else None


def model_for(options: Namespace) -> Sequential:
    """The model that a command uses, once its MODEL, DATA and --out are known to make sense."""
    if options.out:
        check_output(options.out, options.model, options.data)
    if is_safetensors(Path(options.data)) and not is_safetensors(options.model):
        raise ValueError(
            f"the model comes before the data: {options.command} {options.data} {options.model}"
        )
    model: Sequential = load(options.model)
    return model


def held_out_images(model: Sequential, data: str) -> tuple[Any, Any] | None:
    """The test images in the model's input shape and their labels, or None if DATA is a table."""
    if (parts := image_set(data)) is None:
        return None
    (images, labels), shape = parts[1], model.input_shape or ()
    if math.prod(shape) != images[0].size:
        raise ValueError(f"{data} has {images[0].size} pixels, but the model takes shape {shape}")
    return images.reshape(-1, *shape), labels if model.classes is None else model.classes[labels]


def feature_names(model: Sequential) -> list[str]:
    """The names of the model's inputs, or their numbers if it has none."""
    count = math.prod(model.input_shape or ())
    return model.feature_names or [f"column {j + 1}" for j in range(count)]


def table_for(model: Sequential, options: Namespace, targets: bool) -> tuple[Columns, Table]:
    """The file's cells, and its rows as the model takes them, with their targets if asked."""
    if len(shape := model.input_shape or ()) != 1:
        raise ValueError(f"the model takes samples of shape {shape}, not rows of a table")
    names = feature_names(model)
    features: list[Reading] = []
    classes = [x for x in np.array(model.classes, ndmin=1).tolist() if isinstance(x, str)]
    target = Reading(model.target_name or f"column {len(names) + 1}", classes)
    if model.readings is not None:
        features, target = from_record(model.readings)
        recorded = [name for reading in features for name in reading.feature_names]
        if len(recorded) != shape[0] or recorded != (model.feature_names or recorded):
            raise ValueError(
                f"the model takes {listed(names)}, but its readings are for {listed(recorded)}"
            )
    wanted = list(dict.fromkeys([x.name for x in features] or [x.split("=")[0] for x in names]))
    if targets:
        target = target._replace(name=options.target or target.name)
        wanted.append(target.name)
    sheet = read_sheet(options.data, options.header, options.decimal, options.encoding, wanted)
    if not features and not model.feature_names and len(sheet.names) > len(names) + 1:
        raise ValueError(
            f"the model takes {len(names)} columns and does not know their names, but "
            f"{options.data} has {len(sheet.names)}. Keep only those, in the model's order."
        )
    features = features or _from_names(names, sheet)
    columns = Columns(sheet, options.decimal)
    table = read_like(columns, features, target if targets else None, options.missing)
    for note in table.notes:
        complain(f"note: {note}")
    return columns, table


def _from_names(feature_names: list[str], sheet: Sheet) -> list[Reading]:
    """What names such as "area" and "district=Tây Hồ" tell of a model that has no readings."""
    categories: dict[str, list[str]] = {}
    for name in feature_names:
        # A column's own name may hold "=" too, so the file decides where to cut.
        cuts = [i for i, letter in enumerate(name) if letter == "="]
        found = [i for i in cuts if sheet.matching(name[:i])] or cuts
        if sheet.matching(name) or not found:
            categories[name] = []
        else:
            categories.setdefault(name[: found[0]], []).append(name[found[0] + 1 :])
    readings = [Reading(*column) for column in categories.items()]
    if [name for reading in readings for name in reading.feature_names] != feature_names:
        raise ValueError(f"the model's {listed(feature_names)} are not in the order of a table's")
    return readings
