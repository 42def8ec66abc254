"""The tables in docs/numpy.md list exactly what exists, and all that they list is tested."""

import re
from pathlib import Path

import numpy as np
from op_table import ROWS

import tinygrad_vn as tg
from tinygrad_vn.engine.dispatch import NUMPY_FUNCTIONS, numpy_name
from tinygrad_vn.numpy_api import plain

PAGE = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")


def listed(heading):
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("|")][2:]
    return re.findall(r"`([^`]+)`", "".join(rows))


def has_no_gradient(function):
    if function in (*plain.OF_ENTRIES, *plain.OF_SHAPE_AND_DTYPE, np.shape, np.ndim):
        return True
    return not getattr(NUMPY_FUNCTIONS[function], "differentiable", True)


def names(gradient):
    functions = [f for f in NUMPY_FUNCTIONS if not numpy_name(f).endswith(".outer")]
    return sorted(numpy_name(f) for f in functions if has_no_gradient(f) != gradient)


def test_the_functions_with_derivatives_are_listed():
    assert sorted(listed("Functions with derivatives")) == names(gradient=True)


def test_the_functions_with_no_gradient_are_listed():
    assert sorted(listed("Functions with no gradient")) == names(gradient=False)


def test_every_function_with_derivatives_has_a_row_in_the_table_of_ops():
    assert set(names(gradient=True)) <= {row.op for row in ROWS}


def test_the_methods_that_values_share_with_arrays_are_listed():
    shared = {name for name in dir(tg.Value) if hasattr(np.ndarray, name) and name[0] != "_"}
    methods = {name[1:] for name in listed("Methods and operators") if name[0] == "."}
    assert methods == shared - {"data"}
