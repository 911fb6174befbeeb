"""JSON Schemas for editors. They come from the models, widened to what the loader accepts before it validates."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from nax_app.core.flows.flow import Flow
from nax_app.core.flows.hints import HINTS
from nax_app.core.flows.loading import DEFAULTABLE
from nax_app.core.flows.settings import RepoSettings

Schema = dict[str, Any]

# The loader keeps `no` and `1.10` as the text typed, where an editor's YAML parser makes a boolean and a number.
_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_ONLY_FOR_NAX: Schema = {"description": "Read by the nax CLI, and ignored here.", "doNotSuggest": True}


class _Generator(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> Schema:
        return super().str_schema(schema) | _TEXT

    def nullable_schema(self, schema: core_schema.NullableSchema) -> Schema:
        """A key may be left out, but not left blank."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        """Editors insert a default when they complete a key, so blank ones and whole blocks are left out."""
        if isinstance(schema.get("default"), str | int):
            return super().default_schema(schema)
        return self.generate_inner(schema["schema"])

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def flow_schema() -> Schema:
    schema = _generated(Flow, "nax-app flow")
    models = schema["$defs"]
    for model in (schema, models["AgentStep"], models["HumanStep"], models["WorkflowStep"]):
        model["required"].remove("id")
    _widen(schema, "startedBy", {"type": "string"})
    for name in ("AgentStep", "Defaults"):
        _widen(models[name], "agents", {"type": "string"})
    models["Lineup"] = {"anyOf": [_TEXT, models["Lineup"]]}
    schema["properties"]["steps"]["items"] = _step_by_type()
    _accept_nax(schema)
    return schema


def settings_schema() -> Schema:
    schema = _generated(RepoSettings, "nax-app settings")
    schema["type"] = ["object", "null"]  # a file of nothing but comments
    approval = schema["$defs"]["Approval"]
    approval["properties"] = {key: approval["properties"][key] for key in DEFAULTABLE}
    del schema["$defs"]["Option"], schema["$defs"]["FormField"]
    return schema


def _generated(root: type[BaseModel], title: str) -> Schema:
    schema = root.model_json_schema(schema_generator=_Generator)
    models = schema["$defs"]
    for name, model in {root.__name__: schema, **models}.items():
        del model["title"]
        model.pop("description", None)  # a docstring is written for other readers
        for key, value in model["properties"].items():
            if hint := HINTS.get(f"{name}.{key}") or HINTS.get(key):
                value["description"] = hint
    _widen(models["Escalation"], "to", {"type": "string"})
    models["Approval"]["properties"]["count"]["anyOf"][0] |= {"minimum": 1, "maximum": 100}
    models["Option"] = {"anyOf": [_TEXT, models["Option"]]}
    models["Notify"]["type"] = ["object", "boolean"]  # nax's own switch
    # Draft 7 is the one that every editor knows.
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **schema}


def _widen(model: Schema, key: str, other: Schema) -> None:
    value = model["properties"][key]
    hint = {"description": value.pop("description")} if "description" in value else {}
    model["properties"][key] = {"anyOf": [value, other], **hint}


def _step_by_type() -> Schema:
    """With `if`, an editor names the key at fault. With `oneOf`, it could only say that no kind of step fits."""

    def has(key: str, *values: str) -> Schema:
        return {"required": [key], "properties": {key: {"enum": list(values)}}}

    kinds = {"enum": ["agent", "human", "workflow", "issue", "comment", "human-review"]}
    return {
        "type": "object",
        "properties": {"type": kinds | {"description": "Who does the step: `agent` (default), `human` or `workflow`."}},
        "if": has("type", "workflow"),
        "then": {"$ref": "#/$defs/WorkflowStep"},
        "else": {
            "if": {"anyOf": [has("type", "human", "human-review"), has("action", "human-review")]},
            "then": {"$ref": "#/$defs/HumanStep"},
            "else": {"$ref": "#/$defs/AgentStep"},
        },
    }


def _accept_nax(schema: Schema) -> None:
    """What `nax.translate` drops or rewrites."""
    flow = schema["properties"]
    defaults, agent, human, workflow = (
        schema["$defs"][name]["properties"] for name in ("Defaults", "AgentStep", "HumanStep", "WorkflowStep")
    )
    flow |= dict.fromkeys(("options", "findings"), _ONLY_FOR_NAX)
    defaults["transport"] = _ONLY_FOR_NAX
    for step in (agent, human, workflow):
        step |= dict.fromkeys(("autoArchive", "isArchivable"), _ONLY_FOR_NAX)
    agent["type"] = {"enum": ["agent", "issue", "comment"]}
    human["type"] = {"enum": ["human", "human-review"]}
    human["agents"] = _ONLY_FOR_NAX
    human["submit"] = _ONLY_FOR_NAX | {"const": "human-review"}
    human["review"] = {
        "type": "object",
        "propertyNames": {"enum": ["instructions", "timeout", "defaultAction"]},
        "doNotSuggest": True,
    }
