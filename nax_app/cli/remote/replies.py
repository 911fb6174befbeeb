"""The replies to suggest for a step. The server says which actions it takes, and is the one to read them."""

from nax_app.cli.remote.wording import literal, one_line
from nax_app.core.state.visits import Action
from nax_app.text import api_models as api


def suggested(step: api.HumanStep) -> list[tuple[str, str]]:
    """Each reply as it is typed in a shell, with what it does."""
    return [reply for action in step.actions for reply in _for_action(step, action)]


def _for_action(step: api.HumanStep, action: Action) -> list[tuple[str, str]]:
    options = step.options or []
    match action:
        case "approve" if step.mode == "approve":
            return [("approve", "a note may follow; it is recorded, but not passed on")]
        case "approve":
            return [
                ("approve", "once all are ticked" if step.items else ""),
                ("approve <note>", "the note is passed on to later steps"),
            ]
        case "select":
            found = [(literal(f"choose {each.value}"), "") for each in options]
            return found + ([("choose <option>,<option>", "several")] if step.multiple else [])
        case "check":
            return [("check 1", "tick an item; several with commas"), ("check all", "")]
        case "submit" if step.fields:
            return [(" ".join(["submit", *(f"{field.key}=<value>" for field in step.fields)]), "")]
        case "submit":
            return [("submit", "finish the review"), ("submit <note>", "the note is passed on to later steps")]
        case "answer":
            found = [(literal(f"answer {one_line(each.value, 1000)}"), "") for each in options]
            return [*found, ("answer <text>", "in your own words")]
        case "request_changes":
            return [("changes <note>", "send the work back")]
        case "reject":
            return [("reject <reason>", "")]
        case "stop":
            return [("stop", "end the run")]
