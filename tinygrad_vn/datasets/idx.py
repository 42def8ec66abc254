"""Read the IDX files that MNIST comes in.

A file is two zero bytes, a type code, the number of dimensions, each dimension as a big-endian
32-bit integer, and then the entries.
"""

import gzip
import math
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

GZIP_MAGIC = b"\x1f\x8b"
UNSIGNED_BYTES_MAGIC = b"\x00\x00\x08"
MAX_DIMENSIONS = 4
MAX_BYTES = 2**30  # over twenty times MNIST's training images
CHUNK_BYTES = 2**20


def read_idx(path: Path) -> NDArray[np.uint8]:
    """The array of unsigned bytes in an IDX file, gzipped or plain, in its stored shape."""
    # Browsers unpack a download and keep its name, so the suffix cannot be trusted.
    with path.open("rb") as file:
        compressed = file.read(2) == GZIP_MAGIC
    try:
        with gzip.open(path) if compressed else path.open("rb") as stream:
            return _read_entries(stream, _read_shape(stream, path), path)
    except EOFError as error:
        raise ValueError(f"{path} is cut short. Download it again.") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{path} is damaged ({error}). Download it again.") from error


def _read_shape(stream: BufferedIOBase, path: Path) -> tuple[int, ...]:
    start = _read_exactly(stream, 4)
    if start[:3] != UNSIGNED_BYTES_MAGIC or not 1 <= start[3] <= MAX_DIMENSIONS:
        raise ValueError(
            f"{path} is not an IDX file of unsigned bytes: it starts with {bytes(start)!r}. "
            "Use the data set's original files."
        )
    shape = struct.unpack(f">{start[3]}I", _read_exactly(stream, 4 * start[3]))
    if math.prod(max(size, 1) for size in shape) > MAX_BYTES:
        raise ValueError(
            f"{path} is too large: its header claims shape {shape}, over the limit of "
            f"{MAX_BYTES:,} bytes. It is probably damaged. Download it again."
        )
    return shape


def _read_entries(stream: BufferedIOBase, shape: tuple[int, ...], path: Path) -> NDArray[np.uint8]:
    entries = _read_exactly(stream, math.prod(shape))
    if stream.read(1):
        raise ValueError(
            f"{path} is longer than the shape {shape} in its header allows. Download it again."
        )
    return np.frombuffer(entries, np.uint8).reshape(shape)


def _read_exactly(stream: BufferedIOBase, count: int) -> bytearray:
    # One read(count) would allocate whatever a damaged header claims; chunks cost what is there.
    data = bytearray()
    while len(data) < count:
        chunk = stream.read(min(CHUNK_BYTES, count - len(data)))
        if not chunk:
            raise EOFError
        data += chunk
    return data
