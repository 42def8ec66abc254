"""The notebooks use no IPython syntax, so their cells run here without a kernel."""

import ast
import io
import json
import socket
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"


def code_cells(name):
    cells = json.loads((EXAMPLES / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def display(result):
    """Make what a notebook would show under a cell, and give the kinds of it."""
    kinds = {kind for kind in ("html", "svg") if getattr(result, f"_repr_{kind}_", str)()}
    for number in plt.get_fignums():
        plt.figure(number).savefig(io.BytesIO(), dpi=30)
        kinds.add("figure")
    plt.close("all")
    return kinds


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a notebook offline, in an empty folder. Gives its variables and what it displayed."""

    def refuse(*args):
        pytest.fail("the notebook used the network")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setenv("TINYGRAD_VN_DATA", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def run(name):
        variables, shown = {"__name__": "__main__"}, set()
        for n, cell in enumerate(code_cells(name), 1):
            tree, where = ast.parse("".join(cell["source"])), f"{name}, cell {n}"
            last = tree.body.pop().value if isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, where, "exec"), variables)
            result = last and eval(compile(ast.Expression(last), where, "eval"), variables)
            shown |= display(result)
        assert not list(tmp_path.iterdir())
        return variables, shown

    return run


def test_the_first_lesson_reaches_the_lessons_figures(run):
    variables, shown = run("linear_regression")
    assert variables["model"].theta == pytest.approx([0.3710785807, 1.28776124122])
    assert variables["lowest"] == pytest.approx(0.0486, abs=5e-5)
    assert shown == {"figure", "html"}


def test_the_second_lesson_shows_what_its_text_claims(run):
    variables, shown = run("neural_networks")
    assert variables["y_hat"] == pytest.approx(0.56850455926)
    assert variables["curve"].history["accuracy"][-1] > 0.95
    right, slip = (
        np.mean(variables[name] == variables["test_labels"]) for name in ("predicted", "unscaled")
    )
    assert 0.7 < slip < right < 0.9 < variables["accuracy"]
    assert shown == {"figure", "html", "svg"}


def test_the_tour_finds_its_minima(run):
    variables, shown = run("tour")
    assert variables["p"] == pytest.approx([1, 1])
    assert variables["losses"][-1] < 0.01
    assert shown == {"figure", "html", "svg"}


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.ipynb")))
def test_notebooks_are_kept_without_outputs(name):
    assert all(not cell["outputs"] and not cell["execution_count"] for cell in code_cells(name))
