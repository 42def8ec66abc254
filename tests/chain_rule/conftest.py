import re

import numpy as np
import pytest

FUNCTIONS = {
    "σ": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: max(x, 0),
    "softplus": lambda x: np.log1p(np.exp(x)),
    **{name: f for name, f in vars(np).items() if isinstance(f, np.ufunc)},
    "abs": abs,
}


@pytest.fixture(scope="session")
def read_formula():
    """Evaluates a factor's printed formula as a reader would, from the text alone."""

    def read(factor):
        text, symbols = factor.formula, factor.symbols
        if symbols:
            names = "|".join(map(re.escape, sorted(symbols, key=len, reverse=True)))
            text = re.sub(rf"(?<![a-z])({names})(?![a-z])", lambda m: f"({symbols[m[0]]!r})", text)
        text = re.sub("[²³⁴⁵⁶⁷⁸⁹]", lambda m: f"**{'²³⁴⁵⁶⁷⁸⁹'.index(m[0]) + 2}", text)
        text = re.sub(r"\|(?!\|*[\w(−\[])", ")", text).replace("|", "abs(")  # Bars may nest.
        signs = {"−": "-", "·": "*", "^": "**", "[": "float(", "]": ")", " = ": " == "}
        for sign, python in signs.items():
            text = text.replace(sign, python)
        return eval(re.sub(r"(\b\d+|\))\(", r"\1*(", text), dict(FUNCTIONS))

    return read
