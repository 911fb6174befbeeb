"""Slack's messages and modals. Other people's words go in as plain text, which pings nobody and links nowhere."""

import html
from typing import Any

from nax_app.core.excerpts import Excerpt
from nax_app.core.state.visits import Action
from nax_app.text.api_models import Choice
from nax_app.text.markdown import clip, printable
from nax_app.text.notifications import AboutStep, Notification

Block = dict[str, Any]

ANSWER_MODAL, LINK_MODAL = "nax-answer", "nax-link"
INPUT = "text"  # the id of a modal's one input, and of its block
# Each action that has a modal: its button, what its input asks for, and whether that may be left empty.
_MODALS: dict[Action, tuple[str, str, bool]] = {
    "approve": ("Approve", "Note", True),
    "submit": ("Finish review", "Note", True),
    "answer": ("Answer", "Your answer", False),
    "request_changes": ("Request changes", "What should change?", False),
    "reject": ("Reject", "Why?", False),
}
_STYLES = {"approve": {"style": "primary"}, "reject": {"style": "danger"}}
_NEED_A_FORM = ("INPUT", "CHECKLIST")


def escaped(text: str, limit: int) -> str:
    """Escape and shorten the text. It is cut between characters, never inside an escape."""
    cut = clip(printable(text), limit)
    while len(done := html.escape(cut, quote=False)) > limit:
        cut = clip(cut, len(cut) - max((len(done) - limit) // 5, 1))
    return done


def message(told: Notification) -> list[Block]:
    step, issue = told.step, told.issue
    places = [f"<{issue.url}|{escaped(f'{issue.repository}#{issue.number} {issue.title}', 200)}>"] if issue else []
    if told.run and (gate := told.run.gate):
        places.append(f"<{gate.actions_run_url}|job {escaped(gate.job, 200)}>")
        if gate.changed:
            places.append("asks again")
    if told.run and told.run.handle:
        places.append(f"run `{escaped(told.run.handle, 200)}`")
    if told.run and told.run.url:
        places.append(f"<{told.run.url}|Open in the inbox>")
    if step:
        places.append(f"commit `{step.sha[:7]}`")
        if step.approvals_required > 1:
            places.append(f"*{step.approvals} of {step.approvals_required}* approvals")
    blocks: list[Block] = [{"type": "header", "text": _plain(told.headline, 150)}]
    if told.detail and told.detail.strip():
        blocks.append(_section(told.detail, 500 if told.type == "step.resolved" else 2900))
    if places:
        blocks.append(
            {"type": "context", "elements": [{"type": "mrkdwn", "text": " · ".join(places), "verbatim": True}]}
        )
    if step and told.type in ("step.waiting", "step.progress") and (buttons := _buttons(step)):
        blocks.append({"type": "actions", "elements": buttons})
    return blocks


def answer_modal(action: Action, title: str, metadata: str) -> Block:
    button, label, optional = _MODALS[action]
    return _modal(
        button, [_section(title, 500), _input(label, optional, multiline=True)], ANSWER_MODAL, metadata, button
    )


def link_modal(link_url: str, metadata: str) -> Block:
    why = (
        "A click counts as your GitHub account, so link it first. "
        f"<{link_url}|Sign in with GitHub>, confirm your Slack account, and paste here the code that the page shows."
    )
    intro = {"type": "section", "text": {"type": "mrkdwn", "text": why, "verbatim": True}}
    return _modal("Link GitHub", [intro, _input("Code", False, multiline=False)], LINK_MODAL, metadata, "Link")


def note_modal(text: str) -> Block:
    return {"type": "modal", "title": _plain("nax", 24), "close": _plain("Close", 24), "blocks": [_section(text, 2900)]}


def has_modal(action: str) -> bool:
    return action in _MODALS


def _buttons(step: AboutStep) -> list[Block]:
    """An action id is `action`, or `action:position` for an option. The value names the step."""
    options = [] if step.multiple else step.options or []
    action = "answer" if step.kind == "QUESTION" else "select"
    one_click = [
        (f"{action}:{position}", _option_label(option, position + 1)) for position, option in enumerate(options)
    ]
    offered = (name for name in step.actions if has_modal(name))
    with_modal = [
        (name, _MODALS[name][0])
        for name in offered
        if step.kind not in _NEED_A_FORM or name not in ("approve", "submit")
    ]
    return [
        {
            "type": "button",
            "action_id": action_id,
            "value": step.id,
            "text": _plain(label, 75),
            **_STYLES.get(action_id, {}),
        }
        for action_id, label in (*one_click, *with_modal)
    ]


def _option_label(option: Choice, number: int) -> str:
    """An item from a step's list keeps its number, so that it cannot pass for another button, such as Reject."""
    return f"{number}: {option.label}" if option.value == str(number) != option.label else option.label


def _modal(title: str, blocks: list[Block], callback_id: str, metadata: str, submit: str) -> Block:
    return {
        "type": "modal",
        "callback_id": callback_id,
        "private_metadata": metadata,
        "title": _plain(title, 24),
        "submit": _plain(submit, 24),
        "close": _plain("Cancel", 24),
        "blocks": blocks,
    }


def _input(label: str, optional: bool, *, multiline: bool) -> Block:
    element = {"type": "plain_text_input", "action_id": INPUT, "multiline": multiline, "max_length": 3000}
    return {"type": "input", "block_id": INPUT, "optional": optional, "label": _plain(label, 100), "element": element}


def _section(text: str, limit: int) -> Block:
    fitting, _ = Excerpt(text).fit(limit, lambda kept: html.escape(printable(str(kept)), quote=False))
    return {"type": "section", "text": {"type": "plain_text", "text": fitting, "emoji": False}}


def _plain(text: str, limit: int) -> Block:
    return {"type": "plain_text", "text": escaped(text, limit), "emoji": False}
