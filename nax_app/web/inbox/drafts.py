"""What someone put in a form: as an answer for the engine, and to show again if that is refused."""

from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import web
from pydantic import JsonValue, ValidationError

from nax_app.core import forms, limits
from nax_app.core.flows.approval import FormField
from nax_app.text.api_models import ErrorDetail, HumanStep, RunDetail, StepResponse
from nax_app.web.api.errors import ApiError, invalid

# The shared wording of these refusals tells people which comment to write, which does not fit a form.
_REWORDED = {
    "ALREADY_VOTED": "Your approval was already counted, so this note was not added to it.",
    "REASON_REQUIRED": f"Say why, in {limits.REASON_MIN_CHARACTERS} characters or more.",
    "CHECKLIST_INCOMPLETE": "Tick every item before you approve. The ticks so far are saved.",
    "RUN_NOT_RUNNING": "The run has failed or ended meanwhile, so this changes nothing.",
    "FAILED_AGAIN": "The run was retried meanwhile and has failed again. Read the new failure before you retry.",
    "NOT_FAILED": "The run is no longer failed, so there is nothing to retry.",
}


@dataclass
class Draft:
    sent: dict[str, list[str]] = field(default_factory=dict)
    problem: ErrorDetail | None = None

    @classmethod
    async def of(cls, request: web.Request) -> "Draft":
        draft = cls()
        for name, value in (await request.post()).items():
            if isinstance(value, str):
                draft.sent.setdefault(name, []).append(value.replace("\r\n", "\n"))
        return draft

    def one(self, name: str) -> str:
        return self.sent.get(name, [""])[0]

    def all(self, name: str) -> list[str]:
        return self.sent.get(name, [])

    @property
    def step_id(self) -> str:
        """Return the step's id, which is empty for a form about the whole run."""
        return self.one("step")

    @property
    def typed(self) -> str:
        """Return the text that the person would otherwise have to type again."""
        fields = (
            f"{name[6:]}: {', '.join(given)}"
            for name, given in self.sent.items()
            if name.startswith("field.") and any(given)
        )
        return "\n".join([*fields, self.one("comment")]).strip()

    def typed_without_a_form(self, run: RunDetail) -> str:
        """Return the reason that was typed for a stop or an override, if the run's page no longer has that form."""
        if self.one("action") == "override":
            has_form = any(visit.job and visit.job.hold and visit.job.hold.override_as for visit in run.timeline)
        else:
            has_form = "stop" in run.actions
        return "" if has_form else self.typed

    def in_field(self, form_field: FormField) -> list[str]:
        if self.sent:
            return self.all(f"field.{form_field.key}")
        with suppress(ValueError):
            default = forms.convert(form_field, form_field.default)
            if isinstance(default, bool):
                return ["yes" if default else "no"]
            return (
                default
                if isinstance(default, list)
                else [str(form_field.default if form_field.type == "number" else default)]
            )
        return []

    def error_at(self, name: str) -> str | None:
        return self.problem.fields.get(name) if self.problem else None

    def refuse(self, error: ApiError) -> None:
        code, message, fields = error.detail.code, error.detail.message, error.detail.fields
        if code in _REWORDED:
            message = _REWORDED[code]
            fields = dict.fromkeys(fields, message)
        if fields and "action" not in fields:
            message = "Nothing was sent. Fix what is marked below."
        self.problem = ErrorDetail(code=code, message=message, fields=fields)

    def responses(self, step: HumanStep) -> list[StepResponse]:
        """Return the form's responses. There are two when one click both ticks items and approves."""
        action, comment = self.one("action"), self.one("comment")
        try:
            given = StepResponse.model_validate({"action": action, "value": self._value(step), "comment": comment})
        except ValidationError as error:
            raise invalid(error) from None
        if step.items and action == "approve" and given.value:
            return [StepResponse(action="check", value=given.value), given]
        return [given]

    def _value(self, step: HumanStep) -> JsonValue:
        if step.kind == "QUESTION":
            return self.one("value")
        if step.kind == "INPUT":
            return {
                asked.key: [*self.all(f"field.{asked.key}")]
                if asked.type == "multiselect"
                else self.one(f"field.{asked.key}")
                for asked in step.fields or ()
            }
        return [*self.all("value")] or None
