import shutil
import subprocess
import unicodedata
from functools import reduce
from xml.etree import ElementTree

import matplotlib.image
import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.chain_rule.pictures import render

LABELS = ["w\\", "<w> <b>", "W[:,0]", 'a"b', "x_1 & 50%", "trọng số", r"\N $x^2$ #{~}", "&amp;"]
SVG = "{http://www.w3.org/2000/svg}"


def labelled_chain():
    x = weight = tg.Value(0.5, LABELS[0])
    for label in LABELS[1:]:
        x = x.tanh().named(label)
    return x, weight


def fork():
    w = tg.Value([0.5, 2.0], "w")
    a = (w[0] * np.linspace(-1, 2, 9)).named("z").sigmoid().named("a")
    return tg.losses.mse(a, np.ones(9)), w, 0


def texts(svg):
    return ["".join(x.itertext()) for x in ElementTree.fromstring(svg).iter(f"{SVG}text")]


def nodes(svg):
    return [x for x in ElementTree.fromstring(svg).iter(f"{SVG}g") if x.get("class") == "node"]


@pytest.mark.parametrize("make", [tg.explain, lambda loss, weight: tg.draw(loss)])
def test_labels_are_drawn_as_typed_with_one_node_each(make):
    svg = make(*labelled_chain())._repr_svg_()
    assert len(nodes(svg)) == len(LABELS)
    for label in LABELS:
        assert any(text.startswith(f"{label} = ") for text in texts(svg)), label


def test_labels_are_printed_as_typed():
    text = tg.explain(*labelled_chain()).text()
    assert all(f"{label} = " in text for label in LABELS)


def test_control_characters_and_empty_labels_break_nothing():
    w = tg.Value(1.0, "a\0b\nc")
    assert "a b c = 1" in texts(tg.explain((2 * w).named(""), w)._repr_svg_())


def compiled(why, folder):
    """The text of the PDF that pdflatex makes."""
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    for needed in ("t5enc.def", "lmodern.sty"):
        if subprocess.run(["kpsewhich", needed], capture_output=True).returncode:
            pytest.skip(f"needs {needed}")
    why.save(folder / "why.tex")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "why.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-1500:]
    assert "Overfull" not in done.stdout
    command = ["pdftotext", "-raw", "why.pdf", "-"]
    return subprocess.check_output(command, cwd=folder, encoding="utf-8")


@pytest.mark.parametrize(("lang", "title"), [("en", "The chain rule"), ("vi", "Quy tắc chuỗi")])
def test_latex_compiles_and_keeps_the_labels(tmp_path, lang, title):
    text = compiled(tg.explain(*labelled_chain(), lang=lang, lr=0.1), tmp_path)
    text = "".join(unicodedata.normalize("NFC", text).split())
    for label in [title, *LABELS]:
        assert label.replace(" ", "") in text


def test_latex_compiles_with_many_paths_odd_numbers_and_any_script(tmp_path):
    loss, w, index = fork()
    why = tg.explain(loss * np.inf, w.named("重み λ é"), index, top=8, lr=1e-9)
    assert "[U+91CD]" in compiled(why, tmp_path)


def test_latex_keeps_a_paths_result_on_the_page_of_its_factors():
    why = tg.explain(*fork())
    assert why.latex().count("\\end{array}$}\n\n\\nopagebreak") >= len(why.paths) > 1


def test_the_latex_body_has_no_preamble():
    why = tg.explain(*fork())
    assert why.latex(document=False) in why.latex()
    assert "documentclass" not in why.latex(document=False)


@pytest.mark.parametrize("suffix", ["svg", "png", "dot", "tex", "txt", "html"])
def test_the_same_graph_gives_the_same_bytes(tmp_path, suffix):
    files = [tmp_path / f"{name}.{suffix}" for name in ("một", "two")]
    for file in files:
        tg.explain(*fork(), lang="vi").save(file)
    assert files[0].read_bytes() == files[1].read_bytes() != b""


def test_pictures_need_no_program_and_bring_their_own_ground(tmp_path, monkeypatch, capfd):
    pytest.importorskip("pygraphviz")
    monkeypatch.setenv("PATH", "")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "re.py").write_text("raise SystemExit('a file of the student was imported')")
    why = tg.explain(*fork())
    why.save("why.PNG")
    why.save("why.pdf")
    assert (matplotlib.image.imread("why.PNG")[2, 2] == 1).all()
    assert (tmp_path / "why.pdf").read_bytes().startswith(b"%PDF")
    assert "<svg" in why.graph._repr_mimebundle_()["image/svg+xml"]
    assert capfd.readouterr().err == ""


def test_what_is_left_out_is_one_counted_node():
    why = tg.explain(*fork(), top=3)
    svg = why._repr_svg_()
    assert len(nodes(svg)) == 2 + 3 * 2 + 1
    assert "6 other paths" in texts(svg)
    assert "3 other paths" in texts(tg.explain(*fork(), top=9)._repr_svg_())


def test_an_unknown_suffix_lists_the_known_ones(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png, \.pdf, \.dot, \.tex, \.txt"):
        tg.explain(*fork()).save(tmp_path / "why.jpg")
    assert not any(tmp_path.iterdir())


def test_without_graphviz_the_error_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libglib is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    why = tg.explain(*fork())
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        why.save(tmp_path / "why.svg")
    why.save(tmp_path / "why.dot")
    assert (tmp_path / "why.dot").read_text("utf-8").startswith("digraph")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs the dot program")
def test_the_dot_program_stands_in_for_pygraphviz(tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libglib is missing')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "6 other paths" in texts(tg.explain(*fork(), top=3)._repr_svg_())


def test_a_layout_that_takes_too_long_is_stopped(monkeypatch):
    monkeypatch.setattr(render, "TIME_LIMIT", 0)
    with pytest.raises(TimeoutError, match="fewer nodes"):
        tg.explain(*fork())._repr_svg_()


def test_a_path_of_one_factor_is_one_line():
    w = tg.Value(0.5, label="w")
    assert tg.explain((w**3).named("L"), w).text().endswith("\n  ∂L/∂w = 3·w² = 0.75")


def test_a_page_keeps_the_numbers_of_its_forward_pass():
    w = tg.Value([0.5, 2.0], label="w")
    loss = np.sum((w * w).named("z") * w)
    before, why = tg.explain(loss, w, 1).html(), tg.explain(loss, w, 1)
    w.data += 1
    assert why.html() == before


@pytest.mark.parametrize(
    "make",
    [
        lambda w: w,
        lambda w: tg.Value(1.0) * 2,
        lambda w: np.log(-w) * w,
        lambda w: sum((w * k).named("h") for k in range(9)),
        lambda w: reduce(lambda s, _: s * w + s, range(20), w),
    ],
    ids=["itself", "unused", "nan", "many_paths", "long_paths"],
)
def test_any_explanation_has_a_page(tmp_path, make):
    w = tg.Value(0.5, label="w")
    with np.errstate(invalid="ignore"):
        tg.explain(make(w), w, top=9).save(tmp_path / "why.html")
    assert (tmp_path / "why.html").read_text(encoding="utf-8").startswith("<!doctype html>")
