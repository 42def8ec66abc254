"""`tinygrad-vn explain`: the chain rule for one weight of a saved model, on one row."""

from argparse import Namespace

import numpy as np

from .console import complain
from .files import held_out_images, model_for, table_for


def run(options: Namespace) -> None:
    model = model_for(options)
    if images := held_out_images(model, options.data):
        X, y = images
    else:
        _, table = table_for(model, options, targets=True)
        for note in table.notes:
            complain(f"note: {note}")
        X, y = table.X, table.y
    if options.row > len(X):
        raise ValueError(f"--row goes from 1 to {len(X)} in {options.data}, not to {options.row}")
    row = np.s_[options.row - 1 : options.row]
    why = model.explain(X[row], y[row], options.weight, top=options.top, lang=options.lang)
    if options.out:
        why.save(options.out)
    print(why)
    if options.out:
        print(f"\nSaved {options.out}")
