"""Validates a document against a model, and words pydantic's errors for the person who wrote the file."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from nax_app.core.flows.approval import Approval, QuestionApproval
from nax_app.core.flows.documents import MOST_PROBLEMS, Document, InvalidFile, Location, Problem
from nax_app.core.flows.flow import AgentStep, HumanStep, WaitStep, WorkflowStep
from nax_app.core.flows.foreign_keys import KEY_HINTS, TYPE_HINTS
from nax_app.core.model import models_in
from nax_app.core.spelling import suggest

M = TypeVar("M", bound=BaseModel)

_STEP_KINDS: dict[str | int, type[BaseModel]] = {
    "agent": AgentStep,
    "human": HumanStep,
    "workflow": WorkflowStep,
    "wait": WaitStep,
}
_WORDING = {
    "missing": "`{key}` is missing. Add it.",
    "bool_parsing": "`{key}` must be `true` or `false`.",
    "bool_type": "`{key}` must be `true` or `false`.",
    "list_type": "`{key}` must be a list, such as `[a, b]`.",
    "string_type": "`{key}` must be text. Put quotes around it.",
    "dict_type": "`{key}` must hold keys and values.",
    "model_type": "`{key}` must hold keys and values.",
    "too_short": "`{key}` needs at least {min_length}, and has {actual_length}. Add to the list.",
    "too_long": "`{key}` takes at most {max_length}, and has more. Shorten the list.",
    "string_too_short": "`{key}` is empty. Give it a value.",
    "string_too_long": "`{key}` is over {max_length} characters. Shorten it.",
    "string_pattern_mismatch": "`{key}` must fit on one line.",
    "value_error": "{error}",
}


def validate(model: type[M], document: Document) -> M:
    if not isinstance(document.data, dict):
        raise InvalidFile(document.problem((), "The file must hold keys and values, such as `steps:`."))
    # `approvers:` with its list commented out must not quietly mean "anyone".
    if blanks := list(islice(_blanks(document.data, ()), MOST_PROBLEMS)):
        raise InvalidFile(
            *(document.problem(at, f"`{_key(at)}` has no value. Give it one, or remove it.") for at in blanks)
        )
    try:
        return model.model_validate(document.data, by_name=False)
    except ValidationError as invalid:
        errors = invalid.errors(include_url=False)[:MOST_PROBLEMS]
        raise InvalidFile(*(_problem(model, document, error) for error in errors)) from None


def _blanks(value: Any, location: Location) -> Iterator[Location]:
    if value is None:
        yield location
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _blanks(item, (*location, key))


def _key(location: Location) -> str:
    return next((part for part in reversed(location) if isinstance(part, str)), "the file")


def _problem(model: type[BaseModel], document: Document, error: ErrorDetails) -> Problem:
    location = keys = error["loc"]
    if location[0] == "steps" and len(location) > 2:  # pydantic adds the step's kind to the location
        model, keys = _STEP_KINDS[location[2]], location[3:]
        location = (*location[:2], *keys)
    if "default" in location[:-1] and error["type"] != "extra_forbidden":  # one error per member of its union
        return document.problem(location, "`default` must be text, or a list for a `multiselect`.")
    if location[-1] == "[key]":  # the mistake is in a name, and not in what it holds
        location = location[:-1]
    key, context = _key(location), error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            message = _unknown_key(key, _model_at(model, keys[:-1]))
        case "literal_error":
            choices = re.findall(r"'([^']*)'", context["expected"])
            message = f"`{key}` cannot be `{error['input']}`. {suggest(str(error['input']), choices)}"
        case "union_tag_invalid":
            location = (*location, "type")
            hint = TYPE_HINTS.get(context["tag"]) or suggest(context["tag"], map(str, _STEP_KINDS))
            message = f"`{context['tag']}` is not a type of step. {hint}"
        case kind if kind in _WORDING:
            message = _WORDING[kind].format(key=key, **context)
        case _:
            message = f"`{key}`: {error['msg']}."
    return document.problem(location, message)


def _unknown_key(key: str, model: type[BaseModel]) -> str:
    known = _fields(model)
    for parent, annotation in known.items():
        if key in _fields(_model_in(annotation) or BaseModel):
            return f"`{key}` belongs under `{parent}`. Indent it there."
    if model is AgentStep and key == "for":
        return "`for` is not a key of an agent step. Set `type: wait`, or remove it."
    if model is AgentStep and key in ("instructions", "workflow"):
        kind = "workflow" if key == "workflow" else "human"
        return f"`{key}` is not a key of an agent step. Set `type: {kind}`, or remove it."
    if model is QuestionApproval and key in _fields(Approval):
        return f"`{key}` does not apply to an agent's questions. Set `type: human`, or remove it."
    return f"`{key}` is not a key here. {KEY_HINTS.get(key) or suggest(key, known)}"


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _model_at(model: type[BaseModel], location: Location) -> type[BaseModel]:
    for key in location:
        if isinstance(key, str):
            model = _model_in(_fields(model).get(key)) or model
    return model


def _model_in(annotation: Any) -> type[BaseModel] | None:
    return next(iter(models_in(annotation)), None)
