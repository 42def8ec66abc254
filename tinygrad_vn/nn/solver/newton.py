"""The solver as an optimiser, so that `fit` runs it with its usual history and callbacks."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...optim import Optimizer
from ..data import Data
from .landscape import Landscape
from .search import Search


class Newton(Optimizer):
    """Takes one step of a search in each epoch, on all of `data`, in batches of up to `size`."""

    _compiles = False

    def __init__(self, model: Any, data: Data, size: int) -> None:
        super().__init__(lr=1)
        self.model, self.data, self.size = model, data, size
        self._left: Any = None  # How the latest step left the model.

    def _model_now(self) -> Any:
        values = self.model.named_values().values()
        return self.model.objective, [(p.requires_grad, p.payload.tobytes()) for p in values]

    def search(self) -> Search:
        """The search so far, or a new one if a callback has changed the model."""
        if self._left != self._model_now():
            land = Landscape(self.model._layer, self.model.objective, self.data, self.size)
            self._search, self._left = Search(land, trim=self._left is None), self._model_now()
        return self._search

    def _train_on(self, measure: Callable[..., Any], *batch: Any) -> list[Any]:
        search = self.search()
        figures = list(search.point.figures)
        if np.isfinite(search.point.loss):  # Otherwise `fit` reports it.
            search.advance()
            search.land.write(search.point.theta)
            self._left = self._model_now()
        return figures
