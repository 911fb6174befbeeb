"""The commands, as people are told to type them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from nax_app.core.commands import Verb
from nax_app.core.flows.approval import STOP, FormField, Option
from nax_app.core.rules import answers, handles
from nax_app.core.state.results import as_text
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask
from nax_app.text.markdown import code, fenced, inline, listed, paragraphs

COMMANDS: dict[Verb, tuple[str, str]] = {
    "run": ("/nax run <flow> [context]", "start a run here"),
    "approve": ("/nax approve [note]", "approve"),
    "choose": (
        "/nax choose <option> [note]",
        ("choose an option by its value or number, or several with commas between them"),
    ),
    "check": ("/nax check <numbers or all>", "tick checklist items"),
    "submit": ("/nax submit <values or note>", "fill in a form, or finish a review"),
    "answer": ("/nax answer <text>", "answer an agent's question"),
    "changes": ("/nax changes <note>", "send the work back"),
    "reject": ("/nax reject <reason>", "reject"),
    "delegate": ("/nax delegate @user", "let someone else answer in your place"),
    "stop": ("/nax stop [reason]", "end the run"),
    "retry": ("/nax retry", "try a failed step again"),
    "override": ("/nax override <reason>", "deploy now, despite a deploy window or a freeze"),
    "status": ("/nax status", "show the state of the run"),
    "help": ("/nax help", "list the commands and flows"),
}


@dataclass(frozen=True)
class Spelling:
    """How a message writes commands and places. The defaults are those of a GitHub comment."""

    prefixes: Mapping[str, str]  # These verbs do not take the usual `prefix`.
    prefix: str = "/nax "
    send: str = "Comment"
    where_flows_are: str = " on the default branch"
    where_to_add_flows: str = "to the default branch"
    block: Callable[[str], str] = fenced

    def __call__(self, command: str) -> str:
        """Return a command such as `stop [reason]` as the reader types it, in backticks."""
        return f"`{self.prefixes.get(command.partition(' ')[0], self.prefix)}{command}`"

    @property
    def retry_or_stop(self) -> str:
        return f"{self.send} {self('retry')} to go on from there, or {self('stop')} to end the run."


ON_GITHUB = Spelling({})


def spelling_for(run: Run | None) -> Spelling:
    """Return how a comment writes the commands for this run: with its handle, if it has shared its issue."""
    if run and run.needs_handle:
        return Spelling(dict.fromkeys(("run", "help"), ON_GITHUB.prefix), prefix_with_handle(run))
    return ON_GITHUB


def prefix_with_handle(run: Run) -> str:
    return f"{ON_GITHUB.prefix}{handles.handle_of(run)} "


def commands_for(ask: Ask, spell: Spelling = ON_GITHUB) -> list[tuple[str, str]]:
    """Return each command that would answer this ask, with what it does."""
    approval = ask.approval
    found: list[tuple[str, str]] = []
    for action in answers.offered_actions(ask):
        match action:
            case "approve" if approval.mode == "approve":
                found.append(("/nax approve", "approve; a note is recorded, but later steps do not get it"))
            case "approve":
                found += [
                    ("/nax approve", "approve"),
                    ("/nax approve <note>", ("approve, and give the note to later steps")),
                ]
            case "select":
                found += [(f"/nax choose {option.value}", _meaning(ask, option)) for option in approval.options or ()]
            case "check":
                found += [
                    ("/nax check 1", ("tick an item, or several with commas between them")),
                    ("/nax check all", "tick them all"),
                ]
            case "submit" if not approval.fields:
                found += [
                    ("/nax submit", "finish the review"),
                    ("/nax submit <note>", ("finish, and give the note to later steps")),
                ]
            case "answer" if ask.question:
                found += [(f"/nax answer {option}", "") for option in ask.question.options]
                found.append(("/nax answer <text>", "answer in your own words"))
            case "request_changes":
                found.append(COMMANDS["changes"])
            case "reject":
                leads_to = "end the run" if approval.on_reject == STOP else f"go to `{approval.on_reject}`"
                found.append(("/nax reject <reason>", f"reject, and {leads_to}"))
            case "stop":
                found.append(("/nax stop", "end the run"))
    return [(spell.prefix + command.removeprefix(ON_GITHUB.prefix), meaning) for command, meaning in found]


def how_to_answer(ask: Ask, spell: Spelling = ON_GITHUB) -> str:
    fields = ask.approval.fields
    form = fields and paragraphs(
        "Copy this into a comment, and fill it in:",
        fenced(blank_form(fields, spell)),
        "\n".join(f"- {code(field.key)}: {inline(describe_field(field), 400)}" for field in fields),
        "Or:",
    )
    commands = "\n".join(
        f"- {code(command)}" + (f": {inline(meaning)}" if meaning else "")
        for command, meaning in commands_for(ask, spell)
    )
    return paragraphs(form or None, commands, _about_choosing(ask))


def how_to_review(run: Run, ask: Ask) -> str | None:
    if not (run.pull and ask.approval.accept_reviews) or ask.question:
        return None
    changes = " or request changes. Your comments on lines are passed on" if ask.approval.on_request_changes else ""
    return f"You can also review #{run.pull.number}, and approve it{changes}."


def blank_form(fields: list[FormField], spell: Spelling) -> str:
    # A blank takes the default, so one that would not fit on its line is left out, not cut.
    defaults = {field.key: as_text(field.default) for field in fields}
    lines = (
        f"{key}: {text}".rstrip() if len(text) <= 300 and "\n" not in text else f"{key}:"
        for key, text in defaults.items()
    )
    return "\n".join([f"{spell.prefix}submit", *lines])


def describe_field(field: FormField) -> str:
    options = [code(option) for option in field.options or ()]
    kind = {
        "text": "text",
        "number": "a number",
        "boolean": "`yes` or `no`",
        "select": listed(options, "or"),
        "multiselect": f"any of {listed(options)}, with commas",
    }[field.type]
    return f"{field.label + ': ' if field.label else ''}{kind}{' (required)' if field.required else ''}"


def _meaning(ask: Ask, option: Option) -> str:
    options = ask.approval.options or []
    label = option.label or ("end the run" if option.value.lower() == STOP else "")
    numbered = answers.are_numbered([other.value for other in options])
    number = f"option {options.index(option) + 1}" if numbered else ""
    return f"{label} ({number})" if label and number else label or number


def _about_choosing(ask: Ask) -> str | None:
    if not ask.approval.options:
        return None
    several = "Choose several with commas. " if ask.approval.multiple else ""
    return f"{several}Later steps get any text after the option as a note."
