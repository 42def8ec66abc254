import gzip
import struct
import tracemalloc

import numpy as np
import pytest

from tinygrad_vn.datasets.idx import read_idx

TWO_BY_THREE = b"\0\0\x08\x02" + b"\0\0\0\x02" + b"\0\0\0\x03" + bytes([1, 2, 3, 4, 5, 255])

either_packing = pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "file.gz").write_bytes(content)
        return read_idx(tmp_path / "file.gz")

    return read


@either_packing
def test_the_content_decides_the_packing_and_the_array_is_writable(read, pack):
    array = read(pack(TWO_BY_THREE))
    assert array.tolist() == [[1, 2, 3], [4, 5, 255]]
    assert array.dtype == np.uint8
    assert array.flags.writeable


@either_packing
def test_a_file_cut_anywhere_is_refused(read, pack):
    whole = pack(TWO_BY_THREE)
    for length in range(len(whole)):
        with pytest.raises(ValueError, match=r"file\.gz is cut short"):
            read(whole[:length])


@either_packing
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>403 Forbidden</html>", "not an IDX file"),
        (b"\0\0\x0d\x01\0\0\0\x01abcd", "not an IDX file of unsigned bytes"),
        (TWO_BY_THREE + b"\0", "longer than the shape"),
        (b"\0\0\x08\x03" + b"\xff" * 12, "too large"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, pack, content, message):
    with pytest.raises(ValueError, match=message):
        read(pack(content))


def test_a_flipped_bit_in_an_archive_is_noticed(read):
    archive = bytearray(gzip.compress(TWO_BY_THREE, compresslevel=0))
    archive[-9] ^= 1
    with pytest.raises(ValueError, match="damaged"):
        read(archive)


@either_packing
def test_a_header_that_claims_a_gigabyte_allocates_none(read, pack):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="cut short"):
            read(pack(b"\0\0\x08\x01" + struct.pack(">I", 10**9) + b"abc"))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10**7
