import pickle
import unicodedata

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tinygrad_vn import datasets
from tinygrad_vn.datasets import TableError, read_table
from tinygrad_vn.datasets.cells import as_number
from tinygrad_vn.datasets.lesson_tables import FOLDER

PETS = """Giống,Cân nặng,Giá,Loài
ta,3.5,1200.5,mèo
tây,12.25,15300,chó
ta,9.75,2500,chó
tây,4,80,mèo
"""
NAMES = ["Giống=ta", "Giống=tây", "Cân nặng", "Giá"]
X = [[1, 0, 3.5, 1200.5], [0, 1, 12.25, 15300], [1, 0, 9.75, 2500], [0, 1, 4, 80]]
Y = ["mèo", "chó", "chó", "mèo"]
EUROPEAN = PETS.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, *args, **options):
        path = tmp_path / "bảng.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, *args, **options)

    return read


def as_cp1258(text):
    """That code page has letters such as ô, but writes most tones as separate characters."""
    tones = {"ố": "ô\u0301", "ặ": "ă\u0323"}
    return text.translate(str.maketrans(tones)).encode("cp1258")


SAME_TABLE = {
    "plain": PETS,
    "semicolons": PETS.replace(",", ";"),
    "tabs": PETS.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": "\n".join(f'"{x}"' for x in EUROPEAN.replace(";", '","').splitlines()),
    "thousands commas": PETS.replace("1200.5", '"1,200.5"').replace("15300", '"15,300"'),
    "thousands points": EUROPEAN.replace("1200", "1.200").replace("2500", "2.500"),
    "thousands spaces": EUROPEAN.replace("15300", "15\xa0300"),
    "currency": EUROPEAN.replace("15300", "15.300 ₫").replace("80", "80 ₫"),
    "exponents": PETS.replace("15300", "1.53E+04"),
    "crlf": PETS.replace("\n", "\r\n"),
    "cr": PETS.replace("\n", "\r"),
    "spaces": PETS.replace(",", " , "),
    "blank rows": "\n" + PETS.replace("\n", "\n,,,\n \n"),
    "blank columns": "".join(f",{line},,\n" for line in PETS.splitlines()),
    "separators after the data only": PETS.replace("o\n", "o,\n").replace("ó\n", "ó,\n"),
    "title": "Thú cưng,,,\n,,,\n" + PETS,
    "title with a comma": "Thú cưng, 2024\n" + PETS,
    "groups above the header": "Con vật,Số đo,,\n" + PETS,
    "sep line": "sep=|\r\n" + PETS.replace(",", "|"),
    "code fence": f"```csv\n{PETS}```\n",
    "row counter": "".join(f"{i or 'STT'},{x}\n" for i, x in enumerate(PETS.splitlines())),
    "pandas index": "".join(f"{i or ''},{x}\n" for i, x in enumerate(PETS.splitlines())),
    "bom": PETS.encode("utf-8-sig"),
    "utf-16": PETS.replace(",", "\t").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + PETS).encode("utf-16-be"),
    "spaces after quotes": PETS.replace("ta,", '"ta" , ').replace("mèo\n", '"mèo" \n'),
    "separated by spaces": PETS.replace("Cân nặng", '"Cân nặng"').replace(",", " "),
    "aligned by spaces": "Thú cưng, 2024\n"
    + EUROPEAN.replace("Cân nặng", '"Cân nặng"').replace(";", "   ").replace("\n", " \n  "),
    "nfd": unicodedata.normalize("NFD", PETS),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_however_it_was_saved_a_table_gives_the_same_arrays(read, form):
    table = read(SAME_TABLE[form])
    assert (table.X.tolist(), table.y.tolist()) == (X, Y)
    assert (table.feature_names, table.target_name) == (NAMES, "Loài")


@pytest.mark.parametrize("name", ["house_prices", "advertising"])
@pytest.mark.parametrize("title", ["", "Bảng giá;\n", "# Source: a lesson\n"])
def test_the_lessons_tables_with_decimal_commas_and_a_title(read, name, title):
    text = (FOLDER / f"{name}.csv").read_text("utf-8").replace(",", ";").replace(".", ",")
    table, expected = read(title + text), getattr(datasets, name)()
    assert np.array_equal(table.X, expected[0])
    assert np.array_equal(table.y, expected[1])
    assert len(table.notes) == bool(title)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e9, 1e9)] * 2), min_size=1, max_size=5),
    style=st.sampled_from([",.", ";.", ";,", "\t,"]),
    header=st.booleans(),
)
def test_any_numbers_come_back_exactly(read, rows, style, header):
    separator, mark = style
    lines = [separator.join(repr(x).replace(".", mark) for x in row) for row in rows]
    table = read("\n".join([f"x{separator}y"] * header + lines), decimal=mark)
    assert np.c_[table.X, table.y].tolist() == [list(row) for row in rows]


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("−.5", {".": -0.5}),
        ("1,234", {".": 1234, ",": 1.234}),
        ("0,234", {",": 0.234}),
        ("1.234.567", {",": 1234567}),
        ("-$1,200.50", {".": -1200.5}),
        ("12,5%", {",": 0.125}),
        ("１２", {".": 12, ",": 12}),
        *[(text, None) for text in ["1.2.3", "12 34", "1_000", "10²", "1e999", ".", "--1", "inf"]],
    ],
)
def test_the_readings_of_a_cell(cell, values):
    number = as_number(cell)
    assert (number and number.values) == values


def test_a_first_row_of_data_is_never_taken_for_a_header(read):
    table = read(PETS.split("\n", 1)[1])
    assert (table.X.tolist(), table.rows.tolist()) == (X, [1, 2, 3, 4])
    assert table.feature_names[1:] == ["column 1=tây", "column 2", "column 3"]
    assert len(read("a,x\nb,y\na,y\nb,x\n").y) == 4
    assert len(read("colour,kind\na,x\nb,y\na,y\n").y) == 3


def test_columns_are_chosen_by_name_in_any_case_or_by_number(read):
    table = read(PETS, " giá", [2, "LOÀI"])
    assert table.feature_names == ["Cân nặng", "Loài=chó", "Loài=mèo"]
    assert table.y.tolist() == [1200.5, 15300, 2500, 80]
    assert read(PETS, ignore="Loài").target_name == "Giá"
    assert read("zip,y\n07,1\n10,2\n", categorical=["zip"]).feature_names == ["zip=07", "zip=10"]


def test_missing_cells_are_dropped_or_filled_only_on_request_and_noted(read):
    text = PETS.replace("12.25", "").replace("ta,9", "NA,9")
    dropped, filled = read(text, missing="drop"), read(text, missing="mean")
    assert (dropped.X.tolist(), dropped.rows.tolist()) == ([X[0], X[3]], [2, 5])
    assert dropped.notes[1] == "dropped row(s) 3, with no 'Cân nặng'"
    np.testing.assert_allclose(filled.X[1:3, :3], [[0, 1, 5.75], [1 / 3, 2 / 3, 9.75]])
    assert len(filled.notes) == 2


@pytest.mark.parametrize(
    ("content", "options", "first"),
    [
        ("x;y\n1.200;1\n2.500;2\n", {"decimal": ","}, 1200),
        ("x;y\n1.200;1\n2.500;2\n", {"decimal": "."}, 1.2),
        ("x;y\n1.200;1,5\n2.500;2\n", {}, 1200),
        ("x,y\n1.200,1\n2.513,2\n", {}, 1.2),
        ("2021,2022,2023\n7,5,9\n", {"header": True}, 7),
        ("2021,2022,2023\n7,5,9\n", {"header": False}, 2021),
    ],
)
def test_an_option_or_the_rest_of_the_file_settles_a_doubt(read, content, options, first):
    assert read(content, **options).X[0, 0] == first


@pytest.mark.parametrize(
    ("content", "encoding"),
    [(as_cp1258(EUROPEAN), "cp1258"), (PETS.encode("utf-16-le"), "utf-16-le")],
)
def test_a_file_is_read_in_the_encoding_that_is_named(read, content, encoding):
    table = read(content, encoding=encoding)
    assert (table.X.tolist(), table.y.tolist(), table.feature_names) == (X, Y, NAMES)


@pytest.mark.parametrize("categorical", [[], ["Quận"]])
@pytest.mark.parametrize("space", ["\xa0", "  ", "\u202f"])
def test_any_space_within_a_category_is_a_space(read, space, categorical):
    table = read(f"Quận,y\nTây Hồ,1\nTây{space}Hồ,2\nBa Đình,4\n", categorical=categorical)
    assert table.X.tolist() == [[0, 1], [0, 1], [1, 0]]


def test_spaces_within_numbers_or_after_commas_do_not_separate_columns(read):
    assert read("My data\n2.500, 4\n1.200, 7\n").X.tolist() == [[2.5], [1.2]]
    assert read("My data\n2 500,1.25\n1 200,3\n").X.tolist() == [[2500], [1200]]


def test_spaces_after_a_quote_within_a_cell_are_kept(read):
    assert read('x,y\n1,"a ""b"" , c" \n2,d\n').y.tolist() == ['a "b" , c', "d"]


def test_in_a_categorical_column_only_an_empty_cell_is_missing(read):
    table = read("land,y\nNA,1\n?,2\n,3\nVN,4\n", categorical="land", missing="drop")
    assert table.feature_names == ["land=?", "land=NA", "land=VN"]
    assert table.y.tolist() == [1, 2, 4]


def test_the_spellings_of_one_currency_are_one_unit(read):
    assert read("x,y\n5 ₫,1\n6đ,2\n7 VND,4\n").X.tolist() == [[5], [6], [7]]


def test_every_problem_is_told_at_once_with_its_rows(read):
    text = "a,b,c,y\n1,u,1,1\nx,U,2,\n3,u\n4kg,u,5%,4\n5,u,,5\n6,u,1,6\n7\n"
    with pytest.raises(TableError) as caught:
        read(text)
    expected = [
        "row 4 has 2 cell(s), but row 1 has 4; see also row(s) 8",
        "row 3, column 1 ('a'): 'x' is not a number; see also row(s) 5",
        "row 3, column 2 ('b'): 'U' looks like another spelling",
        "row 5, column 3 ('c'): '5%' is in %",
        "row 6, column 3 ('c'): the cell is empty",
        "row 3, column 4 ('y'): the cell is empty",
    ]
    for part, line in zip(expected, str(caught.value).splitlines(), strict=True):
        assert part in line


PEOPLE = "name,y\n" + "".join(f"{letter * 3},1\n" for letter in "abcdefghijkl")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (PETS.replace("9.75", ""), {}, r"row 4, column 2 \('Cân nặng'\): the cell is empty"),
        ("\n\n" + PETS.replace("9.75", "n/a"), {}, "row 6, column 2.*no value"),
        (PETS.replace("9.75", "9.75kg"), {"missing": "drop"}, "row 4, column 2.*not a number"),
        (PETS.replace("9.75", '"9,75"'), {}, "row 4, column 2.*decimal point"),
        (PETS.replace("9.75", "9%"), {}, "row 4, column 2.*unit"),
        (PETS.replace("80", "80₫").replace("2500", "$25"), {}, "row 5, column 3.*unit"),
        (PETS.replace("80,mèo", "80,"), {"missing": "mean"}, 'row 5, column 4.*"drop"'),
        (PETS.replace("80,mèo", "80,Mèo"), {}, "row 5, column 4.*another spelling"),
        (PETS.replace("80,mèo", "80,#REF!"), {}, "row 5, column 4.*spreadsheet's error"),
        (PETS.replace("80,mèo", '80,"mèo'), {}, "row 5 is not valid CSV"),
        (PETS.replace("9.75,", ""), {"missing": "mean"}, "row 4 has 3 cell"),
        (PETS.replace("9.75", "9,75"), {}, "row 4 has 5 cell"),
        (PETS + "Tổng cộng,29.5,,\n", {"missing": "drop"}, "row 6 holds the totals"),
        ("x,y\n" + "1,2\n" * 6 + "6,12\n", {}, "row 8 holds the totals"),
        (PETS + PETS, {}, "row 6, column 2.*not a number"),
        (PETS.replace("Loài\n", "Loài\nloại,kg,đồng,tên\n"), {}, "row 2, column 2.*'kg'"),
        ("x,y\n3,87,5,38\n2,29,3,45\n", {}, "row 2 has 4 cell.*row 1 has 2"),
        ("x;y\n1.200;1\n2.500;2\n", {}, "row 2, column 1.*could be 1.2 or 1200"),
        ("x,y\n850,1\n2.500,2\n", {}, "row 3, column 1.*could be 2.5 or 2500"),
        ('x,y\n"1,200",1\n', {}, "could be 1200 or 1.2"),
        ("3.87,\n2.29,3.45\n5.17,6.94\n", {}, "row 1, column 2: the cell is empty"),
        ("3.87\n2.29,3.45\n5.17,6.94\n", {}, "row 1 has 1 cell"),
        ("x3.87,5.38\n2.29,3.45\n5.17,6.94\n", {}, "row 1, column 1.*header=True"),
        ("oops,a\n2.29,b\n5.17,a\n", {}, "row 1, column 1"),
        ("2021,2022,2023\n7,5,9\n", {}, "could be data, or the names"),
        ("0,1,label\n" + "1.5,2,a\n3,4,b\n" * 5, {}, "could be data, or the names"),
        ("area,y\n120 m2,1\n80 m2,2\n95 m2,3\n", {}, "'120 m2'.*neither numbers"),
        (PEOPLE, {}, "12 different texts.*ignore"),
        ("x,x,y\n1,2,3\n", {}, "2 columns called 'x'"),
        (PETS, {"target": "Tuổi"}, "no column 'Tuổi', only 'Giống'"),
        (PETS, {"features": ["Loài"]}, "which is the target"),
        ("x,y\n1,\n,2\n", {"missing": "drop"}, "no row without"),
        ("1\n3\n", {}, "needs a column to predict"),
        ("a b y\n1 2 3\n4   6\n7 8 9\n", {}, "row 3 has 2 cell"),
        ("400,450,500\n0.7,0.5,0.9\n", {}, "could be data, or the names"),
        (PETS.replace("9.75", "9\x0075"), {}, "row 4, column 2.*NUL"),
        (PETS.replace("9.75", "9\x00"), {}, "row 4, column 2.*NUL"),
        ("x,y\n1,2\n".encode("utf-16-le"), {}, 'NUL.*encoding="utf-16-le"'),
        ("city,y\nSão,1\n".encode("cp1252"), {}, 'line 2 is not in the encoding UTF-8.*"cp1252"'),
        (as_cp1258(EUROPEAN), {}, 'line 1 is not in the encoding UTF-8.*"cp1258"'),
        (PETS.encode("utf-16")[:-1], {}, "not in the encoding UTF-16"),
        (PETS, {"encoding": "ansii"}, "no encoding 'ansii'"),
        ("x,y\n", {}, "no rows of data"),
        ("", {}, "is empty"),
        (b"PK\x03\x04", {}, "workbook"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_with_its_place(read, content, options, message):
    with pytest.raises(TableError, match=message) as caught:
        read(content, **options)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
