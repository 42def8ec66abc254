"""Optimisers and learning-rate schedules.

All that changes from step to step (the rate, the step count, the moments) is held in `Value`s.
That lets the compiler trace `step` as it stands, and lets a saved model resume exactly.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from .checks import number, whole_number
from .engine.errors import anywhere
from .engine.mode import differs_each_time
from .engine.operand import Operand
from .engine.ops import AS_FLOAT, DIVIDE, EXP, SQRT, SUBTRACT
from .engine.value import Value

__all__ = ["SGD", "Adam", "AdamW", "CosineSchedule", "Optimizer", "RMSprop", "StepSchedule"]

Schedule = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class StepSchedule:
    """Multiply the rate by `factor` after every `every` steps."""

    every: int
    factor: float = 0.1

    def __post_init__(self) -> None:
        vars(self).update(
            every=whole_number("every", self.every), factor=number("factor", self.factor, above=0)
        )

    def __call__(self, steps_done: Any) -> Any:
        return np.exp(np.floor(steps_done / self.every) * math.log(self.factor))


@dataclass(frozen=True, kw_only=True)
class CosineSchedule:
    """Lower the rate along half a cosine wave, to `final` times itself after `steps` steps."""

    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        vars(self).update(
            steps=whole_number("steps", self.steps), final=number("final", self.final, least=0)
        )

    def __call__(self, steps_done: Any) -> Any:
        wave = (1 + np.cos(np.pi * np.minimum(steps_done / self.steps, 1))) / 2
        return self.final + (1 - self.final) * wave


def _state(data: Any) -> Value:
    return Value(data, requires_grad=False)


class Optimizer:
    """The base of all optimisers. A subclass writes `update`, and may ask for `moments`.

    Args:
        params: The values to train. Leave it out when the optimiser goes to `compile`.
        lr: The learning rate.
        schedule: Given the number of steps done, the factor to multiply `lr` by.
    """

    moments = 0  # How many arrays of its own shape each parameter needs. They start at zero.
    options: ClassVar[tuple[str, ...]] = ()  # The attributes that the constructor takes.
    _compiles = True  # False for one whose step looks at the numbers, as a line search does.

    def __new__(cls, *args: Any, **options: Any) -> Self:
        ours = cls.__module__ == __name__
        if ours and "learning_rate" in options:
            raise TypeError(f"the rate is called lr: {cls.__name__}(lr={options['learning_rate']})")
        return super().__new__(cls)

    def __init__(
        self, params: Iterable[Value] | None = None, *, lr: float, schedule: Schedule | None = None
    ) -> None:
        self._lr, self._steps = _state(0.0), _state(0.0)
        self._moments: dict[Value, list[Value]] = {}
        self.params: list[Value] = []
        if schedule is not None and (isinstance(schedule, type) or not callable(schedule)):
            raise TypeError(
                "a schedule is a function of the steps done, such as CosineSchedule(steps=1000), "
                f"not {schedule!r}"
            )
        self.lr, self.schedule, self.given_params = lr, schedule, params is not None
        if params is not None:
            self.attach(params)

    @property
    def lr(self) -> Any:
        """The learning rate, before any schedule. It can be assigned at any time."""
        return self._lr.data

    @lr.setter
    def lr(self, lr: Any) -> None:
        if isinstance(lr, Operand) and not isinstance(lr, Value):
            anywhere(np.logical_not(np.logical_and(lr >= 0, lr < math.inf)))  # Python then refuses.
        else:
            lr = number("the learning rate", lr, least=0)
        self._lr.data = lr

    @property
    def rate(self) -> Any:
        """The rate of the next step: `lr` times the schedule's factor."""
        if self.schedule is None:
            return self.lr
        # NumPy's float64 scalars would turn float32 weights into float64; Python's do not.
        return self.lr * AS_FLOAT(self.schedule(self._steps.data))

    def attach(self, params: Iterable[Value]) -> None:
        """Train `params` from now on. Those that were trained before keep their moments."""
        if isinstance(params, int | float):
            raise TypeError(f"pass the rate by keyword: {type(self).__name__}(lr={params})")
        given = [params] if isinstance(params, Value) else list(params)
        if not given:
            raise ValueError("there are no parameters to train. Is the model's input_shape known?")
        if not all(isinstance(p, Value) and p.op is None for p in given):
            raise TypeError("an optimiser trains leaf Values, such as model.parameters()")
        differs_each_time("gives an optimiser its parameters")
        self.params[:] = dict.fromkeys(given)
        if not self._moments.keys() & self.params:
            self._moments, self._steps.data = {}, 0.0
        for p in self.params:
            moments = self._moments.setdefault(p, [])
            moments += [
                _state(np.zeros(p.shape, p.dtype)) for _ in range(len(moments), self.moments)
            ]

    def require_steps_left(self) -> None:
        """Refuse to start training that a finished schedule would keep from changing anything."""
        schedule = self.schedule
        if isinstance(schedule, CosineSchedule) and not schedule(self._steps.data):
            raise ValueError(
                f"the cosine schedule reached a rate of 0 after its {schedule.steps} steps, so "
                "more training would change nothing. Compile the model with a new optimiser."
            )

    def state(self, names: dict[Value, str]) -> dict[str, Value]:
        """Every value that a step reads or changes, given the names of the parameters."""
        found = {"lr": self._lr, "steps": self._steps}
        for p, moments in self._moments.items():
            found |= {f"moment{i}.{names[p]}": m for i, m in enumerate(moments, 1) if p in names}
        own = {k: v for k, v in vars(self).items() if isinstance(v, Value) and k[0] != "_"}
        return found | own

    def values(self) -> list[Value]:
        """Every value that a step changes, apart from the parameters."""
        return [*self.state({}).values(), *(m for each in self._moments.values() for m in each)]

    def zero_grad(self) -> None:
        """Set every parameter's gradient to zero."""
        for p in self.params:
            p.zero_grad()

    def step(self) -> None:
        """Update every parameter from its `.grad`."""
        if not self.params:
            raise RuntimeError(
                f"this optimiser has no parameters. Write {type(self).__name__}(params, lr=…)."
            )
        rate = self.rate
        self._steps.data += 1
        for p in self.params:
            if p.requires_grad:
                self.update(p, rate, *self._moments[p])

    def _train_on(self, measure: Callable[..., tuple[Value, list[Any]]], *batch: Any) -> list[Any]:
        """One step of `fit`. `measure(*batch)` gives the loss, and the figures for the history."""
        self.zero_grad()
        loss, figures = measure(*batch)
        loss.backward()
        self.step()
        return figures

    def update(self, p: Value, rate: Any, *moments: Value) -> None:
        """Change `p.data`, and the `.data` of its moments, by one step."""
        raise NotImplementedError(f"{type(self).__name__} must define update(p, rate, *moments)")

    def __repr__(self) -> str:
        options = "".join(f", {name}={getattr(self, name)}" for name in self.options)
        return f"{type(self).__name__}(lr={self.lr}{options})"


class SGD(Optimizer):
    """Gradient descent: w ← w − lr · g.

    With `momentum`, v ← momentum · v + g takes the place of g; `nesterov` looks one step ahead.
    """

    options = ("momentum", "nesterov")

    def __init__(
        self,
        params: Iterable[Value] | None = None,
        *,
        lr: float = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        schedule: Schedule | None = None,
    ) -> None:
        self.momentum = number("momentum", momentum, least=0, below=1)
        self.nesterov = bool(nesterov)
        if nesterov and not momentum:
            raise ValueError("nesterov=True needs a momentum, such as 0.9")
        super().__init__(params, lr=lr, schedule=schedule)

    @property
    def moments(self) -> int:  # type: ignore[override]
        return 1 if self.momentum else 0

    def update(self, p: Value, rate: Any, *moments: Value) -> None:
        g = p.grad_payload
        if self.momentum:
            if not moments:  # The momentum was switched on after training began.
                self.attach(self.params)
            (velocity,) = self._moments[p]
            velocity.data = self.momentum * velocity.payload + g
            g = g + self.momentum * velocity.payload if self.nesterov else velocity.payload
        p.apply_in_place(SUBTRACT, rate * g)


class RMSprop(Optimizer):
    """w ← w − lr · g / √(v + eps), where v ← rho · v + (1 − rho) · g², as in Keras."""

    moments = 1
    options = ("rho", "eps")

    def __init__(
        self,
        params: Iterable[Value] | None = None,
        *,
        lr: float = 0.001,
        rho: float = 0.9,
        eps: float = 1e-7,
        schedule: Schedule | None = None,
    ) -> None:
        self.rho = number("rho", rho, least=0, below=1)
        self.eps = number("eps", eps, above=0)
        super().__init__(params, lr=lr, schedule=schedule)

    def update(self, p: Value, rate: Any, *moments: Value) -> None:
        (square,), g = moments, p.grad_payload
        square.data = self.rho * square.payload + (1 - self.rho) * (g * g)
        p.apply_in_place(SUBTRACT, rate * g / SQRT(square.payload + self.eps))


class Adam(Optimizer):
    """Steps of about `lr` in every entry: the running mean of g over the root of that of g²."""

    moments = 2
    options: ClassVar[tuple[str, ...]] = ("beta1", "beta2", "eps")

    def __init__(
        self,
        params: Iterable[Value] | None = None,
        *,
        lr: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        schedule: Schedule | None = None,
    ) -> None:
        self.beta1 = number("beta1", beta1, least=0, below=1)
        self.beta2 = number("beta2", beta2, least=0, below=1)
        self.eps = number("eps", eps, above=0)
        super().__init__(params, lr=lr, schedule=schedule)

    def update(self, p: Value, rate: Any, *moments: Value) -> None:
        (mean, square), g = moments, p.grad_payload
        mean.data = self.beta1 * mean.payload + (1 - self.beta1) * g
        square.data = self.beta2 * square.payload + (1 - self.beta2) * (g * g)
        # Both means start at zero, so they fall short by these factors.
        first, second = self._filled(self.beta1), SQRT(self._filled(self.beta2))
        step = DIVIDE(rate * second, first) * mean.payload
        p.apply_in_place(SUBTRACT, step / (SQRT(square.payload) + self.eps * second))

    def _filled(self, beta: float) -> Any:
        return 1 - EXP(self._steps.data * math.log(beta)) if beta else 1.0


class AdamW(Adam):
    """Adam that also shrinks every parameter by `lr · weight_decay` of itself at each step."""

    options = (*Adam.options, "weight_decay")

    def __init__(
        self, params: Iterable[Value] | None = None, *, weight_decay: float = 0.01, **options: Any
    ) -> None:
        self.weight_decay = number("weight_decay", weight_decay, least=0)
        super().__init__(params, **options)

    def update(self, p: Value, rate: Any, *moments: Value) -> None:
        p.data *= 1 - rate * self.weight_decay
        super().update(p, rate, *moments)


BY_NAME: dict[str, Callable[..., Optimizer]] = {
    "sgd": SGD,
    "adam": Adam,
    "adamw": AdamW,
    "rmsprop": RMSprop,
}
SCHEDULES: dict[str, Callable[..., Schedule]] = {"step": StepSchedule, "cosine": CosineSchedule}
