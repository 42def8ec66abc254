"""The two tables of the linear regression lesson."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

FOLDER = Path(__file__).with_name("data")


def house_prices() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """X (20, 1), the area in 100 m², and y (20,), the price in tens of taels of gold."""
    return _load("house_prices.csv", header_rows=0)


def advertising() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """X (200, 3), the spending on TV, radio and newspapers, and y (200,), the sales."""
    return _load("advertising.csv", header_rows=1)


def _load(name: str, header_rows: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    table = np.loadtxt(FOLDER / name, delimiter=",", skiprows=header_rows, encoding="utf-8")
    return table[:, :-1].copy(), table[:, -1].copy()
