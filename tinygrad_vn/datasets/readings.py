"""How a table's columns were read, so that new rows can be read in the same way."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from tinygrad_vn.datasets.sheet import TableError


class Reading(NamedTuple):
    """One column. A model that came with no readings has only its name and its categories."""

    name: str
    categories: Sequence[str] = ()  # In the order of their features. Numbers have none.
    unit: str | None = None  # "%", a currency or ""; None if it is not known.
    decimal: str = ""  # The mark that stood before fractions, if any did.
    thousands: str = ""  # The "." or "," that stood between thousands, if any did.
    means: Sequence[float] = ()  # One for each feature.

    @property
    def feature_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories] or [self.name]

    def mark_for(self, digits: str) -> str:
        """The decimal mark for digits such as 2.500, if the column had that sign in it."""
        if self.thousands and self.thousands in digits:
            return ".,".replace(self.thousands, "")
        return self.decimal if self.decimal in digits else ""


def as_record(features: list[Reading], target: Reading) -> dict[str, Any]:
    """The plain data that `Table.readings` and a model file hold."""

    def plain(reading: Reading) -> dict[str, Any]:
        return reading._asdict() | {"categories": list(reading.categories)}

    return {"features": [*map(plain, features)], "target": plain(target)}


def from_record(record: object) -> tuple[list[Reading], Reading]:
    """The features and the target. The record comes from a file, so it may hold anything."""
    match record:
        case {"features": [_, *_] as features, "target": target}:
            return [*map(_checked, features)], _checked(target)
    raise _malformed(record)


def _checked(item: object) -> Reading:
    match item:
        case {
            "name": str(name),
            "categories": [*categories],
            "unit": str(unit),
            "decimal": "" | "." | "," as decimal,
            "thousands": "" | "." | "," as thousands,
            "means": [*means],
        } if (
            all(isinstance(x, str) and x for x in categories)
            and all(isinstance(x, int | float) and abs(x) <= sys.float_info.max for x in means)
            and len(means) == max(len(set(categories)), 1) >= len(categories)
        ):
            return Reading(name, categories, unit, decimal, thousands, means)
    raise _malformed(item)


def _malformed(part: object) -> TableError:
    return TableError(
        f"the model's readings are malformed at {part!r:.80}",
        "Train it again, or set its readings to those of its training table.",
    )
