"""Choose the exercises' settings on validation rows, with one model for each worker.

From the checkout, after `pip install joblib`:

    python -m examples.parallel_search mnist
    python -m examples.parallel_search fashion_mnist --dask tcp://scheduler:8786
"""

import argparse
from collections.abc import Sequence

from joblib import Parallel, delayed, parallel_config

import tinygrad_vn as tg
from models.recipe import Recipe

CANDIDATES = [
    Recipe(),
    Recipe(activation="gelu"),
    Recipe(input_dropout=0.15, dropout=0.1, epochs=30),
    Recipe(activation="gelu", input_dropout=0.05, dropout=0.15, lr=0.001, epochs=35),
]
# Each takes about a minute on two cores.
CONVOLUTIONS = [
    Recipe((128,), filters=((16,), (32,)), dropout=0.25, lr=0.003, epochs=14, batch_size=64),
    Recipe((128,), filters=((16,), (32, 32)), dropout=0.25, lr=0.003, epochs=9, batch_size=64),
    Recipe((128,), filters=((16,), (32,), (64,)), dropout=0.2, lr=0.003, epochs=11, batch_size=64),
    Recipe((128,), filters=((16, 16), (32, 32)), dropout=0.15, lr=0.003, epochs=6, batch_size=64),
]


def trained(model, X, y, epochs, batch_size):
    """Runs on a worker. The model is pickled on its way there, and again on its way back."""
    tg.set_num_threads(1)  # The workers already use every core.
    try:
        return model.fit(X, y, epochs, batch_size, verbose=False)
    finally:
        tg.set_num_threads(None)


def search(recipes: Sequence[Recipe], images, labels, jobs: int = -1) -> dict[Recipe, float]:
    """Each recipe's accuracy on a sixth of these rows, after training on the others."""
    (X, y), validation = tg.datasets.split(images, labels, test_size=1 / 6)
    tasks = (delayed(trained)(r.model(len(X)), X, y, r.epochs, r.batch_size) for r in recipes)
    models = Parallel(n_jobs=jobs)(tasks)
    return {r: m.evaluate(*validation)["accuracy"] for r, m in zip(recipes, models, strict=True)}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sets = ["mnist_sample", "mnist", "fashion_mnist"]
    parser.add_argument("name", nargs="?", choices=sets, default=sets[0])
    parser.add_argument("--data", help="a folder of IDX files, in place of the download")
    parser.add_argument("--dask", metavar="ADDRESS", help='a scheduler, or "local" to start one')
    parser.add_argument("--convolutions", action="store_true", help="in place of dense networks")
    options = parser.parse_args(argv)
    load = getattr(tg.datasets, options.name)
    rows, _ = tg.datasets.mnist(options.data) if options.data else load()  # Never the test rows.
    candidates = CONVOLUTIONS if options.convolutions else CANDIDATES

    if options.dask:
        from dask.distributed import Client

        with Client(None if options.dask == "local" else options.dask), parallel_config("dask"):
            scores = search(candidates, *rows)
    else:
        scores = search(candidates, *rows)
    for recipe in sorted(scores, key=scores.get, reverse=True):
        print(f"{scores[recipe]:.4f}  {recipe}")


if __name__ == "__main__":
    main()
