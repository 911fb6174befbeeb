"""JSON Schemas for editors. They come from the models, widened to what the loader accepts before it validates."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from nax_app.core.flows.environment_checks import APPROVAL_KEYS
from nax_app.core.flows.flow import Flow, RepoSettings
from nax_app.core.flows.loading import DEFAULTABLE

HINTS = {
    "Flow.id": "By default, the name of the flow's folder.",
    "disabled": "A disabled flow cannot be started.",
    "startedBy": "The workflows that alone may start this flow, such as `plan.yml@main` or `plan.yml@refs/tags/v*`.",
    "Flow.allowActors": "The bots whose jobs may start this flow. It replaces the list in the settings.",
    "Flow.inputs": "The values that a start gives, which steps read as ${run.inputs.<key>}.",
    "pattern": "A regular expression in RE2's syntax, which the whole value must match.",
    "example": "A value that fits, shown when a start is refused.",
    "defaults": "For the steps that do not set these themselves.",
    "steps": "They run in order, unless a route says otherwise.",
    "id": "Names the step in routes and references.",
    "title": "Shown to people, in place of the id. It may hold references.",
    "HumanStep.description": "Shown on the card, under the title.",
    "if": "Skip the step unless this holds: `${ref}`, `${ref} == text`, `${ref} != text`, or a list of those.",
    "after": "Steps that must stand earlier in the file. This does not change the order.",
    "next": "Where to go afterwards: a step's id, `stop` or `end`.",
    "input": "Other steps whose results this one is given.",
    "check": "The name of a check that the run keeps on its pull request. It passes when the run completes.",
    "notify": "Where people are told. The nearest setting wins, one channel at a time.",
    "prompt": "The prompt's file, relative to the flow's folder. Of its front matter, only `instruction` is used.",
    "agents": "Names from `agents` in .github/nax.yml. They run side by side.",
    "publish": "Open a pull request with the agent's changes.",
    "patch": "The agent step whose changes this step publishes, exactly as they were kept. It runs no agent.",
    "AgentStep.action": "Post the result on the run's issue.",
    "minResults": "How many of the agents must succeed. By default, all of them.",
    "AgentStep.approval": "Who answers the agents' questions, and by when.",
    "QuestionApproval.onTimeout": "`pause` (overdue, and still answerable), `stop`, or `continue` with no answer.",
    "AgentStep.timeout": "How long the agents may run.",
    "instructions": "Tells the approver what to do. It may hold references, such as ${run.sha}.",
    "approval": "What is asked, of whom, by when, and where each answer leads.",
    "workflow": "A file in .github/workflows that has `workflow_dispatch`.",
    "ref": "The branch or tag to run it on. By default, the default branch.",
    "inputs": "The workflow's inputs. Pass ${run.sha} or ${ticket}, so that it acts on what was approved.",
    "WorkflowStep.timeout": "How long after its dispatch the Actions run is cancelled.",
    "attempts": "How often the step is tried, if its job fails.",
    **dict.fromkeys(
        ("AgentStep.onFailure", "WorkflowStep.onFailure"),
        "Where a failure leads: a step's id or `stop`, or a list with one for each failure in a row.",
    ),
    "for": "How long the run waits before it goes on, such as `1h`.",
    "mode": "How the step is answered.",
    "Approval.options": "The choices of mode `choose`. The option `stop` stops the run.",
    "optionsFrom": (
        "An output that lists the choices, such as ${steps.review.outputs.findings}. "
        "For an object, `selectedOption` holds the first of its `value`, `id`, `label` and `title`."
    ),
    "multiple": "Whether several options may be chosen.",
    "Approval.required": "The items of mode `checklist`.",
    "fields": "The form of mode `input`.",
    "approvers": "Logins and `org/team`. Without it, anyone who has `permission` may answer.",
    "permission": "The access that answering takes, when there are no `approvers`.",
    "preventSelfApproval": "Exclude whoever started the run, and a pull request's author.",
    "acceptReviews": "Let a review of the run's pull request approve this step, or request changes.",
    "count": "How many must approve: a number, or `all` of the approvers.",
    "timeout": "How long to wait. By default, without end.",
    "onTimeout": "`pause` (overdue, and still answerable), `stop`, `end`, `continue` or a step's id.",
    "remindEvery": "How often to remind while waiting.",
    "escalate": "Tell more people after a while. It gives them no vote.",
    "Escalation.after": "How long after the step became answerable.",
    "onApprove": "Where approving leads: a step's id, `stop` or `end`.",
    "onSubmit": "Where submitting leads: a step's id, `stop` or `end`.",
    "onReject": "Where rejecting leads: a step's id, `stop` or `end`.",
    "onRequestChanges": "Where a request for changes leads. Without it, none can be made.",
    "urlEnv": "The server's variable that holds the address. It starts with NAX_NOTIFY_.",
    "secretEnv": "The server's variable that holds the signing secret. It starts with NAX_NOTIFY_.",
    "hitl": "With `enabled: false`, runs wait in silence, for the server's operator.",
    "flowsDirs": "The folders that hold a folder for each flow. The first to have a name wins.",
    "stateBranch": "The branch that decisions are committed to.",
    "RepoSettings.workflow": "The file in .github/workflows that runs agent steps.",
    "RepoSettings.agents": "Each agent's command line, by name. It reads the prompt on standard input.",
    "allowForks": "Whether runs may start on pull requests from forks.",
    "RepoSettings.allowActors": "The bots whose jobs may start flows, such as `dependabot[bot]`. They never answer.",
    "RepoSettings.approval": "Defaults for every human step.",
    "delegation": "With `false`, an approver cannot let someone else answer in their place.",
    "validFor": "How long an approval holds. If the job has not started by then, it is asked for again.",
    "environment": "The environment that this step deploys to. Its gate comes just before the step.",
    "environments": "By name, who guards each target, and when it may be deployed to.",
    "Environment.approval": "Who must approve each deploy. By default, any one writer.",
    "refs": "The branches and tags that may be deployed, such as `main` or `refs/tags/v*`.",
    "window": "When deploys may start. Outside it, an approved run waits.",
    "freezes": "Periods in which no deploy starts. A date without a time means that whole day.",
    "timeZone": "An IANA name, such as `Europe/Berlin`.",
    "override": "The logins and teams who may skip a window or a freeze with `/nax override`.",
}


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
    for model in (schema, models["AgentStep"], models["HumanStep"], models["WorkflowStep"], models["WaitStep"]):
        model["required"].remove("id")
    for model in models.values():
        if "if" in model.get("properties", ()):
            _widen(model, "if", {"type": "string"})
    _widen(schema, "startedBy", {"type": "string"})
    _widen(schema, "allowActors", {"type": "string"})
    for name in ("AgentStep", "Defaults"):
        _widen(models[name], "agents", {"type": "string"})
    for name in ("AgentStep", "WorkflowStep"):
        _widen(models[name], "onFailure", {"type": "string"})
    del models["AgentStep"]["properties"]["prompt"]["default"]
    models["AgentStep"] |= {"if": {"required": ["patch"]}, "else": {"required": ["prompt"]}}
    models["Lineup"] = {"anyOf": [_TEXT, models["Lineup"]]}
    schema["properties"]["steps"]["items"] = _step_by_type()
    _accept_nax(schema)
    return schema


def settings_schema() -> Schema:
    schema = _generated(RepoSettings, "nax-app settings")
    schema["type"] = ["object", "null"]  # a file of nothing but comments
    _widen(schema, "allowActors", {"type": "string"})
    models = schema["$defs"]
    approval, environment = models["Approval"], models["Environment"]
    models["EnvironmentApproval"] = approval | {
        "properties": {key: approval["properties"][key] for key in APPROVAL_KEYS}
    }
    environment["properties"]["approval"]["$ref"] = "#/$defs/EnvironmentApproval"
    for key in ("refs", "override"):
        _widen(environment, key, {"type": "string"})
    _widen(models["Window"], "days", {"type": "string"})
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
    """Use `if`, so that an editor names the wrong key. With `oneOf`, it could only say that no kind of step fits."""

    def has(key: str, *values: str) -> Schema:
        return {"required": [key], "properties": {key: {"enum": list(values)}}}

    kinds = {"enum": ["agent", "human", "workflow", "wait", "issue", "comment", "human-review"]}
    return {
        "type": "object",
        "properties": {"type": kinds | {"description": "`agent` (default), `human`, `workflow` or `wait`."}},
        "if": has("type", "workflow"),
        "then": {"$ref": "#/$defs/WorkflowStep"},
        "else": {
            "if": {"anyOf": [has("type", "human", "human-review"), has("action", "human-review")]},
            "then": {"$ref": "#/$defs/HumanStep"},
            "else": {
                "if": has("type", "wait"),
                "then": {"$ref": "#/$defs/WaitStep"},
                "else": {"$ref": "#/$defs/AgentStep"},
            },
        },
    }


def _accept_nax(schema: Schema) -> None:
    """Widen the schema to accept the keys that `nax.translate` drops or rewrites."""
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
