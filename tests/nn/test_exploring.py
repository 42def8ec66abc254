"""What a page holds. tests/chain_rule/test_browser.py tests what it does."""

import base64
import json
import re
import zlib

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.chain_rule.explorer import steps
from tinygrad_vn.chain_rule.formulas.expression import evaluate
from tinygrad_vn.chain_rule.formulas.notation import Notation
from tinygrad_vn.chain_rule.formulas.typeset import number
from tinygrad_vn.chain_rule.networks import exploring
from tinygrad_vn.chain_rule.paths.links import gradients_of
from tinygrad_vn.nn import Dense, Dropout, Flatten, Module, Rescale, Sequential

ROWS, TARGETS = np.array([[1.0, -2], [0.5, 3], [-1, 0.2]]), np.array([1, 0, 1])


def scene_of(html):
    packed = re.search(r'id="scene"[^>]*>([^<]*)', html)[1]
    return json.loads(zlib.decompress(base64.b64decode(packed)))


def plain(html):
    return re.sub("<[^>]*>", "", html).replace("&nbsp;", " ")


class Centre(Module):
    def build(self, input_shape, rng):
        self.gain, self.shift = tg.Value(np.full(input_shape, 2.0)), tg.Value(0.5)

    def forward(self, x):
        return (x - x.mean(axis=0)) * self.gain + self.shift


class Residual(Module):
    def __init__(self):
        self.inner, self.outer = Dense(5, "tanh"), Dense(2)

    def forward(self, x):
        return x + self.outer(self.inner(x))


class Apply(Module):
    def __init__(self, function):
        self.function = function

    def forward(self, x):
        return self.function(x)


class Skipping(Sequential):
    """Adds a connection of its own, and never calls its second layer."""

    def forward(self, x):
        return self.layers[2](self.layers[0](x) + x)


def stack(*layers, kind=Sequential):
    return kind(layers, input_shape=(2,), seed=1, dtype="float64").compile(loss="mse")


def twice():
    layer = Dense(2, "tanh")
    return stack(layer, layer, Dense(1))


def frozen():
    model = stack(Dense(2, "tanh"), Dense(1))
    model.layers[0].w.requires_grad = False
    return model


MODELS = {
    "lesson": lambda: tg.MLP([2, 3, 3, 1], seed=0),
    "softmax": lambda: tg.MLP([2, 3, 2], "relu", seed=0),
    "linear": lambda: tg.LinearRegression(theta=[1, 2, 3]),
    "logistic": lambda: tg.LogisticRegression().fit(ROWS, TARGETS, lr=0.1, epochs=2),
    "scaled": lambda: stack(Rescale(0.5), Dense(2, "tanh"), Dense(1), Rescale(3, 1)),
    "dropout": lambda: stack(Dropout(0.3), Dense(3, "tanh"), Dropout(0.5), Dense(1)),
    "mixing": lambda: stack(Dense(2), Centre(), Dense(1)),
    "own_ends": lambda: stack(Centre(), Dense(1), Centre()),
    "nested": lambda: stack(Residual(), Dense(1)),
    "weightless": lambda: stack(Apply(np.sin), Dense(2), Apply(np.fliplr), Dense(1)),
    "idle": lambda: stack(Dense(2), Apply(lambda x: x), Dense(1)),
    "detached": lambda: stack(Dense(2), Apply(tg.Value.detach), Dense(1)),
    "folded_batch": lambda: stack(
        Dense(2), Apply(lambda x: x.reshape(-1, 1)), Dense(1), Apply(lambda x: x[::2] + x[1::2])
    ),
    "three_axes": lambda: stack(
        Apply(lambda x: x[..., None]), Dense(2, "tanh"), Flatten(), Dense(1)
    ),
    "own_forward": lambda: stack(Dense(2), Dense(2), Dense(1), kind=Skipping),
    "twice": twice,
    "frozen": frozen,
}


@pytest.mark.parametrize("rows", [1, 3])
@pytest.mark.parametrize("kind", MODELS)
def test_any_model_has_a_page_with_explains_numbers(kind, rows):
    model, x, y = MODELS[kind](), ROWS[:rows], TARGETS[:rows]
    scene = scene_of(model.explore(x, y, training=True, top=2).html)
    weights, units = scene["weights"], scene["units"]
    notes = " ".join(note["en"] for note in scene["notes"])
    assert (len(weights) < model.count_params()) == ("This page offers" in notes)
    assert ("The nodes show sample 1" in notes) == (rows > 1)
    clickable = {x["weight"] for x in [*units, *scene["wires"]]} - {None}
    assert clickable == set(range(len(weights)))

    passes = " ".join(plain(step["html"]["en"]) for step in scene["steps"])
    for weight in weights:
        why = model.explain(x, y, weight["name"], training=True, top=2)
        assert plain(weight["summary"]).endswith(f" = {number(why.gradient)}")
        assert f"= {number(why.gradient)}" in passes
        text = plain(weight["html"]["vi"])
        assert all(number(f.value) in text for path in why.paths for f in path.factors)
        assert [units[path[-1]]["kind"] for path in weight["paths"]] == ["loss"] * len(why.paths)
    assert not any(np.any(p.grad) for p in model.parameters())


@pytest.mark.parametrize("kind", MODELS)
def test_each_line_of_the_steps_adds_up(kind):
    model = MODELS[kind]()
    loss = tg.losses.mse(model(ROWS, training=True), 0.3 + 0 * model.predict(ROWS))
    run = steps.Passes(loss, gradients_of(loss), Notation(samples=3), {}, 4)
    end = run.point(loss, 0)
    for node in [*run.named, *model.parameters()]:
        point = run.point(node, node.size - 1)
        *working, result = steps.backward(point, end).rights
        factors, rest = point.onward
        total = sum(f.head.gradient * f.value for f in factors) + (rest or 0)
        assert total == pytest.approx(result.value)
        if len(working) == 3:
            assert evaluate(working[-1]) == pytest.approx(result.value)
        (block,) = steps.forward([point])
        if len(getattr(block, "rights", [])) == 3:
            assert evaluate(block.rights[1]) == pytest.approx(point.symbol.value)


def test_each_line_joins_the_nodes_that_its_name_says():
    scene = scene_of(MODELS["lesson"]().explore(ROWS[0], 1).html)
    names = [plain(unit["name"]["en"]) for unit in scene["units"]]
    ends = {
        scene["weights"][wire["weight"]]["name"]: (names[wire["tail"]], names[wire["head"]])
        for wire in scene["wires"]
        if wire["weight"] is not None
    }
    assert len(ends) == 25
    assert ends["w2_1_3"] == ("a(1)1", "a(2)3")
    assert (ends["w1_2_1"], ends["b3_1"]) == (("x2", "a(1)1"), ("1", "ŷ"))


def test_the_nodes_show_the_sample_that_is_asked_for():
    model = MODELS["lesson"]()
    units = scene_of(model.explore(ROWS, TARGETS, sample=2).html)["units"]
    values = {plain(unit["name"]["en"]): unit["value"] for unit in units}
    assert (values["x2"], values["ŷ"]) == ("3", number(model.predict(ROWS[1])))


def test_a_vanishing_layer_has_fainter_lines_and_long_paths_are_lit_whole():
    scene = scene_of(tg.MLP([1, *[2] * 6, 1], seed=0).explore([1], 1, top=1).html)
    layers = [scene["units"][wire["head"]]["column"] for wire in scene["wires"]]
    strengths = np.array([wire["strength"] for wire in scene["wires"]])
    assert strengths[np.equal(layers, 1)].max() < 0.4 < strengths[np.equal(layers, 7)].min()
    (path,) = scene["weights"][0]["paths"]
    assert [scene["units"][unit]["column"] for unit in path] == [*range(1, 9)]


def test_a_deep_network_folds_its_middle_but_not_a_weight_that_is_asked_for():
    page = tg.MLP([1] * 31, seed=0).explore([1], 1, weights="w15_1_1", top=1)
    assert {"w1_1_1", "w15_1_1", "w30_1_1"} <= set(page.weights)
    assert "w10_1_1" not in page.weights
    assert sum("more layers" in column["en"] for column in scene_of(page.html)["columns"]) == 2


def test_the_mnist_network_offers_a_stated_selection_in_a_small_page():
    (images, labels), _ = tg.datasets.mnist_sample()
    model = tg.MLP([784, 120, 120, 84, 10], seed=0)
    page = model.explore(images[0].ravel() / 255, labels[0], weights=["w1_1_7", "b3_80"])
    assert {"w1_1_7", "b3_80"} <= set(page.weights)
    assert len(page._repr_html_().encode()) < 500_000
    (note,) = scene_of(page.html)["notes"]
    assert f"offers {len(page.weights)} of the 119,734 weights" in note["en"]


def test_gradients_that_are_not_numbers_still_give_a_page():
    model = stack(Dense(2, np.log), Dense(1))
    model.layers[0].b.data = -100
    first, *_, last = scene_of(model.explore(ROWS[0], 1).html)["weights"]
    assert "The first operation to give NaN is log" in plain(first["html"]["en"])
    assert last["sign"] == "broken"


def test_the_same_model_gives_the_same_bytes(tmp_path):
    for name in ("one.html", "hai.HTML"):
        MODELS["mixing"]().explore(ROWS, TARGETS).save(tmp_path / name)
    assert (tmp_path / "one.html").read_bytes() == (tmp_path / "hai.HTML").read_bytes()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": 4}, "from 1 to 3"),
        ({"sample": 0}, "sample"),
        ({"top": 0}, "top"),
        ({"lang": "fr"}, '"en" or "vi"'),
        ({"weights": ["w1_3_1"]}, "theta_0 to theta_2"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        MODELS["linear"]().explore(ROWS, TARGETS, **options)


def test_what_cannot_be_a_page_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="fit it first"):
        tg.LinearRegression().explore(ROWS, TARGETS)
    with pytest.raises(ValueError, match="no weights to explore"):
        stack(Rescale(2)).explore(ROWS, ROWS)
    with pytest.raises(ValueError, match=r"with \.html"):
        MODELS["linear"]().explore(ROWS, TARGETS).save(tmp_path / "page.png")
    monkeypatch.setattr(exploring, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="Name fewer weights"):
        MODELS["linear"]().explore(ROWS, TARGETS)
