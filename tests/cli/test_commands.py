import csv
import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from model_state import blobs

import tinygrad_vn as tg
from tinygrad_vn.cli import main
from tinygrad_vn.cli.outputs import RECORD
from tinygrad_vn.datasets.images import SAMPLE_FOLDER
from tinygrad_vn.datasets.lesson_tables import FOLDER

ADS, HOUSES = FOLDER / "advertising.csv", FOLDER / "house_prices.csv"
LABELS = ["chó", "gà", "mèo"]


@pytest.fixture(autouse=True)
def pets(folder):
    """A working folder with pets.csv, whose rows are sorted by class."""
    X, y = blobs(rows=150)
    rows = [
        f"{i},{['ta', 'tây'][i % 2]},{X[i, 0] * 100:.1f},{X[i, 1]:.2f},{LABELS[y[i]]}"
        for i in np.argsort(y)
    ]
    write("pets.csv", "\n".join(["STT,Giống,Cân nặng,Cao,Loài", *rows]))


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


def parsed(text, separator=","):
    return list(csv.DictReader(io.StringIO(text), delimiter=separator))


def score(output):
    return float(re.search(r"Held-out (?:R²|accuracy:) ([-\d.]+)", output)[1])


def test_train_says_that_it_chose_regression_and_scores_unseen_rows(run):
    output = run("train", ADS)
    assert "Regression of 'Sales' on 'TV', 'Radio', 'Newspaper'" in output
    train, test = tg.datasets.split(*tg.datasets.advertising())
    expected = tg.LinearRegression().fit(*train)
    assert score(output) == pytest.approx(expected.score(*test), abs=1e-4)
    np.testing.assert_allclose(tg.load("advertising.safetensors").theta, expected.theta)


@pytest.mark.parametrize("extra", [[], ["--hidden", "8,8"], ["--hidden", "8", "--lr", "0.01"]])
def test_train_classifies_text_and_predict_gives_the_text_back(run, extra):
    output = run("train", "pets.csv", *extra)
    assert "Classification of 'Loài' into 'chó', 'gà', 'mèo'" in output
    assert "left out 'STT'" in output
    assert score(output) >= 0.9
    rows = parsed(run("predict", "pets.safetensors", "pets.csv"))
    assert np.mean([row["prediction"] == row["Loài"] for row in rows]) >= 0.95


@pytest.mark.parametrize("extra", [[], ["--hidden", "4"]])
def test_a_few_whole_numbers_are_classes_unless_told_otherwise(run, extra):
    write("n.csv", "x,y\n" + "".join(f"{i},{3 if i < 20 else 7}\n" for i in range(40)))
    assert "Classification of 'y' into 3, 7" in run("train", "n.csv", *extra)
    rows = parsed(run("predict", "n.safetensors", "n.csv"))
    assert (rows[0]["prediction"], rows[-1]["prediction"]) == ("3", "7")
    assert "Regression" in run("train", "n.csv", "--task", "regression", *extra)


def test_train_never_replaces_a_model_unless_told_where_to_save(run):
    run("train", HOUSES, "--test-size", "0")
    assert "house_prices-2.safetensors" in run("train", HOUSES)
    assert tg.load("house_prices.safetensors").theta == pytest.approx([1.088832038, 1.13783502])


def test_predict_matches_columns_by_name_and_answers_in_the_files_style(run):
    run("train", ADS, "--out", "m")
    write("new.csv", "Ghi chú;newspaper;TV;Radio\nmới;3;100,5;20\n")
    run("predict", "m", "new.csv", "--out", "out.csv")
    content = Path("out.csv").read_bytes()
    (row,) = parsed(content.decode("utf-8-sig"), ";")
    assert (content[:3], row["Ghi chú"], "." in row["prediction"]) == (
        b"\xef\xbb\xbf",
        "mới",
        False,
    )
    expected = tg.load("m").predict([100.5, 20, 3])
    assert float(row["prediction"].replace(",", ".")) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    ("text", "extra"),
    [("3.5\n", []), ("area\n3,5\n", []), ("3,5\n", ["--decimal", ","]), ("3.5,9\n", [])],
)
def test_predict_on_one_column(run, text, extra):
    tg.LinearRegression(theta=[1, 2]).save("m")
    write("new.csv", text)
    assert re.search(r"[,;]8\r\n$", run("predict", "m", "new.csv", *extra))


def test_predict_keeps_a_row_that_it_cannot_answer(run):
    tg.LinearRegression(theta=[1, 2]).save("m")
    write("new.csv", "x,note\n1,a\n,b\n3,c\n")
    rows = parsed(run("predict", "m", "new.csv", "--missing", "drop"))
    assert [row["prediction"] for row in rows] == ["3", "", "7"]


def test_text_never_becomes_a_formula_and_numbers_stay_numbers(run):
    write("f.csv", "=x,@note,y\n" + "-1.5,a;=1+1,=A1\n+2,-b,+B2\n" * 5)
    run("train", "f.csv", "--ignore", "@note")
    lines = run("predict", "f.safetensors", "f.csv").splitlines()
    assert [line.rsplit(",", 1)[0] for line in lines[:3]] == [
        "'=x,'@note,y,prediction",
        "-1.5,a;'=1+1,'=A1,'=A1",
        "+2,'-b,'+B2,'+B2",
    ]


def test_explain_is_the_models_own_on_that_row_and_that_target(run):
    run("train", ADS, "--target", "TV", "--out", "m")
    output = run("explain", "m", ADS, "theta_1", "--row", 2, "--lang", "vi", "--out", "why.tex")
    why = tg.load("m").explain([[39.3, 45.1, 10.4]], [44.5], "theta_1", lang="vi")
    assert why.text() in output
    assert Path("why.tex").read_text(encoding="utf-8") == why.latex()


def test_fashion_images_keep_the_names_of_their_class_numbers(run):
    shutil.copytree(SAMPLE_FOLDER, "my-fashion")
    run("train", "my-fashion", "--hidden", 32, "--epochs", 5)
    rows = parsed(run("predict", "my-fashion.safetensors", "my-fashion"))
    _, (_, labels) = tg.datasets.mnist_sample()
    assert [row["label"] for row in rows] == [tg.datasets.FASHION_CLASSES[k] for k in labels]
    assert sum(row["prediction"] == row["label"] for row in rows) > 850


def test_the_three_commands_on_images(run):
    assert score(run("train", "mnist-sample", "--hidden", 32, "--epochs", 5, "--out", "m")) > 0.85
    rows = parsed(run("predict", "m", "mnist-sample"))
    assert sum(row["prediction"] == row["label"] for row in rows) > 850
    assert "∂L/∂w⁽²⁾₁,₃" in run("explain", "m", "mnist-sample", "w2_1_3")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nothing.csv", "nothing.csv: No such file"),
        ("train pets.csv --target Tuổi", "no column 'Tuổi'"),
        ("train pets.csv --task regression", "holds text"),
        ("train pets.csv --target Cao --task classification", "--categorical"),
        ("train pets.csv --target Cao --lr 0.5", "diverged"),
        ("train pets.csv --hidden 4 --activation rleu", "unknown activation"),
        ("train pets.csv --hidden 4,,2", "not a whole number"),
        ("train pets.csv --test-size 20", "not a share"),
        ("train pets.csv --out pets.csv", "would overwrite"),
        ("train pets.csv --out two.csv", "overwrite a file that is not a model"),
        ("train pets.csv --activation tanh", "--hidden 16"),
        ("train pets.csv --hidden 120 84", "--hidden 120,84"),
        ("train MNIST_sample", "write mnist-sample"),
        ("train pets.csv --out no/m", "no folder"),
        (
            "train gap.csv",
            "row 3, column 2 ('y'): the cell is empty. Fill it in, or pass --missing",
        ),
        ("train mnist-sample --target x", "no columns"),
        ("train .", "holds neither"),
        ("predict pets.csv gap.csv", "not a tinygrad_vn model"),
        ("predict pets.csv m", "before the data: predict m pets.csv"),
        ("predict m gap.csv", "no column 'Giống'"),
        ("predict m new.csv", "row 2, column 1 ('Giống'): the model knows 'ta', 'tây', but not"),
        ("predict m two.csv", "no header"),
        ("predict m mnist-sample", "784 pixels"),
        ("predict m pets.csv --out m", "would overwrite"),
        ("predict line two.csv", 'Pass --decimal "," for one'),
        ("predict line pets.csv", "does not know their names"),
        ("explain m pets.csv w9_1_1", "no weight 'w9_1_1'"),
        ("explain m pets.csv w1_1_1 --row 151", "from 1 to 150"),
        ("explain m pets.csv w1_1_1 --out why.doc", ".svg"),
        ("demo --out pets.csv", "pets.csv"),
        ("", "required: {demo,train,predict,explain}"),
    ],
)
def test_a_mistake_is_one_line_and_a_failure(capsys, command, message):
    model = tg.MLP([4, 3])
    model.feature_names = ["Giống=ta", "Giống=tây", "Cân nặng", "Cao"]
    model.target_name, model.classes = "Loài", np.array(LABELS)
    model.save("m")
    tg.LinearRegression(theta=[1, 2]).save("line")
    write("gap.csv", "x,y\n1,2\n3,\n")
    write("new.csv", "Giống,Cân nặng,Cao\nlai,1,2\n")
    write("two.csv", "3,87\n2,29\n")
    with pytest.raises(SystemExit) as caught:
        sys.exit(main(command.split()))
    (line,) = capsys.readouterr().err.splitlines()
    assert caught.value.code in (1, 2)
    assert line.startswith("tinygrad-vn: error: ")
    assert message in line


def command(*arguments, **environment):
    """Standard output of `python -m tinygrad_vn`, which must succeed and complain of nothing."""
    done = subprocess.run(
        [sys.executable, "-m", "tinygrad_vn", *arguments],
        env=os.environ | environment,
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def test_output_under_a_windows_code_page_is_readable_and_predictions_lose_nothing():
    assert "'Cân nang'" in command("train", "pets.csv", PYTHONIOENCODING="cp1252").decode("cp1252")
    output = command("predict", "pets.safetensors", "pets.csv", PYTHONIOENCODING="cp1258")
    assert "Cân nặng" in output.decode("utf-8-sig")


def test_with_no_graphviz_the_demo_saves_its_graphs_as_dot(monkeypatch, capsys):
    def missing(source, format):
        raise RuntimeError("pictures need Graphviz")

    monkeypatch.setattr("tinygrad_vn.chain_rule.pictures.drawing.render", missing)
    assert main(["demo", "--out", "here"]) == 0
    assert "need Graphviz" in capsys.readouterr().err
    assert "digraph" in Path("here/chain_rule.dot").read_text(encoding="utf-8")


def test_the_demo_needs_no_display_and_saves_what_it_lists():
    if not shutil.which("dot"):
        pytest.importorskip("pygraphviz")
    output = command("demo", PYTHONIOENCODING="cp1252", MPLBACKEND="").decode("cp1252")
    assert "[0.3711, 1.2878]" in output
    assert "Path 3 of 3" in output
    assert float(re.search(r"accuracy ([\d.]+)%", output)[1]) > 90
    saved = {file.name: file.read_bytes() for file in Path("tinygrad-vn-demo").iterdir()}
    assert sorted(saved) == sorted([RECORD, *output.split("tinygrad-vn-demo:")[1].split()])
    assert b"<svg" in saved["chain_rule.svg"]
    assert saved["digits.png"].startswith(b"\x89PNG")


def test_training_again_replaces_the_model_that_out_names(run):
    for target in ("Sales", "TV"):
        run("train", ADS, "--target", target, "--out", "m")
    assert tg.load("m").target_name == "TV"
