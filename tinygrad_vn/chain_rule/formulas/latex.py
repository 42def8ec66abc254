"""The derivation as LaTeX for pdflatex. Labels stay text, whatever they hold."""

import math
import re
import unicodedata
from collections.abc import Iterator

from .derivation import Chain, Derivation, Equation, Heading, Note, Values
from .expression import Expr
from .typeset import ATOM, LOWERED, PRODUCT, RAISED, Typesetter, on_the_line

_COLUMNS = 8
_UNBROKEN = "\n\n\\nopagebreak\n"  # A new line that stays on the same page.
_PREAMBLE = r"""\documentclass{article}
\usepackage[utf8]{inputenc}
\usepackage[%s]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage{amsmath,graphicx}
\usepackage[margin=2cm]{geometry}
\begin{document}
"""
# \chainfit shrinks a product that is wider than the page.
_OPENING = r"""\begingroup\raggedright\setlength{\parskip}{1ex}\setlength{\lineskip}{1ex}
\providecommand{\chainfit}[1]{\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{#1}}"""

_GREEK = dict(
    zip(
        "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
            "sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi "
            "Omega",
        ),
        strict=True,
    )
)
_MATH = {
    **{letter: f"\\{name}" for letter, name in _GREEK.items()},
    **{"∂": r"\partial", "·": r"\cdot", "−": "-", "←": r"\leftarrow", "⋯": r"\cdots"},
    **{"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "⟨": r"\langle", "⟩": r"\rangle"},
    **{"ŷ": r"\hat{y}", "x̃": r"\tilde{x}", "′": r"{}^\prime", "×": r"\times"},
}
_ESCAPES = {
    **{c: f"\\{c}" for c in "#$%&_{}"},
    **{c: f"{{{c}}}" for c in "[]-,`'"},  # Braces stop ligatures and optional arguments.
    **{"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\textquotedbl{}"},
}
_VIETNAMESE = re.compile("[ĂăĐđĨĩŨũƠơƯư\u1ea0-\u1ef9]")
_IN_BOTH_ENCODINGS = re.compile("[ -~À-ÄÇ-ÏÑ-ÖÙ-Ýà-äç-ïñ-öù-ý]")
_SCRIPTED = re.compile(rf"\b[A-Za-z]{RAISED.pattern}{LOWERED.pattern}")
_PIECE = re.compile(f"{_SCRIPTED.pattern}|{RAISED.pattern}|{LOWERED.pattern}|x̃|.", re.DOTALL)
_SYMBOL = re.compile(f"(x̃|.)({RAISED.pattern})?({LOWERED.pattern})?")


def escape(text: str) -> str:
    """`text` for LaTeX's text mode. A character that pdflatex lacks shows as its code point."""
    return "".join(map(_escape_piece, _PIECE.findall(unicodedata.normalize("NFC", text))))


def _escape_piece(piece: str) -> str:
    if _SCRIPTED.match(piece):
        return f"${_math_symbol(piece)}$"
    if RAISED.match(piece) or LOWERED.match(piece):
        return f"${{}}{'^' if RAISED.match(piece) else '_'}{{{on_the_line(piece)}}}$"
    if piece in _MATH:
        return f"${_MATH[piece]}$"
    if _VIETNAMESE.match(piece) or _IN_BOTH_ENCODINGS.match(piece):
        return _ESCAPES.get(piece, piece)
    return " " if piece.isspace() else f"{{[}}U+{ord(piece):04X}{{]}}"


def _math_symbol(text: str) -> str | None:
    """One letter with its scripts, in math mode. None for any other text."""
    found = _SYMBOL.fullmatch(text)
    if not found or not (found[1] in _MATH or (found[1].isascii() and found[1].isalpha())):
        return None
    scripts = zip("^_", found.groups()[1:], strict=True)
    return _MATH.get(found[1], found[1]) + "".join(
        f"{sign}{{{on_the_line(script)}}}" for sign, script in scripts if script
    )


class LatexTypesetter(Typesetter):
    """Writes a formula for LaTeX's math mode."""

    minus, times, sigma = "-", r" \cdot ", r"\sum"

    def number(self, x: float, digits: int = 0) -> str:
        text = re.sub(r"e(.*)", r"{\\times}10^{\1}", super().number(x, digits)).replace("−", "-")
        return text.replace("inf", r"\infty").replace("NaN", r"\mathrm{NaN}")

    def symbol(self, text: str) -> str:
        return _math_symbol(text) or rf"\text{{{escape(text)}}}"

    def function(self, name: str) -> str:
        return _MATH.get(name) or rf"\text{{{escape(name)}}}"

    def relation(self, sign: str) -> str:
        return _MATH.get(sign, sign)

    def brackets(self, text: str) -> str:
        # A line cannot break inside \left and \right, so they are kept for what is tall.
        return rf"\left({text}\right)" if r"\frac" in text else f"({text})"

    def factor(self, x: Expr) -> str:
        return self(x, PRODUCT)

    def partial(self, of: str, wrt: str) -> str:
        return rf"\frac{{\partial {of}}}{{\partial {wrt}}}"

    def fraction(self, above: Expr, below: Expr) -> str:
        return rf"\frac{{{self(above)}}}{{{self(below)}}}"

    def power(self, base: Expr, exponent: Expr) -> str:
        return f"{{{self(base, ATOM)}}}^{{{self(exponent)}}}"


def as_latex(derivation: Derivation, document: bool = True) -> str:
    """A whole document, or just its body, which needs the packages amsmath and graphicx."""
    write = LatexTypesetter(derivation.words.digits)
    parts = [_OPENING, rf"{{\Large {escape(derivation.title)}\par}}"]
    for block in derivation.blocks():
        match block:
            case Heading(text):
                parts.append(rf"\subsubsection*{{{escape(text)}}}")
            case Note(text):
                parts.append(escape(text))
            case Values(symbols):
                pairs = (rf"\mbox{{${write(s)} = {write.number(s.value)}$}}" for s in symbols)
                parts.append(",\\quad\n".join(pairs))
            case Equation():
                parts.append(_equation(block, write))
            case Chain():
                parts.append(_UNBROKEN.join(_chain(block, write)))
    body = "\n\n".join([*parts, r"\endgroup"]) + "\n"
    if not document:
        return body
    return _PREAMBLE % ("T5" if _VIETNAMESE.search(body) else "T1") + body + "\\end{document}\n"


def _equation(equation: Equation, write: Typesetter) -> str:
    """In running math, which LaTeX breaks where a long sum needs it."""
    left, (first, *steps) = write(equation.left), map(write, equation.rights)
    start = rf"$\displaystyle {left} {write.relation(equation.sign)} {first}"
    if len(steps) < 2:
        return " = ".join([start, *steps]) + "$"
    lines = (rf"$\displaystyle \hphantom{{{left}}} = {step}$" for step in steps)
    return _UNBROKEN.join([start + "$", *lines])


def _chain(chain: Chain, write: Typesetter) -> Iterator[str]:
    def cell(x: Expr | str, first: bool) -> str:
        return rf"\text{{{escape(x)}}}" if isinstance(x, str) else write.in_product(x, first)

    cells = [[cell(x, i == 0) for x in column] for i, column in enumerate(chain.columns)]
    left = write(chain.left)
    margin = rf"\hphantom{{{left}}}"
    size = math.ceil(len(chain.columns) / math.ceil(len(chain.columns) / _COLUMNS))
    for first in range(0, len(chain.columns), size):
        columns = cells[first : first + size]
        sign = r"\cdot" if first else "="
        rows = [
            rf"\displaystyle {margin if row or first else left} {sign}{{}} & "
            + r" & \cdot & ".join(rf"\displaystyle {column[row]}" for column in columns)
            for row in range(3)
        ]
        layout, table = "@{}r" + r"@{\;}c" * (2 * len(columns) - 1), " \\\\[3ex]\n".join(rows)
        yield f"\\chainfit{{$\\begin{{array}}{{{layout}}}\n{table}\n\\end{{array}}$}}"
    yield rf"$\displaystyle {margin} = {write(chain.value)}$"
