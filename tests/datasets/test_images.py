import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tinygrad_vn.datasets import fashion_mnist, mnist, mnist_sample
from tinygrad_vn.datasets.images import MNIST, SAMPLE_FOLDER


def test_the_sample_is_balanced_bytes():
    for (X, y), each in zip(mnist_sample(), (500, 100), strict=True):
        assert X.shape == (10 * each, 28, 28)
        assert X.dtype == y.dtype == np.uint8
        assert np.bincount(y).tolist() == [each] * 10


def test_every_round_of_ten_in_the_sample_holds_every_digit_in_its_own_order():
    for _, y in mnist_sample():
        rounds = y.reshape(-1, 10)
        assert (np.sort(rounds) == np.arange(10)).all()
        assert len(np.unique(rounds, axis=0)) > 0.9 * len(rounds)


def test_the_samples_labels_belong_to_its_images():
    (X_train, y_train), (X_test, y_test) = mnist_sample()
    means = np.array([X_train[y_train == digit].mean(axis=0) for digit in range(10)])
    nearest = ((X_test[:, None] - means) ** 2).sum(axis=(2, 3)).argmin(axis=1)
    assert np.mean(nearest == y_test) > 0.75


def test_the_sample_ships_with_its_credit():
    notice = (SAMPLE_FOLDER / "NOTICE").read_text(encoding="utf-8")
    assert "LeCun" in notice
    assert "Attribution-ShareAlike 3.0" in notice


def test_the_sample_is_evenly_spaced_rows_of_the_official_sets():
    folder = Path(os.environ.get("TINYGRAD_VN_DATA", "")) / "mnist"
    if not all((folder / name).is_file() for name in MNIST.checksums):
        pytest.skip("needs the MNIST archives under TINYGRAD_VN_DATA")
    for (X, y), (X_all, y_all) in zip(mnist_sample(), mnist(folder), strict=True):
        for digit in range(10):
            drawn, official = X[y == digit], X_all[y_all == digit]
            spaced = official[np.arange(len(drawn)) * len(official) // len(drawn)]
            assert sorted(map(bytes, drawn)) == sorted(map(bytes, spaced))


def test_the_packaged_data_loads_without_importing_the_downloader():
    script = (
        "import sys; from tinygrad_vn import datasets; datasets.mnist_sample();"
        "print({'pooch', 'requests'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("load", [mnist, fashion_mnist])
@pytest.mark.parametrize("separator", ["-idx", ".idx"])
def test_path_reads_unpacked_files(load, separator, tmp_path, arrays, encode_idx):
    for name, array in arrays.items():
        unpacked = name.removesuffix(".gz").replace("-idx", separator)
        (tmp_path / unpacked).write_bytes(encode_idx(array))
    train, test = load(str(tmp_path))
    for loaded, expected in zip([*train, *test], arrays.values(), strict=True):
        np.testing.assert_array_equal(loaded, expected)


def test_a_wrong_path_says_what_is_missing(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere is not a folder"):
        mnist(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match=r"neither train-images-idx3-ubyte\.gz"):
        mnist(tmp_path)


def test_labels_from_another_set_are_refused(tmp_path, archives):
    archives["train-labels-idx1-ubyte.gz"] = archives["t10k-labels-idx1-ubyte.gz"]
    for name, body in archives.items():
        (tmp_path / name).write_bytes(body)
    with pytest.raises(ValueError, match=r"\(6, 28, 28\).*\(3,\)"):
        mnist(tmp_path)
