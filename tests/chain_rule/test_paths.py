"""Paths, sums and counts against brute force."""

import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from op_table import CASES, NAMES, sample

import tinygrad_vn as tg
from tinygrad_vn.chain_rule.paths import links

MASK = np.array([[True, False], [False, True]])
RUNNING_SUM = tg.Op(
    "running_sum",
    lambda x: np.cumsum(x, axis=0),
    lambda g, out, x: np.cumsum(g[::-1], axis=0)[::-1],
    kind="opaque",
)
# Each is one op on 2×2 matrices, which gives a matrix again or broadcasts to one.
STEPS = {
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "where": lambda a, b: np.where(MASK, a, b),
    "matmul": lambda a, b: a @ b,
    "tanh": lambda a, b: np.tanh(a),
    "sigmoid": lambda a, b: tg.sigmoid(a),
    "relu": lambda a, b: tg.relu(a),
    "square": lambda a, b: a**2,
    "softmax": lambda a, b: tg.softmax(a, axis=0),
    "log_softmax": lambda a, b: tg.log_softmax(a),
    "transpose": lambda a, b: a.T,
    "pick": lambda a, b: a[[[0, 0], [1, 0]], [[1, 1], [0, 0]]],
    "mean": lambda a, b: a.mean(axis=0, keepdims=True),
    "logsumexp": lambda a, b: tg.logsumexp(a, axis=1, keepdims=True),
}
NEEDS_MATRICES = ("matmul", "pick", "softmax", "log_softmax")
recent = st.integers(1, 3)
programs = st.lists(
    st.tuples(st.sampled_from(sorted(STEPS)), recent, recent, st.booleans()), min_size=2, max_size=7
)


def jacobians(function, arrays):
    size = np.size(function(*arrays))
    return [np.reshape(tg.jacobian(function, i)(*arrays), (size, -1)) for i in range(2)]


def run(program, rng):
    """The nodes, and the edges (node, entry, slope) into each entry, from Jacobians."""
    nodes = [tg.Value(rng.normal(size=(2, 2)), label) for label in ("C", "W")]
    edges = defaultdict(list)
    for name, first, second, labelled in [*program, ("loss", 1, 1, True)]:
        places = [max(0, len(nodes) - back) for back in (first, second)]
        inputs = [nodes[i] for i in places]
        if name in NEEDS_MATRICES and any(x.shape != (2, 2) for x in inputs):
            name = "where"
        function = STEPS.get(name, lambda a, b: a.sum())
        slopes = jacobians(function, [x.data for x in inputs])
        # At a point with nothing special about it, every link has a slope.
        linked = jacobians(function, [rng.uniform(0.5, 1, x.shape) for x in inputs])
        for place, slope, pattern in zip(places, slopes, linked, strict=True):
            for target, source in np.argwhere(pattern):
                edges[len(nodes), target].append((place, source, slope[target, source]))
        nodes.append(function(*inputs))
        nodes[-1].label = f"N{len(nodes)}" if labelled else None
    return nodes, edges


def between(nodes):
    def behind(x):
        return {x}.union(*map(behind, x.inputs))

    return [x for x in behind(nodes[-1]) - {nodes[-1], nodes[1]} if nodes[1] in behind(x)]


def brute_force(nodes, edges, entry, detail):
    """Every path's value, by walking each chain of ops and adding those that look the same."""
    every = detail or not any(x.label for x in between(nodes))
    paths = defaultdict(float)

    def walk(place, at, stations, value):
        if (place, at) == (1, entry):
            paths[stations] += value
        for before, source, slope in edges[place, at]:
            shown = [(before, source)] if every or nodes[before].label else []
            walk(before, source, (*stations, *shown), value * slope)

    walk(len(nodes) - 1, 0, (), 1.0)
    return sorted(paths.values(), key=abs, reverse=True)


@settings(max_examples=30 * settings().max_examples)
@given(programs, st.integers(0, 2**16), st.integers(0, 3), st.integers(1, 6), st.booleans())
def test_random_graphs_agree_with_brute_force(read_formula, program, seed, entry, top, detail):
    nodes, edges = run(program, np.random.default_rng(seed))
    weight, loss = nodes[1], nodes[-1]
    why = tg.explain(loss, weight, divmod(entry, 2), top=top, detail=detail, digits=15)
    expected = brute_force(nodes, edges, entry, detail)
    loss.backward()

    def close(x):
        return pytest.approx(x, rel=1e-8, abs=1e-11 * max([1, *map(abs, expected)]))

    assert why.path_count == len(expected)
    assert [abs(path.value) for path in why.paths] == close([abs(x) for x in expected[:top]])
    assert why.gradient == weight.grad.flat[entry]
    assert sum(path.value for path in why.paths) + why.remainder == close(why.gradient)
    for path in why.paths:
        assert math.prod(factor.value for factor in path.factors) == close(path.value)
        assert [f.wrt for f in path.factors[:-1]] == [f.of for f in path.factors[1:]]
        for factor in path.factors:
            if not factor.formula.startswith("∂"):
                assert read_formula(factor) == close(factor.value), factor
    assert why.text(ascii=True).isascii()


@pytest.mark.parametrize(("row", "shapes"), CASES, ids=NAMES)
def test_every_op_is_explained_entry_by_entry(read_formula, row, shapes):
    inputs = [tg.Value(x, f"X{i}") for i, x in enumerate(sample(row, shapes, seed=1))]
    out = row.function(*inputs).named("Y")
    loss = (out * np.linspace(1, 2, out.size).reshape(out.shape)).sum()
    loss.backward()
    for x in inputs:
        for index in list(np.ndindex(x.shape))[:: max(1, x.size // 2)]:
            why = tg.explain(loss, x, index, top=2, digits=15)
            total = sum(path.value for path in why.paths) + why.remainder
            assert total == pytest.approx(np.asarray(x.grad)[index], abs=1e-12)
            for factor in (f for path in why.paths for f in path.factors):
                if not factor.formula.startswith("∂"):
                    assert read_formula(factor) == pytest.approx(factor.value, abs=1e-10), factor


def test_an_opaque_op_of_the_user_has_links_only_where_it_has_an_effect():
    w = tg.Value([[1.0, 2.0], [3.0, 4.0]], "w")
    loss = (RUNNING_SUM(w).named("c") ** 2).sum()
    top, bottom = (tg.explain(loss, w, (row, 1)) for row in range(2))
    assert [(path.factors[0].wrt, path.value) for path in top.paths] == [
        ("c[1, 1]", 12),
        ("c[0, 1]", 4),
    ]
    assert (bottom.path_count, bottom.gradient) == (1, 12)


def test_padding_is_on_no_path():
    pad = tg.Op(
        "pad", lambda x: np.pad(x, 1, constant_values=2), lambda g, out, x: g[1:-1], kind="move"
    )
    w = tg.Value([3.0, 4.0], "w")
    why = tg.explain((pad(w).named("p") ** 2).sum(), w, 1)
    assert [(path.factors[0].wrt, path.value) for path in why.paths] == [("p[2]", 8)]


@pytest.mark.parametrize("kind", ["reduce", "along", "contract"])
def test_an_op_that_does_not_fit_its_kind_is_still_right(kind):
    flip_sum = tg.Op(
        "odd", lambda x: x[:2] + x[:0:-1], lambda g, out, x: g[[0, 1, 0]] * [1, 2, 1], kind=kind
    )
    w = tg.Value([1.0, 2.0, 3.0])
    why = tg.explain((flip_sum(w).named("f") ** 2).sum(), w, 1)
    assert [path.value for path in why.paths] == [why.gradient] == [16]


def test_parallel_unlabelled_routes_are_one_factor():
    x = tg.Value(3.0, "x")
    h = (x * x).named("h")
    (path,) = tg.explain(h * h + h, x).paths
    assert [(f.formula, f.value) for f in path.factors] == [("1 + 2·h", 19), ("2·x", 6)]


def test_with_detail_or_no_labels_every_operation_is_a_factor():
    w = tg.Value(0.5)
    z = 2 * w + 1
    loss = z.tanh()
    assert len(tg.explain(loss, w).paths[0].factors) == 3
    z.named("z")
    assert len(tg.explain(loss, w).paths[0].factors) == 2
    assert len(tg.explain(loss, w, detail=True).paths[0].factors) == 3


def test_nodes_with_one_label_stay_apart():
    w = tg.Value(1.0, "h")
    why = tg.explain((2 * w).named("h") * (3 * w).named("h"), w)
    assert why.path_count == 2
    assert {path.factors[0].formula for path in why.paths} == {"h′", "h′′"}


def test_equal_paths_beyond_any_float_are_counted_exactly():
    w = tg.Value([1.0, 1.0])
    x = w
    for _ in range(1100):
        x = (x @ np.full((2, 2), 0.5)).named("x")
    why = tg.explain(x.sum(), w, 0, top=2)
    assert why.path_count == 2**1100
    assert why.remainder == pytest.approx(1)
    assert "1.36e331" in why.text()


def test_a_long_chain_needs_no_recursion_and_is_abridged():
    s = x = tg.Value(1.0, "x")
    for _ in range(1500):
        s = s + x
    why = tg.explain(s, x, top=1)
    assert why.gradient == why.paths[0].value + why.remainder == 1501
    assert len(why.text().splitlines()) < 50


@pytest.mark.parametrize(
    ("function", "data"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x).named("r"), 2 * x), [-9, 0, 4]),
        (lambda x: np.sqrt((x * x).sum()).named("r") ** 2, [0, 0]),
        (lambda x: np.sqrt(tg.relu(2 * x).named("r")), [-1, 4]),
        (lambda x: np.sqrt(np.max(x).named("r")), [-1, 0]),
        (lambda x: x**0 + (x**1).named("r") + x**2, [0]),
    ],
)
@pytest.mark.parametrize("detail", [False, True])
def test_zero_times_infinity_is_what_backward_makes_it(function, data, detail):
    x = tg.Value(data)
    with np.errstate(all="ignore"):
        loss = function(x).sum()
    loss.backward()
    for i, expected in enumerate(x.grad):
        why = tg.explain(loss, x, i, top=1, detail=detail)
        assert sum(path.value for path in why.paths) + why.remainder == expected


def test_too_many_links_are_refused_before_memory_runs_out(monkeypatch):
    monkeypatch.setattr(links, "MAX_LINKS", 100)
    w = tg.Value(1.0)
    with pytest.raises(MemoryError, match="fewer samples"):
        tg.explain(((w * np.ones((5, 5))) @ np.ones((5, 5))).sum(), w)
