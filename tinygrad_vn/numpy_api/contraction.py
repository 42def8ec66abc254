"""`np.einsum`, as one matrix product for each pair of operands."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .helpers import array, blank
from .registry import implements

_LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"  # In NumPy's order.


class _Term(NamedTuple):
    """A tensor with a letter for each axis."""

    letters: str
    tensor: Any

    def lengths(self, letters: str) -> list[int]:
        return [self.tensor.shape[self.letters.index(letter)] for letter in letters]

    def arranged(self, letters: str) -> Any:
        """The tensor with its axes in the order of `letters`, summed along all its others."""
        others = tuple(i for i, letter in enumerate(self.letters) if letter not in letters)
        summed = self.tensor.sum(others).astype(self.tensor.dtype) if others else self.tensor
        left = [letter for letter in self.letters if letter in letters]
        return summed.transpose([left.index(letter) for letter in letters])


@implements(np.einsum)
def einsum(*operands: Any, optimize: Any = False) -> Any:
    subscripts, *given = operands if isinstance(operands[0], str) else _from_lists(operands)
    dtype = np.result_type(*(array(x).dtype for x in given))  # Sums of uint8 would wrap round.
    tensors = [array(x, dtype) for x in given]
    # NumPy checks the subscripts against the shapes, and finds a cheap order for the products.
    path = np.einsum_path(subscripts, *map(blank, tensors), optimize=optimize or "greedy")[0]
    inputs, output = _spelt_out(subscripts, tensors)
    terms = [_without_repeats(_Term(*pair)) for pair in zip(inputs, tensors, strict=True)]
    for step in path[1:]:
        group = [terms.pop(i) for i in sorted(step, reverse=True)]
        while len(group) > 1:
            a, b = group.pop(), group.pop()
            group.append(_product(a, b, output + "".join(t.letters for t in terms + group)))
        terms += group
    return terms[0].arranged(output)


def _from_lists(operands: Sequence[Any]) -> list[Any]:
    """`einsum(a, [0, 1], [1])` in the form `einsum("AB->B", a)`."""

    def word(axes: Sequence[Any]) -> str:
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    output = f"->{word(operands[-1])}" if len(operands) % 2 else ""
    return [",".join(map(word, operands[1::2])) + output, *operands[:-1:2]]


def _spelt_out(subscripts: str, tensors: Sequence[Any]) -> tuple[list[str], str]:
    """The letters of each input and of the output, with spare letters in place of `...`."""
    given, arrow, output = subscripts.replace(" ", "").partition("->")
    words = given.split(",")
    hidden = [x.ndim - len(word.replace("...", "")) for word, x in zip(words, tensors, strict=True)]
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)[: max(hidden)]
    if not arrow:
        output = "..." + "".join(letter for letter in _LETTERS if given.count(letter) == 1)
    elif spare and "..." not in output:
        raise ValueError(f"the inputs of {subscripts!r} have axes under '...', so its output must")
    inputs = [w.replace("...", spare[len(spare) - n :]) for w, n in zip(words, hidden, strict=True)]
    return inputs, output.replace("...", spare)


def _without_repeats(term: _Term) -> _Term:
    """A letter that an operand has twice means its diagonal."""
    letters, x = term
    while twice := next((letter for letter in letters if letters.count(letter) > 1), None):
        i, j = letters.index(twice), letters.rindex(twice)
        if x.shape[i] != x.shape[j]:
            raise ValueError(f"the axes called {twice!r} differ in shape {term.tensor.shape}")
        letters = letters[:i] + letters[i + 1 : j] + letters[j + 1 :] + twice
        x = np.diagonal(x, 0, i, j)
    return _Term(letters, x)


def _product(a: _Term, b: _Term, needed: str) -> _Term:
    """(stack, rows, inner) @ (stack, inner, columns), where letters not `needed` are summed."""
    stack = "".join(c for c in a.letters if c in b.letters and c in needed)
    rows = "".join(c for c in a.letters if c not in b.letters and c in needed)
    columns = "".join(c for c in b.letters if c not in a.letters and c in needed)
    # Against an axis of length 1, which broadcasts, each side can be summed on its own.
    shared = [c for c in a.letters if c in b.letters and c not in needed]
    inner = "".join(c for c in shared if a.lengths(c) == b.lengths(c))

    def matrices(term: _Term, *groups: str) -> Any:
        merged = [math.prod(term.lengths(group)) for group in groups]
        return term.arranged(stack + "".join(groups)).reshape(term.lengths(stack) + merged)

    out = matrices(a, rows, inner) @ matrices(b, inner, columns)
    shape = (*out.shape[:-2], *a.lengths(rows), *b.lengths(columns))
    return _Term(stack + rows + columns, out.reshape(shape))
