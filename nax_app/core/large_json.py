"""Bounds the cost of parsing JSON. Pydantic builds every value before it looks at any: 24 MB of `{}` takes seconds."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, cast, get_args

import msgspec
from pydantic import BaseModel

from nax_app.core import limits

M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=msgspec.Struct)

_CHEAP_BYTES = 128 * 1024
_SLICE_BYTES = 256 * 1024


class TooManyValues(ValueError):
    def __init__(self) -> None:
        super().__init__(f"The body holds over {limits.JSON_VALUES:,} JSON values.")


def parse(model: type[M], document: bytes) -> M:
    """Parse a document that may hold any amount that `model` ignores. A bad one raises `ValueError`."""
    if len(document) > _CHEAP_BYTES:
        document = msgspec.json.encode(skim(_outline(model), document))
        check_count(document)
    return model.model_validate_json(document)


def skim(shape: type[S], document: bytes) -> S:
    """Read the fields that `shape` names, and skip all others. A bad document raises `ValueError`."""
    try:
        return msgspec.json.decode(document, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(str(error)) from None


def is_json(document: bytes) -> bool:
    try:
        msgspec.json.decode(document, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


@cache
def _outline(annotation: Any) -> Any:
    """Return a type with which msgspec copies the model's fields unparsed, and skips all others."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return msgspec.defstruct(
            annotation.__name__,
            [(field.alias or name, _outline(cast(Any, field.annotation)), msgspec.UNSET) for name, field in fields],
        )
    if isinstance(annotation, UnionType):
        first, *others = get_args(annotation)
        if others == [NoneType] and (outline := _outline(first)) is not msgspec.Raw:
            return outline | None
    return msgspec.Raw


def check_count(document: bytes) -> None:
    """Raise `TooManyValues` without parsing. Text inside a string does not count, so a file of JSON is one value."""
    values = quotes = 0
    escape = b""
    for start in range(0, len(document), _SLICE_BYTES):
        text = (escape + document[start : start + _SLICE_BYTES]).replace(b"\\\\", b"").replace(b'\\"', b"")
        escape = b"\\" if text.endswith(b"\\") else b""
        parts = text.split(b'"')
        outside_strings = b"".join(parts[quotes % 2 :: 2])
        values += sum(map(outside_strings.count, (b",", b"[", b"{")))
        quotes += len(parts) - 1
        if max(values, quotes // 4) > limits.JSON_VALUES:  # a value and its key have at most four quotes
            raise TooManyValues
