"""Numbers and formulas as one line of text."""

import math
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal

from ...engine import activations, ops
from .expression import COMPARISONS, Apply, Expr, Number, Partial, Symbol, arguments, split_sign

RAISED_DIGITS, LOWERED_DIGITS = "⁰¹²³⁴⁵⁶⁷⁸⁹", "₀₁₂₃₄₅₆₇₈₉"
RAISED = re.compile(f"[{RAISED_DIGITS}⁽⁾]+")
LOWERED = re.compile(f"[{LOWERED_DIGITS}]+(?:,[{LOWERED_DIGITS}]+)*")

# How tightly a piece of a formula holds together.
SUM, SIGNED, PRODUCT, POWER, ATOM = range(5)


def superscript(n: int) -> str:
    return "".join(RAISED_DIGITS[int(digit)] for digit in str(n))


def subscript(numbers: Sequence[int], largest: Sequence[int] = ()) -> str:
    """₁₂ for (1, 2). It is ₁,₂ where a number could have two digits, going by `largest`."""
    lowered = ["".join(LOWERED_DIGITS[int(digit)] for digit in str(n)) for n in numbers]
    return ("," if max([0, *numbers, *largest]) > 9 else "").join(lowered)


def on_the_line(script: str) -> str:
    """Raised or lowered characters as ordinary ones."""
    return unicodedata.normalize("NFKC", script)


def number(x: float, digits: int = 4) -> str:
    """`x` to so many significant digits, with a real minus sign."""
    if math.isnan(x):
        return "NaN"
    text = re.sub(r"e\+?(-?)0*", r"e\1", f"{x + 0.0:.{digits}g}")
    if "e" in text and 1 <= abs(x) < 1e6:
        text = f"{x:.0f}"
    return text.replace("-", "−")


def count(n: int, lang: str = "en") -> str:
    """A whole number of any size."""
    if n >= 10**15:
        return f"{Decimal(n):.2e}".replace("+", "")
    return f"{n:,}".replace(",", " " if lang == "vi" else ",")


class Typesetter:
    """Writes a formula in Unicode, with only the brackets that it needs."""

    def __init__(self, digits: int) -> None:
        self.digits = digits

    def __call__(self, x: Expr, least: int = SUM) -> str:
        """`x`, in brackets unless it holds together at least as tightly as `least`."""
        text, tightness = self._write(x)
        return text if tightness >= least else self.brackets(text)

    def in_product(self, x: Expr, first: bool) -> str:
        """`x` as one factor in a row of them."""
        return self(x, SIGNED if first else PRODUCT)

    def _write(self, x: Expr) -> tuple[str, int]:
        if isinstance(x, Number):
            return self.number(x.value, x.digits), SIGNED if x.value < 0 else ATOM
        if isinstance(x, Symbol):
            # A label such as "a + b" must not run into the formula around it.
            loose = re.search(r"[\s+\-−*/·^]", re.sub(r"\[.*\]$", "", x.text))
            scripted = RAISED.search(x.text) or LOWERED.search(x.text)
            return self.symbol(x.text), SUM if loose else POWER if scripted else ATOM
        if isinstance(x, Partial):
            return self.partial(self(x.of, POWER), self(x.wrt, POWER)), PRODUCT
        return self._applied(x)

    def _applied(self, x: Apply) -> tuple[str, int]:
        if x.op is ops.ADD:
            signed = map(split_sign, x.args[1:])
            rest = (
                f" {self.minus if minus else '+'}{self.glue}{self(a, PRODUCT)}"
                for minus, a in signed
            )
            return self(x.args[0], SIGNED) + "".join(rest), SUM
        if x.op is ops.NEGATIVE:
            return self.minus + self(x.args[0], PRODUCT), SIGNED
        if x.op is ops.MULTIPLY:
            return self._product(x.args), PRODUCT
        if x.op is ops.DIVIDE:
            return self.fraction(*x.args), PRODUCT
        if x.op is ops.POWER:
            return self.power(*x.args), POWER
        if x.op in COMPARISONS:  # Iverson's brackets: 1 if true, and 0 if not.
            return f"[{self(x.args[0])} {self.relation(COMPARISONS[x.op])} {self(x.args[1])}]", ATOM
        if x.op is ops.SUM:
            return f"{self.sigma} {self(x.args[0], PRODUCT)}", PRODUCT
        if x.op is ops.ABSOLUTE:
            return f"|{self(x.args[0])}|", ATOM
        name = "σ" if x.op is activations.SIGMOID else x.op.name
        return self.function(name) + self.brackets(", ".join(map(self, x.args))), ATOM

    def _product(self, factors: Sequence[Expr]) -> str:
        text = self.factor(factors[0])
        roomy = all(isinstance(x, Number) for x in factors[:2]) or Partial in map(type, factors)
        times = f" {self.times} " if roomy else self.times
        for x in factors[1:]:
            if arguments(x, ops.SUM):
                text += " " + self(x)
            else:
                bare = arguments(x, ops.ADD) and not roomy
                text += ("" if bare else times) + self.factor(x)
        return text

    # What LaTeX and HTML do differently.

    minus, times, sigma = "−", "·", "Σ"
    glue = " "  # Between a term of a sum and its sign.

    def number(self, x: float, digits: int = 0) -> str:
        return number(x, max(digits, self.digits))

    def symbol(self, text: str) -> str:
        return text

    def function(self, name: str) -> str:
        return name

    def relation(self, sign: str) -> str:
        return sign

    def brackets(self, text: str) -> str:
        return f"({text})"

    def factor(self, x: Expr) -> str:
        return self(x, PRODUCT if isinstance(x, Partial) else POWER)

    def partial(self, of: str, wrt: str) -> str:
        return f"∂{of}/∂{wrt}"

    def fraction(self, above: Expr, below: Expr) -> str:
        return f"{self(above, PRODUCT)}/{self(below, POWER)}"

    def power(self, base: Expr, exponent: Expr) -> str:
        if isinstance(exponent, Number) and exponent.value in range(2, 10):
            return self(base, ATOM) + superscript(int(exponent.value))
        return f"{self(base, ATOM)}^{self(exponent, ATOM)}"


_SPELLED = {
    **{"∂": "d", "·": "*", "−": "-", "←": "<-", "≤": "<=", "≥": ">=", "≠": "!=", "≈": "~"},
    **{"ŷ": "y_hat", "x̃": "x_scaled", "Σ": "sum", "⋯": "...", "′": "'", "⟨": "<", "⟩": ">"},
    **{"đ": "d", "Đ": "D", "α": "alpha", "η": "eta", "θ": "theta", "σ": "sigma"},
}


def to_ascii(text: str) -> str:
    """`text` for any console: ∂ŷ/∂z⁽³⁾₁ becomes dy_hat/dz(3)_1, and accents are dropped."""
    text = LOWERED.sub(lambda found: "_" + on_the_line(found[0]), text)
    text = RAISED.sub(lambda found: "^" * (found[0][0] != "⁽") + on_the_line(found[0]), text)
    for sign, spelling in _SPELLED.items():
        text = text.replace(sign, spelling)
    letters = (c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))
    return "".join(letters).encode("ascii", "backslashreplace").decode()
