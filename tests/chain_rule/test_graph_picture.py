import re

import numpy as np
import pytest

import tinygrad_vn as tg


def node_count(drawing):
    return drawing._repr_svg_().count('class="node"')


def test_a_small_graph_is_drawn_whole_with_fresh_gradients():
    a, b = tg.Value(2.0, "a"), tg.Value(-3.0, "b")
    drawing = tg.draw((a * b + 1).named("z"))
    assert node_count(drawing) == 5
    for text in ("a = 2", "grad −3", "multiply", "z = −5"):
        assert text in drawing.graph.source
    assert a.grad == 0


def test_a_tensor_shows_its_shape_and_range_and_has_no_gradient():
    source = tg.draw(tg.Value(np.arange(6).reshape(2, 3), "W") * 2).graph.source
    assert "W = [2×3] 0 … 5" in source
    assert "grad" not in source


def test_a_constant_is_one_node():
    assert node_count(tg.draw(tg.Value(1.0, requires_grad=False))) == 1


def test_the_logits_are_no_input_of_cross_entropy():
    loss = tg.losses.categorical_crossentropy(tg.softmax(tg.Value([1.0, 2.0])), [0, 1])
    assert "log_softmax" not in tg.draw(loss).graph.source


def test_a_long_sum_is_drawn_in_part_and_says_so():
    s = x = tg.Value(1.0, "x")
    for _ in range(20_000):
        s = s + x
    drawing = tg.draw(s)
    assert node_count(drawing) < 60
    assert "of 20,001" in drawing.graph.source
    assert "19,985 more not drawn" in drawing.graph.source
    assert "grad 20001" in drawing.graph.source


@pytest.mark.parametrize("make", [tg.Value, float, lambda i, x=tg.Value(1.0): x])  # noqa: B008
def test_an_op_with_thousands_of_inputs_stays_small(make):
    source = tg.draw(np.stack([tg.Value(0.0), *map(make, range(2000))]).sum()).graph.source
    assert source.count("->") < 40
    assert re.search(r"1,9\d\d more (inputs )?not drawn", source)


def test_max_nodes_sets_the_size():
    x = tg.Value(1.0)
    for _ in range(9):
        x = x.tanh()
    assert node_count(tg.draw(x, max_nodes=3)) == 3 + 1


def test_only_a_value_can_be_drawn():
    with pytest.raises(TypeError, match=r"model\.draw"):
        tg.draw(3.0)
