"""A command replaces its own earlier output, and nothing else."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_vn as tg


@pytest.fixture(autouse=True)
def files(folder):
    tg.LinearRegression(theta=[1, 2]).save("m")
    Path("train.csv").write_bytes(b"x,y\n1,3\n2,5\n4,9\n")
    Path("new.csv").write_bytes(b"x\n5\n")


@pytest.mark.parametrize("content", [b"x,y\n1,3\n", b"x,prediction\r\n5,12\r\n"])
def test_predict_keeps_a_table_that_it_did_not_write(fail, content):
    Path("out.csv").write_bytes(content)
    assert "did not write it" in fail("predict", "m", "new.csv", "--out", "out.csv")
    assert Path("out.csv").read_bytes() == content


@pytest.mark.parametrize(
    "content",
    [
        b"x,prediction\r\n5,11\r\n6,14\r\n",
        b"x,note,prediction\r\n5,ok,11\r\n",
        b"x,prediction\r\n5,10\r\n",
    ],
)
def test_predict_keeps_its_output_once_someone_has_worked_on_it(run, fail, content):
    run("predict", "m", "new.csv", "--out", "out.csv")
    Path("out.csv").write_bytes(content)
    assert "has changed" in fail("predict", "m", "train.csv", "--out", "out.csv")
    assert Path("out.csv").read_bytes() == content


def test_predict_replaces_its_output_for_another_model_and_other_rows_after_a_move(run):
    Path("a").mkdir()
    Path("a/out.csv").touch()
    run("predict", "m", "train.csv", "--out", "a/out.csv")
    shutil.move("a", "b")
    tg.LinearRegression(theta=[0, 3]).save("m")
    run("predict", "m", "new.csv", "--out", "b/out.csv")
    assert Path("b/out.csv").read_bytes() == b"x,prediction\r\n5,15\r\n"


def test_a_file_that_already_holds_the_same_output_is_no_obstacle(run):
    Path("out.csv").write_bytes(b"x,prediction\r\n5,11\r\n")
    run("predict", "m", "new.csv", "--out", "out.csv")


@pytest.mark.parametrize("name", ["why.txt", "why.tex", "why.dot", "why.html"])
def test_explain_replaces_its_own_file_and_keeps_any_other(run, fail, name):
    explain = ["explain", "m", "train.csv", "theta_1", "--out", name]
    run(*explain)
    first = Path(name).read_bytes()
    run(*explain, "--row", 2)
    assert Path(name).read_bytes() != first
    assert "did not write it" in fail("predict", "m", "new.csv", "--out", name)
    Path(name).write_bytes(b"my thesis")
    assert "did not write it" in fail(*explain)
    assert Path(name).read_bytes() == b"my thesis"


def test_train_keeps_another_programs_weights(fail):
    safetensors.numpy.save_file({"w": np.ones(2)}, "theirs.safetensors")
    assert "not a model" in fail("train", "train.csv", "--out", "theirs.safetensors")
    assert list(safetensors.numpy.load_file("theirs.safetensors")) == ["w"]


def test_the_demo_runs_again_but_keeps_a_picture_that_is_not_its_own(run, fail):
    run("demo", "--out", ".")
    run("demo", "--out", ".")
    Path("digits.png").write_bytes(b"mine")
    assert "digits.png would be overwritten" in fail("demo", "--out", ".")
    assert Path("digits.png").read_bytes() == b"mine"
