"""The base of all layers."""

import inspect
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self

import numpy as np

from ..engine.mode import differs_each_time, training
from ..engine.ops import Shape
from ..engine.value import Value

# The model that is building its layers: its dtype, and the generator for the layer at hand.
_builder: ContextVar[tuple[Any, np.random.Generator] | None] = ContextVar("builder", default=None)


@contextmanager
def _setting(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def training_mode(on: bool) -> Any:
    """Make `Module.training` true or false inside a `with` block."""
    return _setting(training, on)


def building(dtype: Any, rng: np.random.Generator) -> Any:
    """Layers that are first called inside this `with` block take this dtype and generator."""
    return _setting(_builder, (dtype, rng))


def is_builtin(part: object) -> bool:
    """Whether the class of a layer, an optimiser or a schedule is the library's own."""
    return type(part).__module__.startswith("tinygrad_vn.")


class Module:
    """A layer. A subclass writes `forward(x)`, and `build` if its weights depend on the input.

    Its `Value` attributes are its parameters, also inside lists, dicts and other modules. Those
    with `requires_grad=False` are saved but not trained, and so are plain arrays and numbers.
    """

    input_shape: Shape | None = None  # Of one sample.
    not_saved: Collection[str] = ()  # Attributes that `save` should leave out.
    _built = False
    _records: tuple[str, ...] = ("_arguments",)  # Attributes that the forward pass never uses.
    _scratch: Collection[str] = ()  # Attributes in which `forward` keeps results, not state.
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module._arguments = args, kwargs
        return module

    @property
    def training(self) -> bool:
        """True only during the training steps of `fit`, or in `model(x, training=True)`."""
        return training.get()

    def build(self, input_shape: Shape, rng: np.random.Generator) -> None:
        """Make the weights, given the shape of one sample. Called once, before `forward`."""

    def forward(self, x: Value) -> Value:
        """The output for a batch `x` of shape (m, *input_shape)."""
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, x)")

    def __call__(self, x: Any) -> Value:
        x = x if isinstance(x, Value) else Value(x, label="x", requires_grad=False)
        if first := not self._built:
            self._build_once(x.shape[1:] or x.shape, x.dtype)
            state = self._constants()
        out = self.forward(x)
        if first:
            self._scratch = self._constants() - state
        if not isinstance(out, Value):
            raise TypeError(
                f"{type(self).__name__}.forward must return a Value, not {type(out).__name__}"
            )
        return out

    def _build_once(self, input_shape: Shape, dtype: Any) -> None:
        if not self._built:
            differs_each_time("builds a layer")
            dtype, rng = _builder.get() or (dtype, np.random.default_rng())
            self.build(input_shape, rng)
            for value in Module.parameters(self):
                value.cast(dtype)
            self._built = True

    def _constants(self) -> set[str]:
        return {k for k, v in vars(self).items() if isinstance(v, Value) and not v.requires_grad}

    def parts(self) -> dict[str, "Value | Module"]:
        """The leaf values and the modules inside this one, at any depth, by their dotted paths."""
        found: dict[str, Value | Module] = {}
        seen = {id(self)}

        def visit(path: str, x: Any) -> None:
            if not isinstance(x, Value | Module | list | tuple | dict) or id(x) in seen:
                return
            seen.add(id(x))
            if isinstance(x, Module) or (isinstance(x, Value) and x.op is None):
                found[path] = x
            if not isinstance(x, Value):
                inner = x._attributes() if isinstance(x, Module) else x
                for key, item in inner.items() if isinstance(inner, dict) else enumerate(inner):
                    visit(f"{path}.{key}", item)

        for name, attribute in self._attributes().items():
            visit(name, attribute)
        return found

    def _attributes(self) -> dict[str, Any]:
        skipped = (*self._records, *self._scratch)
        return {name: x for name, x in vars(self).items() if name not in skipped}

    def named_values(self) -> dict[str, Value]:
        """Every value inside, trained or not, by its dotted path."""
        return {path: x for path, x in self.parts().items() if isinstance(x, Value)}

    def parameters(self) -> list[Value]:
        """The values that training changes."""
        return [value for value in self.named_values().values() if value.requires_grad]

    def zero_grad(self) -> None:
        """Set every parameter's gradient to zero."""
        for p in self.parameters():
            p.zero_grad()

    def config(self) -> dict[str, Any]:
        """The keywords that make this layer again. `save` stores them.

        By default they are those that it was made with, each replaced by the attribute of the
        same name if that is a number or text, or if the layer is the library's.
        """
        if type(self).__init__ is object.__init__:
            return {}
        signature = inspect.signature(type(self).__init__)
        bound = signature.bind(self, *self._arguments[0], **self._arguments[1])
        given = dict(list(bound.arguments.items())[1:])
        for name, parameter in signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                given |= given.pop(name, {})
            elif isinstance(now := vars(self).get(name), int | float | str) or (
                is_builtin(self) and now is not None and name != "input_shape"
            ):
                given[name] = now
        return given

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.config().items())})"
