import re
from pathlib import Path

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.cli import main
from tinygrad_vn.datasets.lesson_tables import FOLDER

ADS = FOLDER / "advertising.csv"


def write_table(columns, classes):
    y = np.arange(40 * classes) % classes
    X = np.random.default_rng(0).normal(size=(len(y), columns))
    X[:, -1] = (X[:, -1] + 2 * y) * 1000
    rows = [",".join([*map(str, x), f"kind{k:02}"]) for x, k in zip(X, y, strict=True)]
    with Path("t.csv").open("w", encoding="utf-8") as file:
        print(",".join([*(f"cột{j}" for j in range(columns)), "y"]), *rows, sep="\n", file=file)


def numbers(output, name):
    return [float(x) for row in re.findall(rf"^  {name} (.*)", output, re.M) for x in row.split()]


def test_train_prints_the_penalised_coefficients_by_name(run):
    output = run("train", ADS, "--l2", 5, "--test-size", 0)
    theta = tg.LinearRegression(l2=5).fit(*tg.datasets.advertising()).theta
    printed = [numbers(output, name)[0] for name in ("bias", "TV", "Radio", "Newspaper")]
    assert printed == pytest.approx(theta, rel=1e-3)


@pytest.mark.parametrize("data", [ADS, "mnist-sample"])
def test_a_network_takes_the_penalty_and_has_no_coefficients(run, data):
    output = run("train", data, "--l2", 0.01, "--hidden", 4, "--epochs", 1, "--out", "m")
    assert (tg.load("m").objective.l2, "Coefficients" in output) == (0.01, False)


@pytest.mark.parametrize("l2", ["-1", "nan", "much"])
def test_a_bad_penalty_is_a_wrong_option(l2, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["train", str(ADS), "--l2", l2])
    assert "not a number from 0 up" in capsys.readouterr().err


def test_a_large_table_keeps_the_columns_that_matter_and_fits_the_screen(run):
    write_table(30, 12)
    output = run("train", "t.csv", "--l2", 0.1, "--out", "m")
    assert numbers(output, "cột29") == pytest.approx(tg.load("m").theta[:, -1], rel=1e-3)
    assert "the 20 of 30 columns" in output
    assert max(map(len, output[output.index("Coefficients") :].splitlines())) <= 100


@pytest.mark.parametrize(("name", "weight"), [("radio", "theta_2"), ("bias", "theta_0")])
def test_explain_takes_a_column(run, name, weight):
    run("train", ADS, "--out", "m")
    assert run("explain", "m", ADS, name) == run("explain", "m", ADS, weight)


def test_several_classes_need_one_named(run, fail):
    write_table(2, 3)
    run("train", "t.csv", "--out", "m")
    start = "explain", "m", "t.csv"
    assert run(*start, "cột1", "--class", "kind02") == run(*start, "w1_2_3")
    assert run(*start, "bias", "--class", "kind01") == run(*start, "b1_2")
    assert "--class with one of 'kind00', 'kind01', 'kind02'" in fail(*start, "cột1")
    assert "Choose from 'kind00'" in fail(*start, "cột1", "--class", "dog")
    assert "--class goes with" in fail(*start, "w1_1_1", "--class", "kind00")
    assert re.search("'cột0', 'cột1'.*w1_1_1 to w1_2_3", fail(*start, "height"))


def test_two_classes_have_the_weights_of_the_second(run, fail):
    write_table(2, 2)
    assert re.search(r"by class:\n +kind01\n", run("train", "t.csv", "--out", "m"))
    assert run("explain", "m", "t.csv", "cột0") == run("explain", "m", "t.csv", "w1_1_1")
    assert "Leave --class out" in fail("explain", "m", "t.csv", "cột0", "--class", "kind00")


def test_a_column_of_a_network_has_no_single_weight(run, fail):
    run("train", ADS, "--hidden", 2, "--epochs", 1, "--out", "m")
    assert "only in a linear model" in fail("explain", "m", ADS, "TV")
