"""What the scripts in this folder share: their options, and saving a plot."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def options(
    about: str | None, argv: Sequence[str] | None, images: bool = False
) -> argparse.Namespace:
    """`.out` is a folder that now exists. With `images`, `.data` is a folder or None."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--out", type=Path, default="pictures", help="default: %(default)s")
    if images:
        parser.add_argument("--data", help="a folder of IDX files, in place of the download")
    given = parser.parse_args(argv)
    given.out.mkdir(parents=True, exist_ok=True)
    return given


def save(ax: Axes, path: Path) -> None:
    """Write the plot to `path` and free it."""
    plt.figure(ax.figure).savefig(path)
    plt.close()
    print(f"Saved {str(path)!a}")
