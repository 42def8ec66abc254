"""The model file: arrays and one JSON record in a safetensors file, under one checksum."""

import hashlib
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .data import Array

FORMAT = 1
_KEY = "tinygrad_vn"


def _checksum(record: dict[str, Any], arrays: dict[str, Array]) -> str:
    layout = [[name, array.dtype.name, array.shape] for name, array in sorted(arrays.items())]
    digest = hashlib.sha256(json.dumps([record, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def is_safetensors(path: Path) -> bool:
    """Whether this is a file that starts as a model's does: a length, and then JSON."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(9)[4:] == b"\0\0\0\0{"


def write(path: str | os.PathLike[str], record: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Replace the file in one move, so that a failure or a kill leaves the old one whole."""
    from safetensors.numpy import save

    # safetensors writes an array's memory as it lies, which scrambles any other order.
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    record = json.loads(json.dumps({"format": FORMAT, **record}))
    content = save(arrays, {_KEY: json.dumps({**record, "sha256": _checksum(record, arrays)})})
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    if target.is_dir():
        raise IsADirectoryError(f"cannot save to {path}: it is a folder, and needs a file name")
    draft = target.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot save the model: {error.strerror}", str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """The record and the arrays, for a `with` block that makes a model of them.

    Anyone can compute a checksum, so the record may still hold anything.
    """
    record, arrays = _read(path)
    try:
        yield record, arrays
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{path} describes a model that cannot be made: {error!r}") from error


def _read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """The record and the arrays, or an error that says what is wrong with the file."""
    from safetensors import SafetensorError, safe_open

    with Path(path).open("rb") as file:  # Python's errors for a bad path are the clearer ones.
        size = file.seek(0, os.SEEK_END)
    try:
        with safe_open(path, "numpy") as archive:
            text = (archive.metadata() or {}).get(_KEY)
            if text is None:
                raise ValueError(f"{path} is a safetensors file, but not a tinygrad_vn model")
            arrays = {name: archive.get_tensor(name) for name in archive.keys()}  # noqa: SIM118
        record = {**json.loads(text)}
        if record["format"] > FORMAT:
            raise ValueError(
                f"{path} has format {record['format']}, from a newer tinygrad_vn. This one reads "
                f"up to format {FORMAT}; upgrade it."
            )
        whole = record.pop("sha256") == _checksum(record, arrays)
    except SafetensorError as error:
        if size >= 9 and not is_safetensors(Path(path)):
            raise ValueError(
                f"{path} is not a tinygrad_vn model, nor any safetensors file"
            ) from None
        raise ValueError(f"{path} is cut short or damaged: {error}") from None
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError, RecursionError):
        whole = False
    if not whole:
        raise ValueError(f"{path} is damaged: its contents do not match its checksum")
    return record, arrays
