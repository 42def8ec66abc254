"""`vmap` and `scan` as the Python loops that they stand for."""

import numpy as np

from tinygrad_vn.engine import tree


def stepped(f, init, xs=None, length=None):
    rows, like = tree.flatten(xs)
    carry, ys = init, []
    for t in range(length or len(rows[0])):
        carry, y = f(carry, None if xs is None else like(x[t] for x in rows))
        ys.append(tree.flatten(y))
    columns = zip(*(items for items, _ in ys), strict=True)
    return carry, ys[0][1](None if x[0] is None else np.stack(x) for x in columns)


def looped(f, in_axes=0):
    def each(*args):
        axes = in_axes if isinstance(in_axes, tuple) else (in_axes,) * len(args)
        pairs = list(zip(args, axes, strict=True))
        count = next(x.shape[axis] for x, axis in pairs if axis is not None)
        rows = [
            tree.flatten(f(*(x if axis is None else np.take(x, i, axis) for x, axis in pairs)))
            for i in range(count)
        ]
        return rows[0][1](map(np.stack, zip(*(items for items, _ in rows), strict=True)))

    return each


def assert_close(found, expected, tolerance=1e-9):
    assert tree.nesting_of(found) == tree.nesting_of(expected)
    for a, b in zip(tree.flatten(found)[0], tree.flatten(expected)[0], strict=True):
        if a is not None or b is not None:
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, strict=True)
