"""Single weights by name: "w2_1_3" is layer 2, from node 1 to node 3."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..checks import number
from ..engine.ops import Shape
from ..engine.value import Value
from .data import as_numbers


class Entry(NamedTuple):
    """Where a name leads."""

    value: Value
    position: Shape


class Weights(Mapping[str, float]):
    """Every single weight of a model, to read or assign by name.

    Args:
        tensors: Each parameter under the start of its names, such as "w2" or "b1".
        aliases: Further names, which are the ones listed if there are any.
    """

    def __init__(self, tensors: dict[str, Value], aliases: dict[str, Entry] | None = None) -> None:
        self.tensors, self._aliases = tensors, aliases or {}

    def find(self, name: str) -> Entry:
        """The parameter that holds the weight `name`, and its index there, counted from 0."""
        if name in self._aliases:
            return self._aliases[name]
        for stem, value in self.tensors.items():
            start, *numbers = str(name).rsplit("_", value.ndim)
            if start == stem and len(numbers) == value.ndim and all(map(str.isdecimal, numbers)):
                index = tuple(int(n) - 1 for n in numbers)
                if all(0 <= i < n for i, n in zip(index, value.shape, strict=True)):
                    return Entry(value, index)
        raise UnknownWeight(f"there is no weight {name!r}. {self.valid_names()}")

    def name_of(self, stem: str, index: Shape) -> str:
        """The name of the entry `index` of `tensors[stem]`: the reverse of `find`."""
        for alias, (value, position) in self._aliases.items():
            if value is self.tensors[stem] and position == index:
                return alias
        return _name(stem, index)

    def identify(self, weight: str | Value, index: Any) -> str:
        """The name of a weight that is given by name, or as a tensor and an index from 0."""
        if isinstance(weight, Value):
            stem = next((stem for stem, value in self.tensors.items() if value is weight), None)
            if stem is None:
                raise UnknownWeight("that Value is none of this model's weights")
            entry = (0,) * weight.ndim if index is None and weight.size == 1 else index
            parts = np.ravel(entry).tolist()
            if len(parts) != weight.ndim or not all(
                type(i) is int and -n <= i < n for i, n in zip(parts, weight.shape, strict=True)
            ):
                raise UnknownWeight(
                    f"{stem} has shape {weight.shape}, and no entry index={index!r}"
                )
            return self.name_of(
                stem, tuple(i % n for i, n in zip(parts, weight.shape, strict=True))
            )
        if index is not None:
            raise TypeError(f"the name {weight!r} says which entry is meant, so leave out index")
        self.find(weight)
        return weight

    def assign(self, arrays: Sequence[Any]) -> None:
        """Set each of `tensors` in turn. If one array does not fit, none is set."""
        tensors = self.tensors
        if len(arrays) != len(tensors):
            raise ValueError(
                f"the model has {len(tensors)} weight arrays ({', '.join(tensors)}), "
                f"but got {len(arrays)}"
            )
        checked = [as_numbers(name, array) for name, array in zip(tensors, arrays, strict=True)]
        for (name, value), array in zip(tensors.items(), checked, strict=True):
            if array.shape != value.shape:
                raise ValueError(f"{name} has shape {value.shape}, but got shape {array.shape}")
            if not (np.abs(array) <= np.finfo(value.dtype).max).all():
                raise ValueError(f"the new {name} holds NaN or inf, as {value.dtype}")
        for value, array in zip(tensors.values(), checked, strict=True):
            value.data = array

    def valid_names(self) -> str:
        """A sentence that says which names there are."""
        if not self.tensors:
            return "The model has none yet: give it an input_shape, or fit it first."
        if self._aliases:
            first, *_, last = self._aliases
            return f"The names are {first} to {last}."
        ranges = [
            " to ".join(
                dict.fromkeys(
                    [_name(stem, (0,) * v.ndim), _name(stem, tuple(n - 1 for n in v.shape))]
                )
            )
            for stem, v in self.tensors.items()
        ]
        shown = ranges if len(ranges) <= 10 else [*ranges[:6], "...", *ranges[-2:]]
        return f"The names, counted from 1, are {', '.join(shown)}."

    def __getitem__(self, name: str) -> float:
        value, index = self.find(name)
        return float(np.asarray(value.payload)[index])

    def __setitem__(self, name: str, weight: float) -> None:
        value, index = self.find(name)
        if value.ndim:
            value.data[index] = number(name, weight)
        else:
            value.data = number(name, weight)

    def __iter__(self) -> Iterator[str]:
        names = (_name(stem, i) for stem, v in self.tensors.items() for i in np.ndindex(v.shape))
        return iter(self._aliases or names)

    def __len__(self) -> int:
        return sum(value.size for value in self.tensors.values())

    def __repr__(self) -> str:
        return f"<{len(self):,} weights. {self.valid_names()}>"


class UnknownWeight(KeyError, ValueError):
    """A name that is no weight of the model."""

    __str__ = ValueError.__str__  # KeyError would put the message in quotes.


def _name(stem: str, index: Shape) -> str:
    return "_".join([stem, *(str(i + 1) for i in index)])
