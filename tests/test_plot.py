from io import BytesIO
from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.text import Text

from tinygrad_vn import plot
from tinygrad_vn.datasets import advertising, house_prices

AREA, PRICE = house_prices()
LINE = SimpleNamespace(
    predict=lambda X: 1 + X.sum(axis=1), theta_path=np.array([[0, 0], [0.2, 1], [0.4, 1.3]])
)
CORNERS, RIGHT = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 0, 1, 1])
HALVES = SimpleNamespace(classify=lambda X: (X[:, 0] > 0.5).astype(int))
IMAGES = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
# Matplotlib raises on the first as a formula, and hides the second from a legend.
AWKWARD = [r"$\nope^$", "_trọng số"]

PICTURES = {
    "scatter": lambda **options: plot.scatter(AREA, PRICE, **options),
    "text axis": lambda **options: plot.scatter([1, 2], AWKWARD, **options),
    "classes": lambda **options: plot.scatter(CORNERS, RIGHT, target_names=AWKWARD, **options),
    "colour bar": lambda **options: plot.scatter(CORNERS, [0.1, 0.2, 0.3, 0.4], **options),
    "line": lambda **options: plot.fitted_line(LINE, AREA, PRICE, **options),
    "history": lambda **options: plot.history({"loss": [9, 0.01], "val_loss": [9, 1]}, **options),
    "path": lambda **options: plot.descent_path(LINE, AREA, PRICE, **options),
    "boundary": lambda **options: plot.decision_boundary(
        HALVES, CORNERS, RIGHT, target_names=AWKWARD, **options
    ),
    "digits": lambda **options: plot.digits(
        IMAGES, [0, 1, 1], [0, 1, 0], target_names=AWKWARD, **options
    ),
    "confusion": lambda **options: plot.confusion_matrix([0, 1], [0, 0], AWKWARD, **options),
}
every_picture = pytest.mark.parametrize("draw", PICTURES.values(), ids=PICTURES)


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def texts(ax):
    return [text.get_text() for text in ax.texts]


@every_picture
def test_a_plain_savefig_crops_nothing(draw):
    figure = draw(title=AWKWARD[0]).figure
    figure.savefig(BytesIO())
    inked = figure.get_tightbbox()
    assert (inked.min >= 0).all()
    assert (inked.max <= figure.get_size_inches()).all()


@every_picture
def test_a_picture_goes_on_the_axes_it_is_given(draw):
    figure, (left, right) = plt.subplots(1, 2)
    assert draw(ax=left) is left
    assert left.has_data()
    assert not right.has_data()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize("name", ["text axis", "classes", "boundary", "digits", "confusion"])
def test_class_names_appear_as_typed(name):
    figure = PICTURES[name]().figure
    figure.canvas.draw()
    assert set(AWKWARD) <= {text.get_text() for text in figure.findobj(Text)}


def test_axis_labels_appear_as_typed_and_outlast_a_second_picture():
    ax = plot.scatter(AREA, PRICE, xlabel=AWKWARD[0], ylabel=AWKWARD[0])
    plot.fitted_line(LINE, AREA, PRICE, ax=ax).figure.canvas.draw()
    assert ax.get_xlabel() == ax.get_ylabel() == AWKWARD[0]


def test_scatter_shows_each_class_with_its_own_points_colour_and_shape():
    first, second = plot.scatter(CORNERS, np.eye(2)[RIGHT]).collections
    assert second.get_offsets().tolist() == [[1, 0], [1, 1]]
    assert first.get_facecolor().tolist() != second.get_facecolor().tolist()
    assert first.get_paths()[0].vertices.tolist() != second.get_paths()[0].vertices.tolist()


def test_the_fitted_line_is_the_model_across_the_data():
    x, h = plot.fitted_line(LINE, AREA[:, 0], PRICE[:, None]).lines[0].get_data()
    assert (x[0], x[-1]) == (AREA.min(), AREA.max())
    np.testing.assert_allclose(h, 1 + x)


def test_several_features_give_predicted_against_actual():
    X, y = advertising()
    points = plot.fitted_line(LINE, X, y).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([y, LINE.predict(X)]))


def test_history_draws_the_metric_and_its_validation_curve_from_epoch_one():
    model = SimpleNamespace(history={"loss": [2, 1], "accuracy": [3, 4], "val_accuracy": [5, 6]})
    training, validation = plot.history(model, "accuracy").lines
    assert training.get_xydata().tolist() == [[1, 3], [2, 4]]
    assert validation.get_xydata().tolist() == [[1, 5], [2, 6]]


@pytest.mark.parametrize(
    ("losses", "log", "scale"),
    [
        ([2.2, 1.0], None, "linear"),
        ([37, 0.1], None, "log"),
        ([37, 0], None, "linear"),
        ([37, 0.1], False, "linear"),
        ([1, 1e50, 1e308, np.inf, np.nan], None, "log"),
    ],
)
def test_history_is_logarithmic_when_positive_values_span_a_wide_range(losses, log, scale):
    ax = plot.history(losses, log=log)
    ax.figure.canvas.draw()
    assert ax.get_yscale() == scale


def test_the_descent_runs_over_true_contours_of_the_loss():
    ax = plot.descent_path(LINE, AREA, PRICE)
    steps, _, best = ax.lines
    np.testing.assert_array_equal(steps.get_xydata(), LINE.theta_path)
    np.testing.assert_allclose(best.get_xydata(), [[1.088832038, 1.13783502]])
    contours = ax.collections[0]
    for level, curve in zip(contours.levels, contours.get_paths(), strict=True):
        bias, slope = curve.vertices[0]
        assert np.mean((bias + slope * AREA[:, 0] - PRICE) ** 2) == pytest.approx(level, rel=0.01)


def test_a_diverged_descent_is_drawn_as_far_as_it_can_be():
    ax = plot.descent_path([[0, 0], [1e9, -1e9], [1e300, 1e300], [np.nan, np.inf]], AREA, PRICE)
    ax.figure.canvas.draw()
    assert len(ax.lines[0].get_xydata()) == 2


def test_each_class_is_shaded_where_the_model_gives_it():
    ax = plot.decision_boundary(HALVES, CORNERS, RIGHT)
    left, right = (layer.get_paths()[0] for layer in ax.collections if getattr(layer, "filled", 0))
    probes = [(0.45, 0.9), (0.55, 0.1)]
    assert left.contains_points(probes).tolist() == [True, False]
    assert right.contains_points(probes).tolist() == [False, True]


@pytest.mark.parametrize("images", [IMAGES, IMAGES.reshape(3, 784), IMAGES[..., None]])
def test_digits_takes_square_or_flattened_images(images):
    np.testing.assert_array_equal([tile.get_array() for tile in plot.digits(images).images], IMAGES)


@pytest.mark.parametrize("image", [IMAGES[0], IMAGES[0].ravel()])
def test_digits_takes_one_image_alone(image):
    assert texts(plot.digits(image, 7)) == ["7"]


def test_a_wrong_prediction_is_captioned_with_the_true_label():
    probabilities = np.eye(10)[[7, 2, 9]]
    assert texts(plot.digits(IMAGES, [7, 2, 4], probabilities)) == ["7", "2", "9\ntrue: 4"]
    assert texts(plot.digits(IMAGES, predictions=probabilities)) == ["7", "2", "9"]


def test_the_confusion_matrix_has_the_true_classes_down_the_side():
    ax = plot.confusion_matrix([0, 0, 0, 1], [0, 1, 1, 1])
    assert ax.images[0].get_array().tolist() == [[1, 2], [0, 1]]
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 0] == "2"
    assert ax.get_ylabel() == "true class"


@pytest.mark.parametrize(
    ("draw", "arguments", "message"),
    [
        (plot.scatter, advertising(), "X has 3"),
        (plot.scatter, (AREA, PRICE[:5]), "same m"),
        (plot.scatter, ([1, np.nan], [1, 2]), "X has NaN or infinity in row 1"),
        (plot.fitted_line, (LINE, [1, 2], ["a", "b"]), "one number for each row"),
        (plot.history, (SimpleNamespace(history={}),), "model.fit"),
        (plot.history, ({"loss": [1]}, "accuracy"), "no 'accuracy', only loss"),
        (plot.descent_path, (LINE, *advertising()), "needs one feature"),
        (plot.descent_path, (SimpleNamespace(theta_path=None), AREA, PRICE), "after fitting"),
        (plot.decision_boundary, (HALVES, AREA, PRICE), "needs two features"),
        (plot.decision_boundary, (HALVES, CORNERS, list("aabb")), "labels that it was fitted on"),
        (plot.digits, (np.zeros((2, 768)),), r"not \(2, 768\)"),
        (plot.digits, (np.zeros((101, 2, 2)),), "too many"),
        (plot.digits, (IMAGES, [1, 2]), "3 images but 2 labels"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_empty_figure(draw, arguments, message):
    with pytest.raises(ValueError, match=message):
        draw(*arguments)
    assert plt.get_fignums() == []


def test_a_model_given_last_is_sent_to_the_front():
    with pytest.raises(TypeError, match="model comes first"):
        plot.fitted_line(AREA, PRICE, LINE)
