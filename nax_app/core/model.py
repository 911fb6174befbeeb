"""The base classes of all models, and helpers for adding stored fields. Names are camelCase in files and JSON."""

from typing import Any, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator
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


def added(default: Any = None, **options: Any) -> Any:
    """Declare a field that format 1 lacks. It is not written while it is unset, so no digest or signature changes."""
    return Field(default, exclude_if=lambda value: value == default, **options)


# These errors come from a rule about a value. All others say that the data has the wrong structure.
_BROKEN_RULES = {
    *("value_error", "too_short", "too_long", "string_too_short", "string_too_long", "string_pattern_mismatch"),
    *("greater_than", "greater_than_equal", "less_than", "less_than_equal"),
}


def as_stored(model: type[Spec]) -> WrapValidator:
    """Load a run's copy of a flow even if it breaks a rule that was added after the run started."""

    def load(value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(value)
        except ValidationError as invalid:
            if any(error["type"] not in _BROKEN_RULES for error in invalid.errors()):
                raise
            return _without_rules(model, value)

    return WrapValidator(load)


def _without_rules(annotation: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_without_rules(annotation, item) for item in value]
    if get_origin(annotation) is dict:
        return {key: _without_rules(get_args(annotation)[1], item) for key, item in value.items()}
    if not isinstance(value, dict) or not (models := models_in(annotation)):
        return value
    if len(models) > 1:  # a step, whose `type` says which model it is
        models = [model for model in models if value["type"] in get_args(model.model_fields["type"].annotation)]
    given = {name: field for name, field in models[0].model_fields.items() if field.alias in value}
    return models[0].model_construct(
        **{name: _without_rules(field.annotation, value[field.alias]) for name, field in given.items()}
    )


def models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for part in get_args(annotation) for model in models_in(part)]
