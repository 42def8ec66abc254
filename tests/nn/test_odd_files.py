"""A model file with a valid checksum may still hold anything."""

import contextlib
import copy
import json
import tracemalloc
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tinygrad_vn as tg
from tinygrad_vn.nn import Dense, Sequential, archive

FIXTURE = Path(__file__).with_name("fixtures") / "format_1.safetensors"
RECORD, ARRAYS = archive._read(FIXTURE)
ODD = [None, True, -1, 0, 3, 10**9, 10**400, 0.5, float("nan"), "", "x", [], [10**5] * 2, {}]
many = settings(
    max_examples=30 * settings().max_examples,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)


def places(x, start=()):
    items = x.items() if isinstance(x, dict) else enumerate(x) if isinstance(x, list) else ()
    return [place for key, item in items for place in [(*start, key), *places(item, (*start, key))]]


@contextlib.contextmanager
def in_little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 10**8
    finally:
        tracemalloc.stop()


@many
@given(st.sampled_from(places(RECORD)), st.sampled_from(ODD))
def test_any_record_gives_a_model_or_a_value_error(tmp_path, place, odd):
    record = copy.deepcopy(RECORD)
    reduce(getitem, place[:-1], record)[place[-1]] = odd
    archive.write(tmp_path / "odd", record, ARRAYS)
    with in_little_memory(), contextlib.suppress(ValueError):
        tg.load(tmp_path / "odd")


@many
@given(st.data())
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path, data):
    content = bytearray(FIXTURE.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))
    (tmp_path / "odd").write_bytes(content)
    with contextlib.suppress(ValueError), archive.opened(tmp_path / "odd") as (record, arrays):
        assert record == RECORD
        assert all(np.array_equal(arrays[name], ARRAYS[name]) for name in ARRAYS)


def layer(name, **config):
    return {"layer": [name, config]}


@pytest.mark.parametrize(
    ("shape", "layers"),
    [
        ([2], [layer("Dense", units=10**9)]),
        ([10**5, 10**5], [layer("Flatten")]),
        ([10**6, 1], [layer("Dense", units=10**4)]),
        ([10**6, 1], [layer("Rescale", scale=[1] * 1000)]),
    ],
)
def test_absurd_sizes_are_refused_before_they_are_allocated(tmp_path, shape, layers):
    model = layer("Sequential", layers=layers, input_shape=shape)
    archive.write(tmp_path / "odd", RECORD | {"model": model}, ARRAYS)
    with in_little_memory(), pytest.raises(ValueError, match="far more numbers"):
        tg.load(tmp_path / "odd")


@pytest.mark.parametrize("make", [tg.LinearRegression, lambda: Sequential([Dense(1)])])
def test_weights_cannot_give_an_unbuilt_model_an_absurd_size(tmp_path, make):
    archive.write(tmp_path / "odd", RECORD | {"input_shape": [10**10]}, ARRAYS)
    with in_little_memory(), pytest.raises(ValueError, match="far more numbers"):
        make().load_weights(tmp_path / "odd")


@pytest.mark.parametrize("text", ["[" * 10**6, json.dumps(["abc"]), "null"], ids=len)
def test_a_record_that_is_no_object_is_damage(tmp_path, text):
    safetensors.numpy.save_file(ARRAYS, tmp_path / "odd", {"tinygrad_vn": text})
    with pytest.raises(ValueError, match="damaged"):
        tg.load(tmp_path / "odd")
