"""Comments that nobody asked for: failures, reminders, results and endings."""

from collections.abc import Mapping

from nax_app.core import announcements, results
from nax_app.core.flows.flow import AgentStep
from nax_app.core.run import Entry, Run
from nax_app.core.texts import Shown
from nax_app.core.visits import Ask, Job
from nax_app.text import cards, outcomes
from nax_app.text.links import Links
from nax_app.text.markdown import code, inline, mentions, paragraphs, quote

WORTH_A_NOTICE = frozenset(
    ("failed", "completed", "cancelled", "job-ended", "published", "reminded", "overdue", "escalated", "decided")
)


def results_to_post(run: Run, entry: Entry) -> list[Shown]:
    """The results of a step with `action: issue` or `action: comment`, when it has just succeeded."""
    if (entry.what, entry.detail) != ("job-ended", "succeeded") or entry.visit is None:
        return []
    step = run.step_of(run.visits[entry.visit - 1])
    posts = isinstance(step, AgentStep) and step.action
    return list(results.agent_results(run, step.id).values()) if posts else []


def for_entry(run: Run, entry: Entry, texts: Mapping[str, str], links: Links) -> str | None:
    visit = run.visits[entry.visit - 1] if entry.visit else None
    match entry.what, visit:
        case "failed", _ if run.finished:
            return paragraphs("The end of the run is not on the state branch.", quote(entry.detail or "", 2000))
        case "failed", _:
            github = announcements.settings_for(run, entry).on_failure.github
            people = mentions([run.origin.starter.login, *(github.mention if github else ())])
            return " ".join([*people, outcomes.where_it_stands(run, links)])
        case "completed", _:
            return outcomes.where_it_stands(run, links)
        case "cancelled", _:
            return f"{outcomes.where_it_stands(run, links)} {inline(entry.detail or '')}"
        case "job-ended", Job() if shown := results_to_post(run, entry):
            return cards.long_texts(run, shown, texts, links, cards.ROOM)
        case "published", Job() if run.pull:
            return f"The changes of {code(visit.step_id)} are in {links.pull(run.pull.number)}."
        case _, Ask():
            return _about_the_wait(run, entry, visit, links)
    return None


def _about_the_wait(run: Run, entry: Entry, ask: Ask, links: Links) -> str | None:
    title = f"[{inline(outcomes.title_of(run, ask))}]({links.card(run, ask)})"
    people, github = cards.called(run, ask), run.step_of(ask).notify.on_resolve.github
    told_of_the_end = github.mention if github and run.source.settings.hitl.enabled else []
    match entry.what, entry.detail:
        case "reminded", _:
            said = f"Reminder: {title} is still waiting for an answer."
        case "overdue", _:
            said = f"{title} is overdue. It can still be answered."
        case "escalated", _ if escalate := ask.approval.escalate:
            people, said = escalate.to, f"{title} has had no decision for {escalate.after}."
        case "decided", "timed-out":
            after = "" if run.ending == "completed" or run.failure else outcomes.where_it_stands(run, links)
            people, said = people + told_of_the_end, f"{title} timed out after {ask.approval.timeout}. {after}".strip()
        case "decided", _ if told_of_the_end:
            people, said = told_of_the_end, f"{title}: {inline(outcomes.how_it_ended(ask))}."
        case _:
            return None
    return " ".join([*mentions(people), said])
