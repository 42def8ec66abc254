"""What the compiler understands. A function that uses anything else runs uncompiled."""

import abc
import argparse
import collections
import collections.abc
import contextlib
import decimal
import enum
import fractions
import sys
import types
import typing
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from ...engine.dispatch import NUMPY_FUNCTIONS, numpy_name
from ...engine.errors import PACKAGE

# Objects that cannot change, and lead to nothing that can.
CONSTANTS = (
    *(bool, int, float, complex, str, bytes, range, slice, frozenset, types.NoneType),
    *(types.EllipsisType, decimal.Decimal, fractions.Fraction),
    *(np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo),
)
FILE_METHODS = set(dir(Path)) - set(dir(PurePath))  # Without these, a path is a constant too.
CONTAINERS = (list, tuple, dict, set, collections.deque, types.MappingProxyType)

# Classes of other people's that hold no state but items and attributes.
PLAIN_CLASSES = {
    *(object, type, abc.ABC, typing.Generic, contextlib.ContextDecorator, enum.Enum, enum.IntEnum),
    *(typing.Protocol, *collections.abc.MutableSequence.__mro__, collections.abc.Mapping),
    *(types.SimpleNamespace, argparse.Namespace, *argparse.Namespace.__mro__),
    *(collections.OrderedDict, collections.defaultdict, collections.Counter),
    *(*enum.IntEnum.__mro__, *enum.StrEnum.__mro__, *CONSTANTS, *CONTAINERS),
}

# Modules whose functions depend on their arguments alone, apart from the names listed. Those draw
# random numbers, use files or clocks, or could tell a stand-in from the array that it stands for.
PURE_MODULES = {
    module: set(exceptions.split())
    for module, exceptions in {
        "builtins": "open input eval exec globals locals __import__ id hash type hasattr dir",
        "numpy": "random load save savez savez_compressed loadtxt savetxt genfromtxt fromfile "
        "fromregex memmap datetime64 seterr shares_memory may_share_memory",
        "scipy": "stats io datasets optimize sparse",
        "collections": "abc",
        PACKAGE: "datasets plot set_num_threads",
        **dict.fromkeys(["math", "cmath", "operator", "_operator", "itertools", "copy"], ""),
        **dict.fromkeys(
            ["functools", "_functools", "_collections", "dataclasses", "contextlib", "reprlib"], ""
        ),
        **dict.fromkeys(["abc", "enum", "numbers", "types", "typing", "decimal", "fractions"], ""),
    }.items()
}

_SIZED_BY_DATA = {np.nonzero, np.flatnonzero, np.argwhere}
_SIZED_BY_SHAPES = {
    *(f"linalg.{x}" for x in ("eigh", "eigvalsh", "svd", "svdvals", "qr", "pinv", "cond")),
    *(f"fft.{x}{y}" for x in ("fft", "ifft", "rfft", "irfft") for y in ("", "2", "n")),
    *("fft.fftshift", "fft.ifftshift", "partition", "unwrap", "angle", "i0", "choose"),
    *("nanmax", "nanmin", "nanprod", "nanvar", "nanstd", "nanmedian", "nancumsum", "nancumprod"),
}


def package_of(module: str | None) -> str:
    return (module or "").split(".")[0]


def is_users(module: str | None, home: str | None = None) -> bool:
    """Whether a module is the user's own code: not installed, or else of the package `home`."""
    top = package_of(module)
    if top in PURE_MODULES or top in sys.stdlib_module_names:
        return False
    folders = PurePath(getattr(sys.modules.get(top), "__file__", None) or "").parts
    return top == home or not {"site-packages", "dist-packages"} & {*folders}


def has_fixed_shape(function: Any) -> bool:
    """Whether the shapes and dtypes of its inputs decide those of a NumPy function's result."""
    if isinstance(getattr(function, "__self__", function), np.ufunc):
        return True
    known = function in NUMPY_FUNCTIONS and function not in _SIZED_BY_DATA
    return known or numpy_name(function) in _SIZED_BY_SHAPES
