"""The explorer in headless Chromium. Every test also fails on a console error or a request."""

import shutil

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.chain_rule.formulas.typeset import number

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

X, Y = [1, -2], 1
LABELS = ["w\\", "<w> <b>", "W[:,0]", 'a"b', "x_1 & 50%", "trọng số", "</script><img src=x>", "$x"]
FAULTS = """() => {
  const boxes = [...document.querySelectorAll(".name, .number, .caption")]
    .map((x) => [x.textContent, x.getBoundingClientRect()]).filter(([, box]) => box.height);
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
  return [
    ...boxes.flatMap(([text, a], i) =>
      boxes.slice(i + 1).filter(([, b]) => overlap(a, b)).map(([other]) => `${text} on ${other}`)),
    ...[...document.querySelectorAll("html, #panel, #viewport, #timeline, .name")]
      .filter((x) => x.scrollWidth > x.clientWidth + 1).map((x) => `cut: ${x.id || x.textContent}`),
  ];
}"""


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright, from the dev extra")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page, an explanation or some HTML from a file."""
    complaints, file = [], tmp_path / "page.html"

    def visit(content, width=1366, **options):
        if isinstance(content, str):
            file.write_text(f'<!doctype html><meta charset="utf-8">{content}', encoding="utf-8")
        else:
            content.save(file)
        tab = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        tab.set_default_timeout(10_000)
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("pageerror", complaints.append)
        tab.on("request", lambda sent: sent.url == file.as_uri() or complaints.append(sent.url))
        tab.goto(file.as_uri())
        for frame in tab.frames[1:] or tab.frames:
            frame.wait_for_selector("#panel h2")
        return tab

    yield visit
    for context in browser.contexts:
        context.close()
    assert complaints == []


@pytest.fixture(scope="module")
def model():
    return tg.MLP([2, 3, 3, 1], seed=0)


@pytest.fixture(scope="module")
def page(model):
    return model.explore(X, Y)


@pytest.fixture(scope="module")
def mnist_page():
    (images, labels), _ = tg.datasets.mnist_sample()
    return tg.MLP([784, 120, 120, 84, 10], seed=0).explore(images[0].ravel() / 255, labels[0])


def point_on(frame, name):
    """A place on a weight's line, away from the middle where lines cross."""
    frame.locator("#diagram").scroll_into_view_if_needed()
    return frame.locator(f'[data-weight="{name}"]').evaluate(
        "line => { const {x, y} = line.getPointAtLength(0.62 * line.getTotalLength());"
        " return {x, y}; }"
    )


def click_weight(frame, name):
    frame.click("#diagram", position=point_on(frame, name))


def title(frame):
    return frame.text_content("#panel h2")


def lit(frame):
    return set(frame.locator(".unit.lit .name").all_text_contents())


def test_a_click_shows_explains_numbers_and_lights_the_paths(visit, model, page):
    tab, why = visit(page), model.explain(X, Y, "w1_2_3")
    click_weight(tab, "w1_2_3")
    assert title(tab) == "The chain rule for w(1)23"
    assert tab.text_content(".answer b") == number(why.gradient)
    for n, path in enumerate(why.paths):
        shown = tab.locator(f'[data-path="{n}"] .chain b').all_text_contents()
        assert shown == [number(factor.value) for factor in path.factors]
    assert lit(tab) == {"x2", "a(1)3", "a(2)1", "a(2)2", "a(2)3", "ŷ", "L"}
    tab.hover('[data-path="1"] summary')
    via = "₁₂₃".index(why.paths[1].factors[2].wrt[-1]) + 1
    assert lit(tab) == {"x2", "a(1)3", f"a(2){via}", "ŷ", "L"}


def test_stepping_goes_both_ways_by_mouse_and_by_keyboard(visit, model, page):
    tab, seen = visit(page), []
    for _ in range(11):
        tab.click("#next")
        seen.append((title(tab), tab.text_content("#panel"), lit(tab)))
    assert [seen[i][0] for i in (0, 4, 5, 10)] == [
        "Forward pass: input",
        "Forward pass: loss",
        "Backward pass: layer 3",
        "Backward pass: weights of layer 1",
    ]
    assert number(model.predict(X)) in seen[3][1]
    assert number(model.explain(X, Y, "w1_1_1").gradient) in seen[10][1]
    assert seen[1][2] == {"a(1)1", "a(1)2", "a(1)3"}
    for step in reversed(seen[:-1]):
        tab.keyboard.press("ArrowLeft")
        assert (title(tab), tab.text_content("#panel"), lit(tab)) == step
    assert tab.locator(".number:not(:empty)").all_text_contents() == ["1", "−2"]
    tab.keyboard.press("ArrowRight")
    assert title(tab) == seen[1][0]
    tab.click("#back")
    assert title(tab) == seen[0][0]


def test_the_keyboard_alone_chooses_a_weight_and_the_language(visit, page):
    tab = visit(page)
    for key in ("Tab", "Tab", "Enter", "Tab", "ArrowDown", "ArrowDown"):
        tab.keyboard.press(key)
    assert title(tab) == "Quy tắc chuỗi cho w(1)21"
    tab.keyboard.press("Escape")
    assert (title(tab), lit(tab)) == ("Hãy bấm vào một trọng số", set())


def test_a_tap_on_a_phone_shows_the_gradient_under_the_finger(visit, model, page):
    tab = visit(page, 375, has_touch=True, is_mobile=True)
    tab.tap("#diagram", position=point_on(tab, "w3_1_1"))
    assert number(model.explain(X, Y, "w3_1_1").gradient) in tab.inner_text(".tip")
    assert tab.is_visible(".tip")


def test_two_pages_in_one_notebook_leave_each_other_alone(visit, page):
    other = tg.LinearRegression(theta=[0, 0]).explore(*tg.datasets.house_prices(), lang="vi")
    host = '<body style="color:white;background:black"><p class="card" id="panel">notes</p>'
    tab = visit(host + page._repr_html_() + other._repr_html_())
    first, second = (x.content_frame() for x in tab.query_selector_all("iframe"))
    click_weight(second, "theta_1")
    click_weight(first, "w3_1_1")
    tab.keyboard.press("ArrowRight")
    assert (title(first), title(second)) == ("Forward pass: input", "Quy tắc chuỗi cho θ1")
    assert tab.text_content("#panel") == "notes"
    assert tab.locator(".card").evaluate("x => getComputedStyle(x).padding") == "0px"
    for frame in (first, second):
        assert frame.evaluate("document.documentElement.style.colorScheme") == "dark"
        frame.wait_for_function("() => Math.abs(innerHeight - document.body.offsetHeight) < 3")


def test_labels_stay_text(visit):
    x = weight = tg.Value(0.5, label=LABELS[0])
    for label in LABELS[1:]:
        x = tg.Op(label, np.sin, lambda out, x: np.cos(x))(x).named(label)
    why = tg.explain(x, weight)
    tab = visit(why)
    assert tab.locator(".unit .name").all_text_contents() == LABELS
    assert set(tab.locator(".chain var").all_text_contents()) == set(LABELS)
    assert tab.text_content(".answer b") == number(why.gradient)
    for label in LABELS[1:]:
        tab.keyboard.press("ArrowRight")
        assert tab.locator("img").count() == 0
        assert title(tab) == f"Forward pass: {LABELS[LABELS.index(label) - 1]}"
    assert f"{LABELS[-2]}({LABELS[-3]})" in tab.text_content("#panel")


def test_the_name_of_a_layer_or_a_parameter_stays_text(visit):
    class Gain(tg.nn.Module):
        def build(self, input_shape, rng):
            self.parts_by_name = {"<w> <b>": tg.Value(2.0)}

        def forward(self, x):
            return (x * self.parts_by_name["<w> <b>"]).named('a"b <i>')

    Gain.__name__ = "<img src=x>"
    model = tg.nn.Sequential([Gain(), tg.nn.Dense(1)], input_shape=(2,)).compile(loss="mse")
    tab = visit(model.explore(X, Y))
    tab.click(".unit.weight .name")
    assert "<w> <b>" in title(tab)
    assert 'a"b <i>' in tab.text_content(".chain")
    assert "<img src=x>" in tab.text_content("#diagram")
    assert "<img src=x>" in tab.text_content("#notes")


@pytest.mark.parametrize("width", [1366, 960, 360])
@pytest.mark.parametrize("which", ["page", "mnist_page"])
def test_nothing_overlaps_or_is_cut_off(visit, request, which, width):
    tab = visit(request.getfixturevalue(which), width)
    tab.select_option("#weights", "0")
    tab.evaluate("document.querySelectorAll('details').forEach((x) => (x.open = true))")
    assert tab.evaluate(FAULTS) == []
    tab.click("button[lang=vi]")
    for _ in range(tab.locator("#timeline button").count()):
        tab.keyboard.press("ArrowRight")
        assert tab.evaluate(FAULTS) == []
