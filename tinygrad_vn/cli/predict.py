"""`tinygrad-vn predict`: the rows of a file with a model's predictions, as CSV."""

import csv
import io
import re
import sys
from argparse import Namespace
from typing import Any

import numpy as np

from ..datasets.cells import as_number
from ..datasets.readings import from_record
from ..nn import Sequential
from .files import held_out_images, model_for, table_for
from .outputs import write_outputs

# A spreadsheet set to another separator starts a new cell at any of these, even inside quotes.
_FORMULA_START = re.compile(r"(^|[,;\t\r\n])(?=[\s\"]*[=+\-@＝＋－＠])")


def run(options: Namespace) -> None:
    model = model_for(options)
    if images := held_out_images(model, options.data):
        X, labels = images
        separator, mark, names = ",", ".", ["image", "label"]
        cells = {i: [str(i), str(label)] for i, label in enumerate(labels, 1)}
        numbers = list(cells)
    else:
        columns, table = table_for(model, options, targets=False)
        X, numbers, sheet = table.X, table.rows.tolist(), columns.sheet
        separator, names, cells = sheet.separator, sheet.names, dict(sheet.rows)
        marks = columns.file_marks
        if not marks and separator != "," and model.readings:
            features, target = from_record(model.readings)
            marks = {reading.mark_for(".,") for reading in [*features, target]} - {""}
        mark = options.decimal or ("," if marks == {","} else ".")
        separator = separator.replace(" ", ",")  # A spreadsheet does not split at spaces.

    answers = _answers(model, X, mark)
    by_row = dict(zip(numbers, zip(*answers.values(), strict=True), strict=True))
    rows = [[*own, *by_row.get(number, [""] * len(answers))] for number, own in cells.items()]
    _write([[*names, *answers], *rows], separator, options)


def _answers(model: Sequential, X: Any, mark: str) -> dict[str, list[str]]:
    """The new columns, by their names."""

    def written(values: Any, form: str) -> list[str]:
        return [format(value, form).replace(".", mark) for value in values]

    outputs = model.predict(X).reshape(len(X), -1)
    if model.objective is None or not model._classifies:
        names = [f"prediction {k + 1}" for k in range(outputs.shape[1])]
        names = names if len(names) > 1 else ["prediction"]
        digits = f".{np.finfo(outputs.dtype).precision}g"
        return {name: written(x, digits) for name, x in zip(names, outputs.T, strict=True)}
    chances = outputs if outputs.shape[1] > 1 else np.hstack([1 - outputs, outputs])
    labels = [str(label) for label in model.classify(X)]
    return {"prediction": labels, "probability": written(chances.max(axis=1), ".4f")}


def _harmless(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return (
        _FORMULA_START.sub(r"\1'", cell)
        if _FORMULA_START.search(cell) and not as_number(cell)
        else cell
    )


def _write(rows: list[list[str]], separator: str, options: Namespace) -> None:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(map(_harmless, row) for row in rows)
    text = buffer.getvalue()
    # Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    content = text.encode("ascii" if text.isascii() else "utf-8-sig")
    if options.out:
        write_outputs("predict", {options.out: lambda path: path.write_bytes(content)})
        print(f"Saved {len(rows) - 1:,} rows to {options.out}")
    elif sys.stdout.isatty() or not hasattr(sys.stdout, "buffer"):
        print(text.replace("\r\n", "\n"), end="")
    else:
        sys.stdout.buffer.write(content)
