"""MNIST, a sample of it, and Fashion-MNIST."""

from os import PathLike
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tinygrad_vn.datasets.download import Source, fetch
from tinygrad_vn.datasets.idx import read_idx

LabelledImages = tuple[NDArray[np.uint8], NDArray[np.uint8]]

SAMPLE_FOLDER = Path(__file__).with_name("data") / "mnist_sample"

MNIST = Source(
    folder="mnist",
    mirrors=(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
    ),
    checksums={
        "train-images-idx3-ubyte.gz": (
            "sha256:440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609"
        ),
        "train-labels-idx1-ubyte.gz": (
            "sha256:3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c"
        ),
        "t10k-images-idx3-ubyte.gz": (
            "sha256:8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6"
        ),
        "t10k-labels-idx1-ubyte.gz": (
            "sha256:f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6"
        ),
    },
)

FASHION_MNIST = Source(
    folder="fashion-mnist",
    mirrors=(
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ),
    # MD5 is what the data set's authors publish.
    checksums={
        "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
    },
)
FASHION_CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def mnist(path: str | PathLike[str] | None = None) -> tuple[LabelledImages, LabelledImages]:
    """Handwritten digits as `(X_train, y_train), (X_test, y_test)`, all uint8.

    Images are (60000, 28, 28) and (10000, 28, 28), from 0 to 255; labels are (m,), from 0 to 9.
    The first call downloads them into the cache, unless `path` is a folder of the four IDX files.
    """
    return _load(MNIST, path)


def fashion_mnist(path: str | PathLike[str] | None = None) -> tuple[LabelledImages, LabelledImages]:
    """Ten kinds of clothing, with the shapes, the cache and the `path` of `mnist`."""
    return _load(FASHION_MNIST, path)


def mnist_sample() -> tuple[LabelledImages, LabelledImages]:
    """A part of `mnist` that needs no download: images (5000, 28, 28) and (1000, 28, 28).

    Rows come in shuffled rounds of the ten digits, so any head or tail of ten rows or more holds
    every class. The NOTICE file beside the data has the credit and the licence.
    """
    return _load(MNIST, SAMPLE_FOLDER)


def _load(
    source: Source, path: str | PathLike[str] | None
) -> tuple[LabelledImages, LabelledImages]:
    folder = fetch(source) if path is None else Path(path).expanduser()
    if not folder.is_dir():
        raise FileNotFoundError(
            f"{folder} is not a folder. Pass the folder that holds the four IDX files, "
            "or leave path out to download them."
        )
    return _read_part(folder, "train"), _read_part(folder, "t10k")


def _read_part(folder: Path, part: str) -> LabelledImages:
    images_file = _find(folder, f"{part}-images-idx3-ubyte")
    labels_file = _find(folder, f"{part}-labels-idx1-ubyte")
    images, labels = read_idx(images_file), read_idx(labels_file)
    if images.shape[1:] != (28, 28) or labels.shape != images.shape[:1]:
        raise ValueError(
            f"expected images (m, 28, 28) and labels (m,), but {images_file} holds {images.shape} "
            f"and {labels_file.name} holds {labels.shape}. Use the data set's original files."
        )
    return images, labels


def _find(folder: Path, name: str) -> Path:
    # The archives store their contents as "train-images.idx3-ubyte", which some unpackers keep.
    for spelling in (f"{name}.gz", name, name.replace("-idx", ".idx")):
        if (folder / spelling).is_file():
            return folder / spelling
    raise FileNotFoundError(
        f"{folder} holds neither {name}.gz nor {name}. Pass the folder with all four IDX files, "
        "or leave path out to download them."
    )
