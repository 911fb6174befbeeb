"""Who answers the gates of someone's own flows in the demo, and with what."""

from nax_app.core.flows.approval import Approval, FormField
from nax_app.core.state.visits import Ask
from nax_app.sandbox import Repo

_SAMPLES = {"text": "demo", "number": "1", "boolean": "yes"}


def voters(approval: Approval) -> list[str]:
    """Enough people to pass the gate. None is mia, who starts the runs, unless the flow names her."""
    if approval.approvers:
        members = (member for team in approval.named_teams for member in _members(team, approval))
        return [*sorted(approval.named_users, key=lambda login: login == "mia"), *members]
    others = [f"{approval.permission}-{number}" for number in range(1, approval.votes_needed + 1)]
    return ["noor", *others[1:]] if approval.permission == "write" else others


def give_access(repo: Repo, approval: Approval) -> None:
    for team in approval.named_teams:
        repo.github.team(team, _members(team, approval))
    for login in voters(approval):
        repo.grant(login, approval.permission)


def _members(team: str, approval: Approval) -> list[str]:
    size = 1 if approval.count == "all" else approval.votes_needed
    return [f"{team.partition('/')[2]}-{number}" for number in range(1, size + 1)]


def first_answer(ask: Ask) -> tuple[str, str]:
    """Who comments next, and what."""
    if ask.question:
        return "mia", f"/nax answer {next(iter(ask.question.options), 'Use your judgment.')}"
    approval, voted = ask.approval, {vote.by.lower() for vote in ask.votes}
    login = next((login for login in voters(approval) if login.lower() not in voted), "noor")
    if options := approval.options:
        # On a return to the step it takes the next option, or a first one that leads back would never end.
        return login, f"/nax choose {options[(ask.round - 1) % len(options)].value}"
    if len(ask.checked) < len(approval.required or ()):
        return login, "/nax check all"
    if approval.mode in ("input", "review"):
        return login, "\n".join(["/nax submit", *(f"{each.key}: {_sample(each)}" for each in approval.fields or ())])
    return login, "/nax approve"


def _sample(field: FormField) -> str:
    if field.default:
        return field.default if isinstance(field.default, str) else ", ".join(field.default)
    return field.options[0] if field.options else _SAMPLES[field.type]
