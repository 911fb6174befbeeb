"""What the App says back to a command that it carried out."""

from nax_app.core.rules import validity
from nax_app.core.rules.machine import Decision
from nax_app.core.state.run import Run
from nax_app.core.state.visits import Ask
from nax_app.text import outcomes, refusals, usage
from nax_app.text.links import Links
from nax_app.text.markdown import code, listed, paragraphs

LABEL_PUT_BACK = (
    "Removing the label is not an answer, so the App has put it back. To answer, use one of the commands in its "
    "comment."
)
SET_ASIDE = (
    "The App could not handle that because of an error on its side. The command is kept, and is tried again "
    "every hour. Whoever runs the App will find the cause in its log."
)


def to(login: str, message: str) -> str:
    return f"@{login} {message}"


def for_decision(decision: Decision, links: Links) -> str | None:
    """Return the reply, or None if the new card or the failure notice already answers the command."""
    run = decision.run
    if decision.refusal:
        return refusals.explain_with_usage(decision.refusal, run)
    happened = {entry.what: entry for entry in decision.entries}
    now_what = None if "failed" in happened else outcomes.where_it_stands(run, links)
    if "started" in happened:
        return None if run.open_ask or not now_what else f"Started. {now_what}"
    if "retried" in happened:
        return now_what and f"Retrying. {now_what}"
    if "overridden" in happened:
        return f"Your override is recorded. {now_what}"
    if decided := happened.get("decided"):
        ask = next(ask for ask in run.asks if ask.number == decided.visit)
        return " ".join(filter(None, (f"{outcomes.verdict(ask)}.", now_what)))
    if "stopped" in happened:
        return outcomes.who_stopped(run)
    ask_now = run.open_ask
    if ask_now and "voted" in happened:
        dropped = [
            (code(one.by.login), one.detail) for one in decision.entries if one.what == "vote-dropped" and one.by
        ]
        no_access = [who for who, why in dropped if not why]
        too_old = [who for who, why in dropped if why == validity.LAPSED]
        dismissed = [who for who, why in dropped if why and why != validity.LAPSED]
        lapsed = f" These approvers have lost access and no longer count: {listed(no_access)}." if no_access else ""
        if dismissed:
            lapsed += f" These approvals no longer count, because the review was dismissed: {listed(dismissed)}."
        if too_old:
            lapsed += f" These approvals no longer count, because they are older than `validFor`: {listed(too_old)}."
        return f"Your approval is counted: {outcomes.progress(ask_now)}.{lapsed}"
    if ask_now and "checked" in happened:
        total = len(ask_now.approval.required or ())
        then = f" Now send {usage.spelling_for(run)('approve')}." if len(ask_now.checked) == total else ""
        return f"{len(ask_now.checked)} of {total} items are ticked.{then}"
    if delegated := happened.get("delegated"):
        return f"You have delegated this step to @{delegated.detail}."
    return now_what


def for_deleted_card(ask: Ask) -> str:
    assert ask.artifact
    said = f"{outcomes.verdict(ask)}. The card that would show this has been deleted."
    return to(ask.artifact.responses[-1].by, said) if ask.artifact.responses else said


def status(run: Run, links: Links) -> str:
    ask = None if run.record_failure else run.open_ask
    return paragraphs(
        outcomes.where_it_stands(run, links), usage.how_to_answer(ask, usage.spelling_for(run)) if ask else None
    )


def help_(flows: list[str] | None) -> str:
    rows = (f"| `{command}` | {meaning} |" for command, meaning in usage.COMMANDS.values())
    table = "\n".join(["| Command | Effect |", "|---|---|", *rows])
    intro = "Put one of these on the first line of a new comment."
    return paragraphs(intro, table, None if flows is None else refusals.flow_list(flows))


def run_set_aside(run_id: str, is_newer: bool) -> str:
    why = (
        "a newer release of nax-app saved it. Whoever runs the App has to upgrade it"
        if is_newer
        else "it is damaged in the App's database. The App will try to restore it from the state branch"
    )
    return (
        f"Nothing has been done yet. The App cannot read the run `{run_id}`, because {why}. Your command is kept, "
        "and will be carried out once the run can be read."
    )
