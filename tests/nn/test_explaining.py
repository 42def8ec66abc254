import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import tinygrad_vn as tg
from tinygrad_vn.chain_rule.formulas.expression import evaluate
from tinygrad_vn.chain_rule.paths import links
from tinygrad_vn.nn import Dense, Dropout, Flatten, Module, Rescale, Sequential

X, Y = [1, -2], 1
WEIGHTS = [
    [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]],
    [0.1, -0.1, 0],
    [[0.5, -0.4, 0.3], [-0.2, 0.1, 0.6], [0.7, -0.8, 0.9]],
    [0, 0.2, -0.2],
    [[1], [-1.5], [0.5]],
    [0.1],
]
START = [-1.75900084478, 0.245307125361]
WORKED = {
    "w3_1_1": (-0.250154213889, [[0.579737791575]]),
    "w2_1_1": (-0.0372522809321, [[1, 0.243641884595, 0.354343693774]]),
    "w1_1_1": (
        -0.0303545019353,
        [
            [-1.5, 0.248707163688, -0.4, 0.228784240457, 1],
            [1, 0.243641884595, 0.5, 0.228784240457, 1],
            [0.5, 0.24291691011, 0.3, 0.228784240457, 1],
        ],
    ),
}


@pytest.fixture
def model():
    model = tg.MLP([2, 3, 3, 1])
    model.set_weights(WEIGHTS)
    return model


def from_layers(model, name):
    return model.explain(X, Y, name)


def from_the_loss(model, name):
    return tg.explain(tg.losses.binary_crossentropy(model(X), Y), *model.weights.find(name))


def by_hand(model, name):
    values = {key: tg.Value(number, key) for key, number in model.weights.items()}
    a = X
    for i, units in enumerate([3, 3, 1], 1):
        z = [
            sum(x * values[f"w{i}_{j}_{k}"] for j, x in enumerate(a, 1)) + values[f"b{i}_{k}"]
            for k in range(1, units + 1)
        ]
        a = [x.named(f"z{i}_{k}").sigmoid().named(f"a{i}_{k}") for k, x in enumerate(z, 1)]
    return tg.explain(-Y * a[0].log() - (1 - Y) * (1 - a[0]).log(), values[name])


@pytest.mark.parametrize("name", WORKED)
@pytest.mark.parametrize("build", [from_layers, from_the_loss, by_hand])
def test_the_worked_example_factor_by_factor(model, build, name):
    why, (gradient, paths) = build(model, name), WORKED[name]
    assert why.gradient == pytest.approx(gradient, rel=1e-10)
    assert (why.path_count, why.remainder, why.diagnosis) == (len(paths), 0, None)
    for path, rest in zip(why.paths, paths, strict=True):
        assert [factor.value for factor in path.factors] == pytest.approx(START + rest, rel=1e-10)


@pytest.mark.parametrize("build", [from_layers, from_the_loss])
def test_the_notation_is_the_lessons(model, build):
    assert [(f.of, f.wrt, f.formula) for f in build(model, "w2_1_3").paths[0].factors] == [
        ("L", "ŷ", "−(y/ŷ − (1 − y)/(1 − ŷ))"),
        ("ŷ", "z⁽³⁾₁", "ŷ(1 − ŷ)"),
        ("z⁽³⁾₁", "a⁽²⁾₃", "w⁽³⁾₃₁"),
        ("a⁽²⁾₃", "z⁽²⁾₃", "a⁽²⁾₃(1 − a⁽²⁾₃)"),
        ("z⁽²⁾₃", "w⁽²⁾₁₃", "a⁽¹⁾₁"),
    ]


def test_no_index_is_transposed(model):
    expected = {
        "w2_1_2": 0.0570401255943,
        "w2_2_1": -0.030387983534,
        "w1_2_3": 0.102560417273,
        "b1_3": -0.0512802086364,
    }
    assert {name: model.explain(X, Y, name).gradient for name in expected} == pytest.approx(
        expected
    )


def test_shared_factors_are_taken_out_of_the_sum(model):
    text = model.explain(X, Y, "w1_1_1").text()
    assert "(−1.759) · 0.2453 · (0.1492 + 0.1218 + 0.03644) · 0.2288 · 1" in text


def test_each_path_of_a_batch_names_its_sample(model):
    rows, labels = np.array([[0.1, 1], [3, 2], [-1, 0]]), np.array([0, 1, 0])
    why = model.explain(rows, labels, "w1_1_1", top=9)
    assert why.paths[0].factors[0].formula == "−(1/m)(y/ŷ − (1 − y)/(1 − ŷ))"
    for n in range(3):
        share = sum(path.value for path in why.paths if path.sample == n + 1)
        assert share == pytest.approx(model.explain(rows[n], labels[n], "w1_1_1").gradient / 3)


def test_linear_regression_reads_as_in_its_lesson():
    area, price = tg.datasets.house_prices()
    model = tg.LinearRegression(theta=[0, 0])
    why = model.explain(area, price, "theta_1", lr=0.01)
    assert why.gradient == pytest.approx(-2 * np.mean(price * area[:, 0]))
    assert "∂J/∂θ₁ = (2/m) Σ (h − y)·x₁" in why.text()
    assert "θ₁ ← θ₁ − η · ∂J/∂θ₁" in why.text()
    assert "∂J/∂θ₀ = (2/m) Σ (h − y)\n" in model.explain(area, price, "theta_0").text()


def test_softmax_has_two_formulas_and_no_single_sum_over_samples():
    model = tg.MLP([2, 3], seed=0)
    why = model.explain([[1, 2], [2, 1]], [0, 2], "w1_1_1")
    assert {path.factors[1].formula for path in why.paths} == {"ŷ₁(1 − ŷ₁)", "−ŷ₁·ŷ₃"}
    assert "Σ" not in why.text()


def test_two_factors_that_would_be_inf_times_zero_are_joined():
    model = tg.MLP([1, 1])
    model.set_weights([[[1000]], [0]])
    (path,) = model.explain([1], [0], "w1_1_1").paths
    assert [(f.formula, f.value) for f in path.factors] == [("σ(z⁽¹⁾₁) − y", 1), ("x₁", 1)]


def test_a_first_layer_weight_of_the_mnist_network():
    (images, labels), _ = tg.datasets.mnist_sample()
    layers = [Dense(120), Dense(120, "sigmoid"), Dense(84, "sigmoid"), Dense(10, "softmax")]
    model = Sequential([Flatten(), Rescale(1 / 255), *layers], input_shape=(28, 28), seed=0)
    model.compile(loss="categorical_crossentropy")
    why = model.explain(images[:64], labels[:64], "w1_407_12")
    tg.losses.categorical_crossentropy(model(images[:64]), labels[:64]).backward()
    assert why.path_count == 64 * 120 * 84 * 10
    assert why.gradient == layers[0].w.grad[406, 11]
    assert sum(p.value for p in why.paths) + why.remainder == pytest.approx(why.gradient, rel=1e-3)
    assert model.explain(images[0], labels[0], "w4_7_6").paths[0].factors[-1].wrt == "w⁽⁴⁾₇,₆"
    assert "The input x̃₁ is 0" in model.explain(images[0], labels[0], "w1_1_1").diagnosis


def test_fifty_layers_have_an_exact_count_and_a_vanishing_gradient():
    why = tg.MLP([2, *[11] * 50, 1], seed=0).explain(X, Y, "w1_1_1")
    assert why.path_count == 11**49
    assert why.remainder == pytest.approx(why.gradient, rel=1e-6, abs=0)
    assert "vanishing" in why.diagnosis
    assert "95 factors" in why.text()


def test_the_update_is_shown_only_where_it_is_true(model):
    assert "= 1 − 1 · (−0.2502)" in model.explain(X, Y, "w3_1_1").text()
    for optimizer in ("adam", tg.optim.SGD(momentum=0.9)):
        model.compile(loss="binary_crossentropy", optimizer=optimizer)
        assert "←" not in model.explain(X, Y, "w3_1_1").text()
    assert "←" in model.explain(X, Y, "w3_1_1", lr=0.1).text()


def test_dropout_is_off_unless_asked_and_the_model_stays_as_it_was():
    layers = [Dense(8, "tanh"), Dropout(0.5), Dense(1)]
    model = Sequential(layers, input_shape=(2,), seed=0).compile(loss="mse")
    layers[0].w.requires_grad = False
    counter = layers[1].counter.data.copy()
    with tg.no_grad():
        plain = [model.explain(X, Y, f"w1_1_{k}") for k in range(1, 9)]
        dropping = [model.explain(X, Y, f"w1_1_{k}", training=True) for k in range(1, 9)]
    assert all(why.gradient and "mask" not in why.text() for why in plain)
    dropped = [why for why in dropping if why.gradient == 0]
    assert 0 < len(dropped) < 8
    assert all("Dropout switched" in why.diagnosis for why in dropped)
    assert layers[1].counter.data == counter
    assert not layers[0].w.requires_grad
    assert not any(p.grad.any() for p in model.parameters())


class Centre(Module):
    """Mixes the samples of a batch, as batch normalisation does."""

    def build(self, input_shape, rng):
        self.gain = tg.Value(np.full(input_shape, 2.0))

    def forward(self, x):
        return (x - x.mean(axis=0)) * self.gain


def test_a_layer_of_the_user_that_mixes_samples():
    model = Sequential([Dense(2), Centre(), Dense(1)], input_shape=(2,), seed=0, dtype="float64")
    model.compile(loss="mse")
    rows, targets = [[1, 2], [3, 5]], [0, 1]
    why = model.explain(rows, targets, "w1_1_1")
    assert why.path_count == 4
    assert sum(path.value for path in why.paths) == pytest.approx(why.gradient)
    assert sum("⟨" in path.factors[-1].of for path in why.paths) == 2
    assert model.explain(rows, targets, "gain2_1").paths[0].factors[-1].wrt == "gain⁽²⁾₁"
    assert "Centre" in model.draw("gain2_1")._repr_svg_()
    assert model.gradient_flow(rows, targets).layers[1].activation == "Centre"


def test_a_layer_that_is_used_twice_has_paths_through_both_uses():
    twice = Dense(2, "tanh")
    model = Sequential([twice, twice, Dense(1)], input_shape=(2,), seed=0, dtype="float64")
    why = model.compile(loss="mse").explain(X, Y, "w1_1_1")
    assert why.path_count == 1 + 2
    assert sum(path.value for path in why.paths) == pytest.approx(why.gradient)


@pytest.mark.parametrize("name", ["w1_3_1", "w0_1_1", "w1_0_0", "theta_1", 3])
def test_a_wrong_name_shows_the_right_ones(model, name):
    with pytest.raises(ValueError, match="w1_1_1 to w1_2_3"):
        model.explain(X, Y, name)
    with pytest.raises(ValueError, match="w1_1_1 to w1_2_3"):
        model.draw(name)


def test_a_model_without_weights_is_not_built_by_looking_at_it():
    model = Sequential([Dense(1)]).compile(loss="mse")
    for look in (
        lambda: model.explain(X, Y, "w1_1_1"),
        lambda: model.gradient_flow(X, Y),
        model.draw,
    ):
        with pytest.raises(ValueError, match="fit it first"):
            look()
    assert model.input_shape is None


def test_the_diagram_has_a_line_for_each_weight(model):
    svg = model.draw()._repr_svg_()
    assert svg.count('class="edge"') == 2 * 3 + 3 * 3 + 3
    assert "w⁽²⁾₁₃ = 0.3" in model.draw(highlight="w2_1_3")._repr_svg_()


def test_the_diagram_of_a_large_model_keeps_the_highlighted_weight():
    svg = tg.MLP([100] * 20 + [1], seed=0).draw(highlight="w10_40_50")._repr_svg_()
    for text in ("a⁽⁹⁾₄₀", "a⁽¹⁰⁾₅₀", "more layers", "100 nodes"):
        assert text in svg
    assert svg.count('class="node"') < 60


def test_gradient_flow_gives_each_layers_figures(model):
    flow = model.gradient_flow(X, Y)
    tg.losses.binary_crossentropy(model(X), Y).backward()
    first, _, last = flow.layers
    entries = np.append(model.layers[0].w.grad, model.layers[0].b.grad)
    assert first.weight_gradient == pytest.approx(np.sqrt(np.mean(entries**2)))
    assert (last.mean, last.output_gradient) == pytest.approx((0.56850455926, 1.75900084478))
    assert flow.text().splitlines()[-1].split()[:3] == ["3", "sigmoid", "0.569"]
    assert model.gradient_flow(X, Y, lang="vi").text(ascii=True).isascii()


def test_gradient_flow_shows_a_dead_layer():
    model = tg.MLP([2, 3, 1], "relu", seed=0)
    model.layers[0].b.data = -100
    flow = model.gradient_flow(X, Y)
    assert (flow.layers[0].flat, flow.layers[0].weight_gradient) == (1, 0)
    ax = flow.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    assert ax.lines[-1].get_label() == "Weight gradient is 0"
    assert list(ax.lines[-1].get_xdata()) == [1]


@pytest.mark.parametrize("kind", [tg.LinearRegression, tg.LogisticRegression, tg.SoftmaxRegression])
def test_a_linear_model_updates_at_the_rate_of_its_latest_plain_fit(kind):
    rows, labels = [[0.0], [1], [2], [3]], [0, 1, 0, 1]
    model = kind(seed=0).fit(rows, labels)
    assert "←" not in model.explain(rows, labels, "w1_1_1").text()
    model.fit(rows, labels, lr=0.02, epochs=1).fit(rows, labels, lr=0.03, epochs=1)
    assert model.explain(rows, labels, "w1_1_1").derivation.lr == 0.03
    assert "− 0.5 · " in model.explain(rows, labels, "w1_1_1", lr=0.5).text()


@pytest.mark.parametrize(
    ("outputs", "formula"), [(1, "−y·log(ŷ) − (1 − y)·log(1 − ŷ)"), (3, "−y₂·log(ŷ₂)")]
)
def test_the_loss_is_written_as_in_the_lesson(outputs, formula):
    why = tg.MLP([2, outputs], seed=0).explain(X, Y, "b1_1")
    loss = why.derivation.loss
    assert f"L = {formula} = " in why.text()
    assert evaluate(loss.definition) == pytest.approx(loss.symbol.value)


def test_a_constant_fraction_is_cancelled():
    why = tg.MLP([2, 2], output="linear", seed=0).explain([X, X, X], np.zeros((3, 2)), "b1_1")
    assert why.paths[0].factors[0].formula == "(1/m)(ŷ₁ − y₁)"


def test_the_forward_pass_gives_every_number_that_its_formulas_use(model):
    forward = model.explain(X, Y, "w3_1_1").text().split("The only path")[0]
    for given in ("a⁽²⁾₂ = 0.", "w⁽³⁾₂₁ = −1.5", "w⁽³⁾₃₁ = 0.5", "b⁽³⁾₁ = 0.1", "y = 1"):
        assert forward.count(given) == 1


def test_a_whole_tensor_in_a_formula_is_given_no_number():
    assert (
        "nan" not in tg.MLP([30, 30, 20], seed=0).explain(np.ones(30), 3, "w1_1_1").text().lower()
    )


def test_too_large_a_batch_is_refused_with_a_size_that_fits(model, monkeypatch):
    monkeypatch.setattr(links, "MAX_LINKS", 5000)
    rows, labels = np.tile(X, (2000, 1)), np.ones(2000)
    with pytest.raises(MemoryError, match="at most about"):
        model.explore(rows, labels)
    with pytest.raises(MemoryError, match="at most about") as caught:
        model.explain(rows, labels, "w1_1_1")
    size = int(str(caught.value).split()[-1].rstrip("."))
    assert model.explain(rows[:size], labels[:size], "w1_1_1").path_count == 3 * size
