"""The commands read new files as the model's training table was read."""

import re
import shlex
from pathlib import Path

import pytest

import tinygrad_vn as tg

# y = 100 · rate + price / 1000
LOANS = "rate;price;y\n10%;2.500 ₫;12,5\n20%;1.000 ₫;21\n30%;4.000 ₫;34\n20%;500 ₫;20,5\n"


def write(name, text, encoding="utf-8"):
    Path(name).write_text(text, encoding=encoding)
    return name


def predictions(output):
    return pytest.approx([float(line.split(",")[-1]) for line in output.splitlines()[1:]], 1e-6)


@pytest.fixture(params=["command", "python"])
def trained(request, run):
    write("loans.csv", LOANS)
    if request.param == "command":
        run("train", "loans.csv", "--test-size", 0, "--out", "m")
    else:
        table = tg.datasets.read_table("loans.csv")
        model = tg.LinearRegression().fit(table.X, table.y)
        model.readings = table.readings
        model.save("m")


@pytest.fixture
def without_readings():
    model = tg.LinearRegression(theta=[0, 10, 20, 1])
    model.feature_names, model.target_name = ["at=Ba Đình", "at=Tây\xa0Hồ", "x"], "y"
    model.save("m")


def test_predict_keeps_the_training_tables_thousands(run, trained):
    assert predictions(run("predict", "m", write("n.csv", "price,rate\n2.500,40%\n"))) == [42.5]


@pytest.mark.parametrize("neighbour", ["", "0%,9000\n"])
def test_predict_fills_in_the_training_mean_whatever_the_other_rows(run, trained, neighbour):
    write("n.csv", f"rate,price\n10%,\n{neighbour}")
    output = run("predict", "m", "n.csv", "--missing", "mean")
    assert predictions(output) == [12, 9][: 1 + bool(neighbour)]


@pytest.mark.parametrize("command", ["predict m n.csv", "explain m n.csv theta_1"])
def test_other_units_are_refused_with_the_column_and_both_units(fail, trained, command):
    write("n.csv", "rate,price,y\n10,$100,1\n")
    first, second = fail(*command.split()).splitlines()
    assert re.search("'rate'.*without a unit.*in %", first)
    assert re.search(r"'price'.*in \$.*in ₫", second)


def test_a_file_that_shows_no_decimal_mark_is_answered_with_the_training_tables(run, trained):
    assert re.search(
        r";10,[45]\d*\r\n", run("predict", "m", write("n.csv", "rate;price\n10%;500\n"))
    )


def test_a_model_without_readings_takes_plain_numbers_and_its_categories(run, without_readings):
    write("n.csv", "x,at\n1.5,Ba Đình\n2,Tây Hồ\n")
    assert predictions(run("predict", "m", "n.csv")) == [11.5, 22]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("", "does not record the mean"),
        ("10%", "does not record the units"),
        ("2.500", "could be 2.5 or 2500"),
    ],
)
def test_a_model_without_readings_refuses_what_needs_them(fail, without_readings, cell, message):
    write("n.csv", f"x,at\n{cell},Ba Đình\n")
    assert message in fail("predict", "m", "n.csv", "--missing", "mean")


def test_a_row_counter_is_not_taken_for_a_nameless_models_first_feature(fail):
    tg.LinearRegression(theta=[1, 2]).save("m")
    assert "numbers the rows" in fail("predict", "m", write("n.csv", "STT,x\n1,7\n2,9\n"))


def test_readings_that_do_not_fit_the_model_are_refused(fail, trained):
    model = tg.load("m")
    other = tg.datasets.read_table("loans.csv", ignore="rate").readings
    for model.readings, message in [({"features": 1}, "malformed"), (other, "are for 'price'")]:
        model.save("odd")
        assert message in fail("predict", "odd", "loans.csv")


def test_explain_counts_the_rows_of_the_file_when_some_are_dropped(run, fail):
    (model := tg.LinearRegression(theta=[1, 2])).save("m")
    explain = ["explain", "m", write("n.csv", "x,y\n,1\n3,4\n5,9\n"), "theta_1", "--missing=drop"]
    assert model.explain([[3]], [4], "theta_1").text() in run(*explain, "--row", 2)
    assert "left it out" in fail(*explain, "--row", 1)


def test_explain_reads_a_categorical_target_as_text(run):
    write("t.csv", "x,y\n" + "1,01\n2,02\n2,01\n1,02\n3,02\n")
    run("train", "t.csv", "--categorical", "y", "--test-size", 0, "--out", "m")
    why = tg.load("m").explain([[1]], ["01"], "w1_1_1")
    assert why.text() in run("explain", "m", "t.csv", "w1_1_1")


def test_the_encoding_that_an_error_offers_reads_the_file(run, fail):
    write("t.csv", "city,y\nSão,1\nRio,2\nSão,3\n", "cp1252")
    assert "--encoding cp1252" in fail("train", "t.csv")
    assert "'city=São'" in run("train", "t.csv", "--encoding", "cp1252")
    assert "São,1," in run("predict", "t.safetensors", "t.csv", "--encoding", "cp1252")


def test_columns_between_spaces_are_answered_between_commas(run):
    tg.LinearRegression(theta=[1, 2, 3]).save("m")
    assert run("predict", "m", write("n.txt", "a  b\n1  2\n")) == "a,b,prediction\r\n1,2,9\r\n"


def people(name="Họ tên", price="{}"):
    rows = [
        f"{letter * 3};{'' if i == 3 else i};{'' if i == 5 else price.format(i % 9 + 1)}"
        for i, letter in enumerate("abcdefghijklmnopqrst")
    ]
    return "\n".join([f"{name};tuổi;lương", *rows])


@pytest.mark.parametrize("extra", [[], ["--missing", "mean"]])
@pytest.mark.parametrize("name", ["Họ tên", "Họ, tên", "-it's $a"])
def test_several_problems_are_told_at_once_with_one_command_that_works(run, fail, name, extra):
    *problems, last = fail("train", write("my  t.csv", people(name)), *extra).splitlines()
    assert "20 different texts" in problems[0]
    assert "('lương'): the cell is empty" in problems[-1]
    assert len(problems) == (2 if extra else 3)
    assert not any("--missing mean" in line for line in problems)
    assert "from 'tuổi'\n" in run(*shlex.split(last.partition("run: tinygrad-vn ")[2]))


def test_a_decimal_mark_in_doubt_gives_a_command_for_each(run, fail):
    commands = re.findall(
        "run: tinygrad-vn (.*)", fail("train", write("t.csv", people(price="{}.500")))
    )
    assert [command[-11:] for command in commands] == ["--decimal=.", "--decimal=,"]
    for command in commands:
        run(*shlex.split(command))


def test_no_command_is_offered_where_only_a_correction_helps(fail):
    assert "run:" not in fail("train", write("t.csv", people() + "\nzzz;1;lots"))
