"""New rows are read as the training table was, or refused."""

import copy
import json

import numpy as np
import pytest

from tinygrad_vn.datasets import TableError, read_table


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "t.csv", **options)

    return read


PERCENT, DOLLARS, PLAIN = "x,y\n10%,1\n30%,2\n", "x,y\n$100,1\n$300,2\n", "x,y\n10,1\n30,2\n"
GROUPED, FRACTIONS = "x;y\n2.500;1,5\n850;2\n", "x,y\n2.5,1\n3.75,2\n"
PLACES = "x,z,y\nBa Đình,1,1\nTây Hồ,2,2\nTây Hồ,6,4\nTây Hồ,7,5\n"


@pytest.mark.parametrize(
    ("trained", "new", "options", "expected"),
    [
        (PERCENT, "x\n20%\n", {}, [[0.2]]),
        (DOLLARS, "x\n200 USD\n50\n", {}, [[200], [50]]),
        (GROUPED, "x,note\n2.500,a\n", {}, [[2500]]),
        (GROUPED, "x,note\n2.500,a\n", {"decimal": "."}, [[2.5]]),
        (GROUPED, "x,note\n2.5,a\n", {}, [[2.5]]),
        (FRACTIONS, "x;note\n2.500;a\n", {}, [[2.5]]),
        (FRACTIONS, "x;note\n2,513;a\n3,5;b\n", {}, [[2.513], [3.5]]),
        (PLAIN, "x\n1 200\n", {}, [[1200]]),
        (PLAIN, "x y\n1 200\n", {}, [[1]]),
        (PLACES, "z,x\n3,Tây\xa0Hồ\n", {}, [[0, 1, 3]]),
        (PLACES, "x,z\nBa Đình,\n", {"missing": "mean"}, [[1, 0, 4]]),
        (PLACES, "x,z\nNA,9\nBa Đình,\n", {"missing": "mean"}, [[0.25, 0.75, 9], [1, 0, 4]]),
        ("Tên quận,y\nBa Đình,1\nTây Hồ,2\n", "Tên quận\nTây Hồ\n", {}, [[0, 1]]),
    ],
)
def test_new_rows_are_read_as_the_training_table_was(read, trained, new, options, expected):
    readings = json.loads(json.dumps(read(trained).readings))
    assert read(new, readings=readings, **options).X.tolist() == expected


@pytest.mark.parametrize(
    ("trained", "new", "message"),
    [
        (PERCENT, "x\n10\n", r"\('x'\): '10' is without a unit, .* were in %"),
        (PLAIN, "x\n10%\n", r"\('x'\): '10%' is in %, .* were without a unit"),
        (DOLLARS, "x\n100 ₫\n", r"\('x'\): '100 ₫' is in ₫, .* were in \$"),
        (GROUPED, "x,z\n2.500,1.5\n", "is 2500 as in the training table, but 2.5 as in this file"),
        (GROUPED, "x\n2.500\n1.5\n", "is 2500 as in the training table, but 2.5 as in this file"),
        (FRACTIONS, "x;z\n2.500;1,5\n", "is 2.5 as in the training table, but 2500 as in this"),
        (FRACTIONS, "x;z\n2,513;a\n", "could be 2513 or 2.513"),
        (PLAIN, "x,z\n2.500,a\n", "could be 2.5 or 2500"),
        (PLAIN, "1 200\n", "one column of numbers with spaces in them, or several"),
        ("x,y\n1,5%\n2,7%\n", "x,y\n1,5\n", r"\('y'\): '5' is without a unit"),
        (PLACES, "a,b\n1,2\n", "no column 'x', 'z'"),
        (PLACES, "x,z\nHuế,1\nVinh,2\n", "but not 'Huế', 'Vinh'"),
        ("q,2,y\n1,5,1\n3,4,2\n", "q,other\nu,v\n1,2\n", "no column '2'"),
        ("a,b,c,y\n1,5,2,1\n3,4,9,2\n", "1,,3,9\n", "an empty column and no header"),
        ("1,5,1\n3,4,2\n", "STT,a,b\n1,7,8\n", "column 1 numbers the rows"),
    ],
)
def test_new_rows_that_may_mean_something_else_are_refused(read, trained, new, message):
    readings = read(trained, header=trained[0].isalpha()).readings
    with pytest.raises(TableError, match=message):
        read(new, readings=readings)


def test_a_row_that_holds_the_models_names_is_the_header(read):
    readings = read("400,700,y\n1,2,3\n4,6,5\n", header=True).readings
    assert read("700,400\n8,9\n", readings=readings).X.tolist() == [[9, 8]]


def test_columns_that_had_no_names_keep_their_places(read):
    readings = read("1,7,3\n4,6,5\n", features=[2, 1]).readings
    assert read("8,3\n", readings=readings).X.tolist() == [[3, 8]]


def test_a_category_that_looks_missing_or_like_a_number_stays_one(read):
    table = read("land,y\nNA,01\nVN,02\n", categorical=["land", "y"])
    new = read("land,y\nNA,02\n", readings=table.readings)
    assert (new.X.tolist(), new.y.tolist()) == ([[1, 0]], ["02"])


def test_readings_leave_no_other_choice_of_columns(read):
    with pytest.raises(ValueError, match="readings choose the columns"):
        read(PLACES, readings=read(PLACES).readings, ignore="z")


@pytest.mark.parametrize("odd", [None, 3, 10**400, [np.nan], [10**400], [[]], ["a", "a"], {}])
def test_malformed_readings_are_refused_as_such(read, odd):
    good = read(PLACES).readings
    records = [[odd], good | {"features": odd}, good | {"target": odd}]
    for key in good["target"]:
        records.append(record := copy.deepcopy(good))
        record["features"][0][key] = odd
    for record in records:
        with pytest.raises(TableError, match="readings are malformed"):
            read(PLACES, readings=record)
