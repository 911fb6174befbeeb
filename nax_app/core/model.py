"""Base classes: snake_case in Python, camelCase in files and on the wire."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, serialize_by_alias=True)


class Value(Model):
    """Immutable, so copies of a run can share it."""

    model_config = ConfigDict(frozen=True)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self


class Spec(Value):
    """Something a person writes by hand, where a misspelt key must not pass unnoticed."""

    model_config = ConfigDict(extra="forbid")
