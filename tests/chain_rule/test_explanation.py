import contextlib
import doctest
import io
import subprocess
import sys
from string import Formatter

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.chain_rule import explanation
from tinygrad_vn.chain_rule.formulas import words


def neuron():
    w, x = tg.Value(0.5, "w"), tg.Value(2.0, "x", requires_grad=False)
    a = (w * x).named("z").sigmoid().named("a")
    return ((a - 1) ** 2).named("L"), w


def test_the_docstring_is_true():
    assert doctest.testmod(explanation) == (0, 3)


def test_the_text_is_a_teachers_derivation():
    assert tg.explain(*neuron(), lr=0.1).text() == (
        "The chain rule for w\n"
        "====================\n\n"
        "Forward pass\n"
        "  w = 0.5,  x = 2\n"
        "  z = w·x = 1\n"
        "  a = σ(z) = 0.7311\n"
        "  L = (a − 1)² = 0.07233\n\n"
        "The only path\n"
        "  ∂L/∂w = ∂L/∂a    · ∂a/∂z    · ∂z/∂w\n"
        "        = 2(a − 1) · a(1 − a) · x\n"
        "        = −0.5379  · 0.1966   · 2\n"
        "        = −0.2115\n\n"
        "Update\n"
        "  w ← w − α · ∂L/∂w\n"
        "    = 0.5 − 0.1 · (−0.2115)\n"
        "    = 0.5212"
    )


def test_explaining_changes_no_gradient():
    loss, w = neuron()
    w.grad = 7
    assert tg.explain(loss, w).gradient == pytest.approx(-0.2115084)
    assert (w.grad, loss.grad) == (7, 0)


def test_the_numbers_are_those_of_the_recorded_pass():
    loss, w = neuron()
    before = tg.explain(loss, w).text()
    w.data = 100.0
    assert tg.explain(loss, w).text() == before


def test_a_node_on_the_way_can_be_the_weight_and_so_can_the_loss():
    x = tg.Value(3.0)
    h = x * x
    loss = h * h + h
    assert tg.explain(loss, h).gradient == 19
    itself = tg.explain(loss, loss)
    assert (itself.gradient, itself.path_count, itself.paths[0].factors) == (1, 1, ())
    assert "∂L/∂L = 1" in itself.text()
    assert "<svg" in itself._repr_svg_()


def test_the_formula_of_a_users_op_comes_from_its_rule():
    sine = tg.Op("sine", np.sin, lambda out, x: np.cos(x))
    cube = tg.Op("cube", lambda x: x**3, lambda out, x: 3 * x**2)
    w = tg.Value(2.0, "w")
    (path,) = tg.explain(sine(cube(w).named("c")), w).paths
    assert [factor.formula for factor in path.factors] == ["cos(c)", "3·w²"]


def test_a_rule_that_cannot_run_on_symbols_shows_its_number():
    clip = tg.Op("clip", lambda x: min(x, 1), lambda out, x: 1.0 if x < 1 else 0.0)
    w = tg.Value(0.5, "w")
    (factor,) = tg.explain(clip(w).named("c"), w).paths[0].factors
    assert (factor.formula, factor.value) == ("∂c/∂w", 1)


def test_a_long_formula_shows_only_its_symbol():
    w = tg.Value(0.5, "w")
    (path,) = tg.explain(tg.gelu(w).named("g") * 2, w).paths
    assert path.factors[1].formula == "∂g/∂w"


@pytest.mark.parametrize("encoding", ["cp1252", "cp1258", "ascii"])
@pytest.mark.parametrize("lang", ["en", "vi"])
def test_printing_never_raises(encoding, lang):
    loss, w = neuron()
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding)) as stream:
        print(tg.explain(loss, w.named("trọng số"), lang=lang, lr=1))
    stream.seek(0)
    assert "dL/d(trong so) = dL/da" in stream.read()


def test_both_languages_fill_in_the_same_fields():
    for phrases in words.PHRASES.values():
        english, vietnamese = ({part[1] for part in Formatter().parse(p)} - {None} for p in phrases)
        assert english == vietnamese, phrases


@pytest.mark.parametrize("index", [None, 0, (2, 0), (0, 1, 0), (0.0, 1), (slice(None), 0), "w"])
def test_a_wrong_index_shows_the_right_ones(index):
    W = tg.Value(np.ones((2, 3)), "W")
    with pytest.raises(ValueError, match=r"W has shape \(2, 3\).*index=\(0, 0\) to index=\(1, 2\)"):
        tg.explain(W.sum(), W, index)


def test_an_index_may_count_from_the_end():
    W = tg.Value(np.arange(6).reshape(2, 3), "W")
    assert tg.explain((W * W).sum(), W, (-1, -2)).paths[0].factors[-1].wrt == "W[1, 1]"


def test_mistakes_name_their_cause():
    loss, w = neuron()
    with tg.no_grad():
        untracked = w * 2
    for arguments, options, message in [
        ((w, loss), {}, r"explain\(loss, weight\)"),
        ((loss, "w1_1_1"), {}, "model.explain"),
        ((w * np.ones(2), w), {}, r"loss.sum\(\)"),
        ((untracked, w), {}, "no_grad"),
        ((loss, w.detach()), {}, "requires_grad"),
        ((loss, w, 0), {}, "leave out index"),
        ((loss, w), {"top": 0}, "top must be at least 1"),
        ((loss, w), {"lang": "fr"}, '"en" or "vi"'),
        ((loss, w), {"lr": -1}, "learning rate"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            tg.explain(*arguments, **options)


def test_explaining_loads_neither_the_models_nor_a_renderer():
    script = (
        "import sys, tinygrad_vn as tg; w = tg.Value(1.0); tg.explain(w * w, w).graph; "
        "print({'tinygrad_vn.nn', 'llvmlite', 'matplotlib', 'pygraphviz'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
