"""`tinygrad-vn explain`: the chain rule for one weight of a saved model, on one row."""

from argparse import Namespace

from .coefficients import weight_named
from .console import complain
from .files import held_out_images, model_for, table_for
from .outputs import write_outputs


def run(options: Namespace) -> None:
    model = model_for(options)
    weight = weight_named(model, options.weight, options.label)
    if images := held_out_images(model, options.data):
        X, y = images
        rows = kept = list(range(len(X)))
    else:
        columns, table = table_for(model, options, targets=True)
        X, y, kept = table.X, table.y, table.rows.tolist()
        rows = [row.number for row in columns.sheet.rows]
    if options.row > len(rows):
        raise ValueError(
            f"--row goes from 1 to {len(rows)} in {options.data}, not to {options.row}"
        )
    if rows[options.row - 1] not in kept:
        raise ValueError(f"--row {options.row} has an empty cell, so --missing drop left it out")
    row = [kept.index(rows[options.row - 1])]
    why = model.explain(X[row], y[row], weight, top=options.top, lang=options.lang)
    if options.out:
        write_outputs("explain", {options.out: why.save})
    if weight != options.weight:
        complain(f"note: the weight of {options.weight!r} is {weight}")
    print(why)
    if options.out:
        print(f"\nSaved {options.out}")
