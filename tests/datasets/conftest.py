import gzip
import struct

import numpy as np
import pytest


def _encode(array):
    header = bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape)
    return header + array.astype(np.uint8).tobytes()


@pytest.fixture
def encode_idx():
    return _encode


@pytest.fixture
def arrays():
    """A miniature data set, by the names of MNIST's archives."""
    rng = np.random.default_rng(0)
    return {
        "train-images-idx3-ubyte.gz": rng.integers(256, size=(6, 28, 28)),
        "train-labels-idx1-ubyte.gz": rng.integers(10, size=6),
        "t10k-images-idx3-ubyte.gz": rng.integers(256, size=(3, 28, 28)),
        "t10k-labels-idx1-ubyte.gz": rng.integers(10, size=3),
    }


@pytest.fixture
def archives(arrays):
    return {name: gzip.compress(_encode(array)) for name, array in arrays.items()}
