"""What the commands read, and where they may write."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from .. import datasets
from ..datasets.columns import Columns
from ..datasets.images import LabelledImages
from ..datasets.sheet import read_sheet
from ..datasets.table import Table, read_like
from ..nn import Sequential, load
from ..nn.archive import is_safetensors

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


def table_for(model: Sequential, options: Namespace, targets: bool) -> tuple[Columns, Table]:
    """The file's cells, and its rows as the model takes them, with their targets if asked."""
    if len(shape := model.input_shape or ()) != 1:
        raise ValueError(f"the model takes samples of shape {shape}, not rows of a table")
    names = model.feature_names or [f"column {j + 1}" for j in range(shape[0])]
    lone = len(names) == 1 and not targets
    sheet = read_sheet(options.data, options.header, options.decimal, lone)
    if not model.feature_names and len(sheet.names) > len(names) + 1:
        raise ValueError(
            f"the model takes {len(names)} columns and does not know their names, but "
            f"{options.data} has {len(sheet.names)}. Keep only those, in the model's order."
        )
    target = sheet.find(options.target or model.target_name or len(names) + 1) if targets else None
    columns = Columns(sheet, options.decimal)
    return columns, read_like(columns, names, target, options.missing)


def check_output(out: Path, *inputs: str | Path) -> None:
    """Refuse, before the work is done, a place that cannot or must not be written."""
    if out.is_dir():
        raise IsADirectoryError(f"--out {out} is a folder, and needs a file name")
    if not out.parent.is_dir():
        raise FileNotFoundError(f"cannot write {out}: there is no folder {out.parent}")
    if out.exists() and any(Path(file).exists() and out.samefile(file) for file in inputs):
        raise ValueError(f"--out {out} would overwrite a file that this command reads")
