"""Whatever a file holds, a reader gives arrays or its own error."""

import contextlib
import gzip

import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from tinygrad_vn.datasets import TableError, columns, read_table, sheet, table
from tinygrad_vn.datasets.idx import read_idx

many = settings(
    max_examples=12 * settings().max_examples,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
NUMBERS = ["0", "7", "-12", "007", "2.5", "2,5", "1.234", "1,234", "0.250", "1e5", "1.200e-3", "NA"]
ODD = ["", "a", "A", '"', "1e308", "-1e308", "5%", "$3", "٣", "²", "\0", "Tổng", "x=1", "9" * 5000]


def tables(cells):
    def text(rows, separator, start):
        return start + "\n".join(map(separator.join, rows))

    row = st.lists(cells, min_size=3, max_size=3)
    rows = st.lists(st.one_of(row, row, row, st.lists(cells, max_size=4)), max_size=7)
    starts = st.sampled_from(["", "", "x;y;z\n", "x;y;z\n", "sep=;\n", 'sep="\n', "sep=\r\n"])
    return st.builds(text, rows, st.sampled_from(";;;,\t"), starts).map(str.encode)


OPTIONS = st.fixed_dictionaries(
    {
        "missing": st.sampled_from(["mean", "drop", "error"]),
        "header": st.sampled_from([None, True, False]),
        "decimal": st.sampled_from([None, ".", ","]),
    }
)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@many
@given(
    st.one_of(tables(st.sampled_from(NUMBERS + ODD)), st.binary(), st.text().map(str.encode)),
    OPTIONS,
)
@example(b"x,y\n1e308,1\n1e308,2\n,3\n1,4\n", {"missing": "mean"})
@example(b"1,2," + b"9" * 5000 + b"\n3,4,5\n", {})
def test_any_file_is_a_finite_table_or_a_table_error(path, content, options):
    path.write_bytes(content)
    with contextlib.suppress(TableError):
        read = read_table(path, **options)
        assert read.X.shape == (len(read.y), len(read.feature_names))
        assert np.isfinite(read.X).all()


CELLS = st.sampled_from(["1", "7", "30", "", "", "2.500", "2.5", "2,5", "5%", "a", "A"])


@many
@given(
    st.sampled_from(["a;b;c;y", "a;a;2;y", "id;b,c;-d;y"]),
    st.lists(st.lists(CELLS, min_size=4, max_size=4).map(";".join), min_size=2, max_size=6),
    OPTIONS,
)
def test_the_options_that_an_error_offers_read_the_file(path, names, rows, options):
    path.write_text("\n".join([names, *rows]), encoding="utf-8")
    try:
        read_table(path, **options)
    except TableError as error:
        for remedy in error.remedies:
            read_table(path, **options | remedy)


@many
@given(st.lists(st.lists(CELLS, min_size=3, max_size=3), min_size=1, max_size=5), OPTIONS)
def test_a_table_read_by_its_own_readings_is_the_same(path, rows, options):
    path.write_text("\n".join(map(";".join, ["uvw", *rows])), encoding="utf-8")
    options |= {"header": True, "missing": "mean"}
    try:
        table = read_table(path, **options)
    except TableError:
        return
    again = read_table(path, **options, readings=table.readings)
    assert (again.X.tolist(), again.y.tolist()) == (table.X.tolist(), table.y.tolist())


@many
@given(st.lists(st.tuples(*[st.sampled_from(NUMBERS)] * 2), min_size=1, max_size=3), OPTIONS)
def test_the_shortcut_for_plain_numbers_changes_no_result(path, monkeypatch, rows, options):
    def outcome():
        try:
            read = read_table(path, **options)
        except TableError as error:
            return str(error)
        return read.X.tolist(), read.y.tolist(), read.readings

    path.write_text("\n".join(map(";".join, [("x", "y"), *rows])), encoding="utf-8")
    with monkeypatch.context() as patch:
        patch.setattr(columns, "PLAIN", {})
        expected = outcome()
    assert outcome() == expected


@pytest.mark.parametrize(
    ("module", "limit", "message"),
    [
        (sheet, "MAX_FILE_BYTES", "over the limit of .* MiB"),
        (sheet, "MAX_COLUMNS", "row 1 has 3 cells, over the limit"),
        (columns, "MAX_ENTRIES", "row 3, column 1.*too long for a category"),
        (table, "MAX_ENTRIES", r"shape \(2, 3\).*'pet' has 2 categories"),
    ],
)
def test_a_table_beyond_a_limit_is_refused(path, monkeypatch, module, limit, message):
    path.write_bytes(b"pet,x,y\ncat,1,2\nhorse,3,4\n")
    monkeypatch.setattr(module, limit, 2)
    with pytest.raises(TableError, match=message):
        read_table(path)


@many
@given(
    shape=st.lists(st.sampled_from([0, 1, 2, 3, 2**15, 2**30, 2**32 - 1]), max_size=5),
    entries=st.binary(max_size=6),
    pack=st.sampled_from([bytes, gzip.compress]),
    changes=st.dictionaries(st.integers(0, 40), st.integers(0, 255), max_size=2),
)
def test_any_file_is_an_idx_array_or_an_error_that_names_it(path, shape, entries, pack, changes):
    header = bytes([0, 0, 8, len(shape)]) + np.array(shape, ">u4").tobytes()
    path.write_bytes(bytes(changes.get(i, byte) for i, byte in enumerate(pack(header + entries))))
    try:
        assert read_idx(path).dtype == np.uint8
    except ValueError as error:
        assert str(path) in str(error)
