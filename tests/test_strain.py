"""Sizes far beyond the lessons' either work or are refused."""

import numpy as np
import pytest

import tinygrad_vn as tg
from tinygrad_vn.chain_rule.paths import factor_graph


def test_a_network_of_a_thousand_layers_trains_saves_and_explains(tmp_path):
    X, y = np.eye(2), [0, 1]
    model = tg.MLP([2] * 1000 + [1], "tanh", seed=0).fit(X, y, epochs=1, verbose=False)
    model.save(tmp_path / "deep")
    assert np.array_equal(tg.load(tmp_path / "deep").predict(X), model.predict(X))
    assert model.explain(X[0], y[0], "w1_1_1", top=1).path_count == 2**998


def test_an_explanation_of_too_many_operations_is_refused(monkeypatch):
    monkeypatch.setattr(factor_graph, "MAX_OPERATIONS", 10)
    x = tg.Value(1.0)
    with pytest.raises(MemoryError, match="20 operations"):
        tg.explain(sum([x] * 20, x), x)
