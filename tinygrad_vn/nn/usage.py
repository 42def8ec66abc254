"""Saying what to write when a call has the wrong arguments. Python says only what is wrong."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_FOR_FIT = "The {0} is a setting of fit: model.fit(X, y, {1})."
# Keywords from other libraries, or from another call of this one.
_ADVICE = {
    "lr": _FOR_FIT.format("rate", "lr=0.01"),
    "learning_rate": _FOR_FIT.format("rate", "lr=0.01"),
    "epochs": _FOR_FIT.format("number of epochs", "epochs=50"),
    "random_state": "The seed is given when the model is made, as seed=0.",
    "input_dim": "Give the shape of one sample instead: input_shape=(784,).",
}


def usage(example: str) -> Callable[[F], F]:
    """Show `example`, or advice on a keyword, when the arguments do not fit the function."""

    def decorate(function: F) -> F:
        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            try:
                return function(*args, **keywords)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next:  # From inside the function.
                    raise
                wrong = keywords.keys() - signature(function).parameters.keys()
                known = (text for key, text in _ADVICE.items() if key in wrong)
                advice = next(known, f"Write it like this: {example}")
                raise TypeError(f"{str(error).rstrip('.')}. {advice}") from None

        return cast(F, call)

    return decorate


def require_instance(given: object) -> None:
    """Refuse a class whose brackets were forgotten."""
    if isinstance(given, type):
        raise TypeError(f"{given.__name__} is a class. Make one by calling it: {given.__name__}(…)")
