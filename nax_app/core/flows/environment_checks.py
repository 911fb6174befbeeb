"""Checks the `environments` of a settings file, alone and beside those of the policy repository."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from nax_app.core.flows import checks
from nax_app.core.flows.approval import PAUSE, QUORUM_MODES, STOP, Approval
from nax_app.core.flows.documents import Document, Location, Problem
from nax_app.core.flows.environments import Environment
from nax_app.core.spelling import suggest

# An environment's gate leads to its deploy or nowhere, so it has no routes and asks nothing but yes or no.
APPROVAL_KEYS = (
    *("mode", "required", "approvers", "permission", "preventSelfApproval", "count", "delegation", "validFor"),
    *("timeout", "onTimeout", "remindEvery", "escalate"),
)


@dataclass(frozen=True)
class Definitions:
    """The environments of one settings file, which can say on what line each thing stands."""

    document: Document
    environments: Mapping[str, Environment]

    def problem(self, name: str, inner: Location, message: str) -> Problem:
        return self.document.problem(("environments", self._as_written(name), *inner), message)

    def place_of(self, name: str) -> str:
        at = self.problem(name, (), "")
        return f"{at.file}:{at.line}"

    def mistakes(self) -> checks.Mistakes:
        seen = set()
        for name in (self.document.data or {}).get("environments", ()):
            if name.lower() in seen:
                yield (name,), f"`{name}` is defined twice, because case does not matter in a name. Remove one."
            seen.add(name.lower())
        for name, environment in self.environments.items():
            for inner, message in _mistakes_in(environment):
                yield (self._as_written(name), *inner), message

    def redefinitions(self, shared: Collection[str], policy: str) -> list[Problem]:
        advice = f"is defined in {policy}, and a repository cannot redefine it. Remove it here."
        return [self.problem(name, (), f"`{name}` {advice}") for name in self.environments if name in shared]

    def teams(self, name: str) -> Iterator[tuple[str, Problem]]:
        """Yield each team that the environment names, with the problem to report if GitHub does not know it."""
        environment = self.environments[name]
        approval = environment.approval
        lists: dict[Location, list[str]] = {
            ("approval", "approvers"): approval.approvers or [],
            ("approval", "escalate", "to"): approval.escalate.to if approval.escalate else [],
            ("override",): environment.override,
        }
        for at, names in lists.items():
            for index, team in enumerate(names):
                if "/" in team:
                    message = f"The team `{team}` does not exist, or the App cannot see it. Use its name as in its URL."
                    yield team, self.problem(name, (*at, index), message)

    def under(self, prefix: str) -> "Definitions":
        """Return the same, with the file named as one of another repository or folder."""
        return replace(self, document=replace(self.document, path=f"{prefix}/{self.document.path}"))

    def _as_written(self, name: str) -> str:
        return next(str(key) for key in reversed(self.document.data["environments"]) if key.lower() == name)


def _mistakes_in(environment: Environment) -> checks.Mistakes:
    for inner, message in _mistakes_in_approval(environment.approval):
        yield ("approval", *inner), message
    if window := environment.window:
        if window.from_ == "24:00":
            yield ("window", "from"), 'A window cannot open at `24:00`. Write `"00:00"`, and name the next day.'
        elif window.from_ == window.to:
            yield ("window", "to"), "The window closes as it opens. For whole days, leave out `from` and `to`."
    for index, freeze in enumerate(environment.freezes):
        if (freeze.from_ if "T" in freeze.from_ else f"{freeze.from_}T00:00") >= (
            freeze.to if "T" in freeze.to else f"{freeze.to}T24:00"
        ):
            yield ("freezes", index, "to"), f"The freeze must end after it begins on `{freeze.from_}`. Correct `to`."


def _mistakes_in_approval(approval: Approval) -> checks.Mistakes:
    for key in approval.model_dump(exclude_unset=True):
        if key not in APPROVAL_KEYS:
            yield (key,), f"`{key}` does not apply to an environment. {suggest(key, APPROVAL_KEYS)}"
    if approval.mode not in QUORUM_MODES:
        yield ("mode",), f"An environment cannot use mode `{approval.mode}`. Use `approve` or `checklist`."
    elif approval.on_timeout not in (PAUSE, STOP):
        yield ("onTimeout",), "Nothing but an approval passes an environment's gate. Use `pause` or `stop`."
    else:
        yield from checks.check_who(approval)
        yield from checks.check_approval(approval)
