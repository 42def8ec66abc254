"""A model's steps, with the loop that runs them: compiled if that is allowed and possible."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ..compiler import Loop, TooLarge, can_compile
from ..engine.mode import recording
from ..engine.value import Value
from ..optim import Optimizer
from ..threads import get_num_threads
from .eager import EagerLoop
from .layers import ACTIVATIONS, Dense
from .module import Module, is_builtin, training_mode
from .network import Network

if TYPE_CHECKING:
    from .model import Sequential


def is_all_builtin(model: Network, optimizer: Optimizer | None = None) -> bool:
    """Whether these hold no code of the user's, which might not expect to be traced."""
    modules = [model, *(x for x in model.parts().values() if isinstance(x, Module))]
    parts = [*modules, *filter(None, [optimizer, optimizer and optimizer.schedule])]
    ours = all(map(is_builtin, parts))
    return ours and all(x.activation in ACTIVATIONS for x in modules if isinstance(x, Dense))


class Steps:
    """The state that steps work on, and the settings that compiled code takes as fixed.

    Attributes:
        values: Reads and writes the model's and the optimiser's own values.
        loop: Runs steps. If it is compiled, it works on copies of those values.
    """

    def __init__(self, model: Any, optimizer: Optimizer | None, jit: bool) -> None:
        self.model: Sequential = model
        self.optimizer, self.jit = optimizer, jit
        named = model.named_values()
        names = {value: name for name, value in named.items()}
        self.values = EagerLoop(
            [*named.values(), *(optimizer.state(names).values() if optimizer else ())]
        )
        self._made_for = self._settings()
        self.loop: Any = self.values
        if jit and can_compile():
            with suppress(TooLarge):  # Thousands of tensors run eagerly, as a long step does.
                self.loop = Loop(self.values.state, self.values)

    @classmethod
    def of(cls, model: Any, optimizer: Optimizer | None, jit: bool) -> "Steps":
        """Those of the model's last call if they still fit, which saves tracing them again."""
        if (
            not jit
            or not is_all_builtin(model, optimizer)
            or (optimizer and not model.objective.is_builtin)
        ):
            return cls(model, optimizer, jit)
        purpose = "fit" if optimizer else "predict"
        kept: Steps | None = model._kept.get(purpose)
        if kept and kept.model is model and kept.optimizer is optimizer and kept.are_current():
            kept.loop.write([value.payload for value in kept.values.state])
            return kept
        model._kept[purpose] = steps = cls(model, optimizer, jit)
        return steps

    def are_current(self) -> bool:
        """False once a setting has changed, such as a dropout rate or which weights are frozen."""
        return self._settings() == self._made_for

    def _settings(self) -> list[Any]:
        parts = list(self.model.parts().values())
        owners = [part for part in (self.optimizer, *parts) if isinstance(part, Module | Optimizer)]
        plain = [
            x
            for o in owners
            for x in vars(o).values()
            if isinstance(x, int | float | str) or callable(x)
        ]
        # A set compares its items by identity first, where `==` on values would compare entries.
        values = [
            ({x}, getattr(x, "requires_grad", None), getattr(x, "dtype", None)) for x in parts
        ]
        moments = self.optimizer and set(self.optimizer.state(dict.fromkeys(parts, "")).values())  # type: ignore[arg-type]
        return [self.model.objective, get_num_threads(), moments, *plain, *values]

    def train(self, x: Any, y: Any, weights: Any = None) -> list[Any]:
        """One step of gradient descent. Gives the figures and watched values from before it."""
        optimizer: Any = self.optimizer
        watched = [value.detach().payload for value in self.model._watched()]
        return [*optimizer._train_on(self._measure, x, y, weights), *watched]

    def _measure(self, x: Any, y: Any, weights: Any) -> tuple[Value, list[Any]]:
        with training_mode(True), recording(True):
            return self.model._objective.measure(self.model._on_rows(x), y, weights)
