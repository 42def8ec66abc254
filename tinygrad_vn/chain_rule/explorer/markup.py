"""Formulas and derivations as HTML. Labels stay text, whatever they hold."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from html import escape

from ..formulas.derivation import (
    Block,
    Chain,
    Derivation,
    Equation,
    Heading,
    Note,
    Values,
    multiplied,
)
from ..formulas.expression import Expr, Number, Partial
from ..formulas.typeset import ATOM, LOWERED, PRODUCT, RAISED, SUM, Typesetter, on_the_line

_SCRIPTS = re.compile(f"({RAISED.pattern})({LOWERED.pattern})?|({LOWERED.pattern})")
_LETTER = re.compile(r"(x̃|[^\W\d_])(?![^\W\d⁰-₉¹²³])")


def tag(name: str, inner: str, kind: str = "") -> str:
    """An element of the class `kind` around `inner`, which is already HTML."""
    return f'<{name} class="{kind}">{inner}</{name}>' if kind else f"<{name}>{inner}</{name}>"


def prose(text: str) -> str:
    """`text` as typed, but with raised and lowered digits as real scripts."""
    return _SCRIPTS.sub(_scripts, escape(text))


def _scripts(found: re.Match[str]) -> str:
    above = tag("sup", on_the_line(found[1])) if found[1] else ""
    below = tag("sub", on_the_line(lowered)) if (lowered := found[2] or found[3]) else ""
    return tag("span", above + below, "scripts") if above and below else above + below


@lru_cache(maxsize=4096)
def symbol(text: str) -> str:
    """A name. As in print, one letter is italic and a word is upright."""
    if letter := _LETTER.match(text):
        return tag("var", tag("i", letter[0]) + prose(text[letter.end() :]))
    return tag("var", prose(text), "word")


def sign_of(x: float) -> str:
    """The class that colours a number."""
    return "positive" if x > 0 else "negative" if x < 0 else "zero" if x == 0 else "broken"


class HtmlTypesetter(Typesetter):
    """Writes a formula with stacked fractions and scripts."""

    glue = "&nbsp;"  # A minus sign that is left at the end of a line is easy to miss.

    def symbol(self, text: str) -> str:
        return symbol(text)

    def function(self, name: str) -> str:
        return escape(name)

    def relation(self, sign: str) -> str:
        return escape(sign)

    def brackets(self, text: str) -> str:
        if 'class="fraction"' in text:
            return tag("span", "(", "tall") + text + tag("span", ")", "tall")
        return f"({text})"

    def factor(self, x: Expr) -> str:
        return self(x, PRODUCT)

    def partial(self, of: str, wrt: str) -> str:
        return _stacked(f"∂{of}", f"∂{wrt}")

    def fraction(self, above: Expr, below: Expr) -> str:
        return _stacked(self(above, SUM), self(below, SUM))

    def power(self, base: Expr, exponent: Expr) -> str:
        return self(base, ATOM) + tag("sup", self(exponent))

    def result(self, x: Number) -> str:
        """A gradient or a factor, in the colour of its sign."""
        return tag("b", self(x), sign_of(x.value))


def _stacked(above: str, below: str) -> str:
    return tag("span", tag("span", above) + tag("span", below), "fraction")


def as_html(blocks: Iterable[Block], digits: int) -> str:
    """The blocks, one below the other."""
    write = HtmlTypesetter(digits)
    return "".join(_block(block, write) for block in blocks)


def _block(block: Block, write: HtmlTypesetter) -> str:
    match block:
        case Heading(text):
            return tag("h3", prose(text))
        case Note(text):
            return tag("p", prose(text))
        case Values(symbols):
            pairs = (tag("span", f"{write(s)} = {write.number(s.value)}") for s in symbols)
            return tag("div", " ".join(pairs), "math values")
        case Equation():
            return _equation(block, write)
        case Chain():
            return _chain(block, write)


def _equation(equation: Equation, write: HtmlTypesetter) -> str:
    *forms, last = equation.rights
    rights = [*map(write, forms)]
    if isinstance(equation.left, Partial) and isinstance(last, Number):
        rights.append(write.result(last))
    else:
        rights.append(tag("b", write(last)))
    signs = [equation.sign, *"=" * len(forms)]
    steps = (tag("span", f"{sign}&nbsp;{x}") for sign, x in zip(signs, rights, strict=True))
    sides = tag("span", write(equation.left)) + " " + tag("div", " ".join(steps))
    return tag("div", sides, "math equation")


def _chain(chain: Chain, write: HtmlTypesetter) -> str:
    """A card for each factor, so that a long product can run on to further lines."""
    cards = []
    for *forms, value in chain.columns:
        rows = [prose(x) if isinstance(x, str) else write(x) for x in forms]
        rows.append(write.result(value) if isinstance(value, Number) else write(value))
        cards.append(tag("li", "".join(tag("div", tag("span", row)) for row in rows)))
    product = Equation(chain.left, [_product(chain), chain.value][len(cards) == 1 :])
    return tag("ol", "".join(cards), "math chain") + _equation(product, write)


def _product(chain: Chain) -> Expr:
    return multiplied([value for *_, value in chain.columns])


def derivation_html(derivation: Derivation) -> str:
    """The answer and its diagnosis first, and then the parts of the derivation, which fold."""
    digits = derivation.words.digits
    write, sections = HtmlTypesetter(digits), _sections(derivation.blocks())
    answer = f"{write(derivation.partial)} = {write.result(Number(derivation.weight.gradient))}"
    parts = [tag("h2", prose(derivation.title)), tag("div", answer, "math answer")]
    paths = enumerate(derivation.paths)
    for heading, blocks in sections:
        title, body = tag("span", prose(heading.text)), as_html(blocks, digits)
        if heading.topic == "diagnosis":
            parts.insert(2, tag("aside", tag("h3", title) + body, "diagnosis"))
            continue
        options = "" if heading.topic == "forward" else " open"
        if heading.topic == "path":
            n, path = next(paths)
            title += " " + write.result(Number(path.value))
            options = f' data-path="{n}"' + " open" * (n == 0)
        parts.append(f"<details{options}>{tag('summary', title)}{body}</details>")
    return "".join(parts)


def _sections(blocks: Iterable[Block]) -> list[tuple[Heading, list[Block]]]:
    sections: list[tuple[Heading, list[Block]]] = []
    for block in blocks:
        if isinstance(block, Heading):
            sections.append((block, []))
        else:
            sections[-1][1].append(block)
    return sections


def bars(rows: Sequence[tuple[str, str, float]]) -> str:
    """A table whose rows each have a name, a number and a bar, of a length from 0 to 1."""
    lines = (
        tag("th", prose(name))
        + tag("td", f'<div class="bar" style="width:{length:.0%}"></div>')
        + tag("td", number)
        for name, number, length in rows
    )
    return tag("table", "".join(tag("tr", line) for line in lines), "bars")
