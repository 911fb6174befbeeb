"""What the App writes about a run besides its cards: comments, new issues and pull requests, and job summaries."""

from collections.abc import Mapping

from nax_app.core.excerpts import Excerpt
from nax_app.core.flows.flow import AgentStep
from nax_app.core.rules import announcements
from nax_app.core.rules.events import Facts, Published
from nax_app.core.rules.machine import decide
from nax_app.core.state import results
from nax_app.core.state.run import Entry, Run, Status
from nax_app.core.state.values import Shown
from nax_app.core.state.visits import Ask, Job, Wait
from nax_app.text import cards, failures, gates, outcomes, progress, usage
from nax_app.text.links import Links
from nax_app.text.markdown import clip, code, fenced, inline, mentions, paragraphs, printable, quote

WORTH_A_NOTICE = frozenset(
    (
        "failed",
        "step-failed",
        "job-timed-out",
        "completed",
        "cancelled",
        "job-ended",
        "published",
        "reminded",
        "overdue",
        "escalated",
        "decided",
        "stopped",
        "superseded",
        "held",
        "skipped",
        "waiting",
        "waited",
    )
)


def results_to_post(run: Run, entry: Entry) -> list[Shown]:
    """The results of a step with `action: issue` or `action: comment`, when it has just succeeded.

    An agent that had nothing to add to its pull request is heard too, since only its result can say why.
    """
    if (entry.what, entry.detail) != ("job-ended", "succeeded") or entry.visit is None:
        return []
    step = run.step_of(job := run.visits[entry.visit - 1])
    posts = isinstance(step, AgentStep) and (step.action or _published_nothing(run, job))
    return list(results.agent_results(run, step.id).values()) if posts else []


def _published_nothing(run: Run, job: Ask | Job | Wait) -> bool:
    step = run.step_of(job)
    return (
        isinstance(step, AgentStep) and isinstance(job, Job) and bool(step.publish and job.results and not job.pushed)
    )


def _after_the_agents(run: Run, job: Job, shown: list[Shown], texts: Mapping[str, Excerpt], links: Links) -> str:
    said = paragraphs(
        f"{code(job.step_id)} changed no file." if _published_nothing(run, job) else None,
        paragraphs(outcomes.excused(job), quote(job.what_went_wrong or "", 6000)) if job.excused else None,
    )
    return paragraphs(said, cards.long_texts(run, shown, texts, links, cards.ROOM - len(said)))


def with_link(notice: str, run: Run, links: Links) -> str:
    return paragraphs(notice, f"<sub>[Run page]({links.page(run)})</sub>")


def _has_a_card(run: Run) -> bool:
    """Return whether a card follows the run, so that its ordinary progress needs no new comment."""
    return (ask := progress.shown_on(run)) is not None and ask.card is not None


def for_entry(run: Run, entry: Entry, texts: Mapping[str, Excerpt], links: Links) -> str | None:
    visit = run.visits[entry.visit - 1] if entry.visit else None
    match entry.what, visit:
        case "failed", _ if run.finished:
            return paragraphs("The end of the run is not on the state branch.", quote(entry.detail or "", 2000))
        case "failed", _:
            return " ".join([*_told_of_a_failure(run, entry), outcomes.where_it_stands(run, links)])
        case "completed" | "skipped" | "stopped", _ if said := _with_what_was_skipped(run, entry, links):
            return said
        case "cancelled", _:
            return f"{outcomes.where_it_stands(run, links)} {inline(entry.detail or '')}"
        case "stopped", _ if entry.via not in ("comment", "label") and not _ended_at_an_ask(run, entry):
            return outcomes.who_stopped(run)  # a comment or label gets the same words as its reply
        case "stopped", _ if isinstance(last := run.current_visit, Wait):  # a restore must be able to see this
            return f"The wait at {code(last.step_id)} has ended, and the run goes no further."
        case "stopped", _ if entry.by is None and isinstance(last := run.current_visit, Job) and not last.rerun:
            said = f"{outcomes.where_it_stands(run, links)} Its last step, {code(last.step_id)}, succeeded."
            # A failure's own notice says that the run stops.
            return said if last.outcome == "succeeded" and not _has_a_card(run) else None
        case "waiting" | "waited", Wait():
            return _about_a_wait_step(run, entry, visit, links)
        case "superseded", _:
            newer = code(entry.detail or "")
            return f"A newer run, {newer}, has the same key. This run finishes its current step and goes no further."
        case _, Job():
            return _about_the_job(run, entry, visit, texts, links)
        case _, Ask():
            return _about_the_wait(run, entry, visit, links)
    return None


def _about_a_wait_step(run: Run, entry: Entry, wait: Wait, links: Links) -> str | None:
    stands = outcomes.where_it_stands(run, links)
    if entry.what == "waited":
        return f"The wait at {code(wait.step_id)} is over. {stands if run.open_job else ''}".strip()
    # The card says until when, and so does the reply to a command on the issue that led here.
    cause = next(other for other in reversed(run.log) if other.what not in ("waiting", "skipped"))
    return None if cause.via in ("comment", "label") or _has_a_card(run) else stands


def _about_the_job(run: Run, entry: Entry, job: Job, texts: Mapping[str, Excerpt], links: Links) -> str | None:
    match entry.what:
        case "job-ended" if job.conclusion is not None and job.outcome in ("succeeded", "failed"):
            return outcomes.ended_despite_cancel(run, job)
        case "job-ended" if (shown := results_to_post(run, entry)) or (job.excused and job.outcome == "succeeded"):
            return _after_the_agents(run, job, shown, texts, links)
        case "held":
            older = code(entry.detail or "")
            return f"{code(job.workflow)} starts once an older run with the same key, {older}, has ended its step."
        case "published" if run.pull:
            return f"The changes of {code(job.step_id)} are in {links.pull(run.pull.number)}."
        case "step-failed":
            people = [] if failures.tries_again(run, job) else _told_of_a_failure(run, entry)
            return " ".join([*people, outcomes.handled_failure(run, job)])
        case "job-timed-out":
            return outcomes.job_timed_out(job)
    return None


def _told_of_a_failure(run: Run, entry: Entry) -> list[str]:
    github = announcements.settings_for(run, entry).on_failure.github
    return mentions([*run.origin.starters_to_tell, *(github.mention if github else ())])


def _with_what_was_skipped(run: Run, entry: Entry, links: Links) -> str | None:
    """A skipped gate gets a notice in place of its card. Other skipped steps are named when the run ends."""
    if entry.what == "skipped":
        skip = run.skip_of(entry)
        said = f"{outcomes.skipped(skip)} Nobody was asked, and this is not an approval."
        return said if skip in run.skipped_gates else None
    follows_a_skip = entry.by is None and any(skip.after == len(run.visits) for skip in run.skips)
    if entry.what == "completed" or follows_a_skip:
        kept = outcomes.unpublished_patches(run, links)
        if _has_a_card(run) and not kept:
            return None
        return paragraphs(outcomes.where_it_stands(run, links), outcomes.skipped_in_the_end(run), kept)
    return None


def _ended_at_an_ask(run: Run, entry: Entry) -> bool:
    """Return whether the card shows the stop. A route to `stop` has no person, and needs no notice either."""
    return entry.by is None or (isinstance(last := run.current_visit, Ask) and last.closed_at == entry.at)


CARD_NOT_RENDERED = "The App could not write this step's card. Whoever runs the App will find the cause in its log."
ENDED_CARD_NOT_RENDERED = f"### This step has ended\n\n{CARD_NOT_RENDERED}"


def restored_after_damage(run: Run) -> str:
    return (
        "This run was damaged in the App's database, and has been restored from the state branch. An answer that "
        f"had not reached the branch is lost. {usage.spelling_for(run)('status')} shows where the run stands."
    )


def not_rendered(run: Run) -> str:
    return (
        "Something happened in this run, but an error kept the App from describing it. "
        f"{usage.spelling_for(run)('status')} shows where the run stands, and whoever runs the App will find the "
        "cause in its log."
    )


def card_refused(githubs_reason: str) -> str:
    return (
        f"GitHub refused the comment that asks for an answer: {githubs_reason}\nUnlock the issue if it is locked, and "
        "then retry."
    )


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


def issue_title(run: Run) -> str:
    origin = run.origin
    if origin.gate:
        title = f"Approve {origin.gate.name}: {origin.source_workflow} on {gates.ref_name(run)} at {run.sha[:7]}"
    else:
        title = f"{results.flow_title(run)}: {origin.key or run.sha[:7]}"
    return clip(" ".join(printable(title).split()), 200)


def issue_body(run: Run) -> str:
    origin = run.origin
    if gate := origin.gate:
        return (
            f"[A run of {code(origin.source_workflow or '')}]({origin.source_url}) by @{origin.starter.login} "
            f"needs approval at the gate {code(gate.name)}. The App's comment below says how to answer. "
            f"This issue is closed when the job has succeeded, or will not {'start' if gate.protects else 'be re-run'}."
        )
    return (
        f"[A run of {code(origin.source_workflow or '')}]({origin.source_url}) by @{origin.starter.login} "
        f"started the flow **{inline(results.flow_title(run))}**. This issue is closed when the flow ends."
    )


def pull_title(run: Run) -> str:
    return clip(printable(f"{results.flow_title(run)}: {run.origin.title}"), 200)


def pull_body(run: Run, links: Links) -> str:
    # No "Closes": a merge would then close the issue, and cancel a run that still has a gate to pass.
    flow = inline(results.flow_title(run))
    return (
        f"An agent made these changes in the flow **{flow}**, for {links.issue(run.origin.issue)}."
        f"\n\nIts results and every decision are in [the record of run {code(run.id)}]({links.recorded(run, 'steps')})."
        " Closing this pull request without a merge cancels the run."
    )


def link_to_card(run: Run, ask: Ask, links: Links) -> str:
    return paragraphs(
        f"**{inline(outcomes.title_of(run, ask))}** is waiting for an answer about {ask.subject.sha[:7]}. "
        f"Read [the card]({links.card(run, ask)}), and answer there or here.",
        usage.how_to_answer(ask, usage.spelling_for(run)),
    )


def summary(run: Run, links: Links) -> str:
    issue = f"[issue {run.origin.issue}]({links.issue(run.origin.issue)})"
    if run.status == Status.FAILED:
        where = f"The run is on {issue}, and has [a page]({links.page(run)})."
        return paragraphs("## Failed", outcomes.where_it_stands(run, links), where)
    ask = run.open_ask or _gate_after_publishing(run)
    gate = run.origin.gate
    if ask is None:
        passed = any(job.rerun and job.rerun.passed_in for job in run.jobs[-1:])
        heading = "Done" if not gate else "Approved" if passed else "The gate has not been passed"
        return paragraphs(f"## {heading}", outcomes.where_it_stands(run, links), f"Follow it on {issue}.")
    if run.source.settings.hitl.enabled:
        how = f"Answer on {issue}, by starting a comment with a command."
    else:
        how = paragraphs(
            (
                f"`hitl.enabled` is off, so {issue} shows nothing, and you cannot answer there. On the server's host, "
                "run"
            ),
            fenced(f'nax-app respond --operator {run.id} "<command>"'),
            "with one of these commands:",
        )
    return paragraphs(
        "## Waiting for approval" if gate else "## Waiting for human",
        f"**{inline(outcomes.title_of(run, ask))}**, in run {code(run.id)}",
        quote(ask.question.text, 5000) if ask.question else None,
        gates.what_changed(gate) if gate else None,
        gates.what_follows(gate) if gate else None,
        how,
        usage.how_to_answer(ask, usage.spelling_for(run)),
    )


def _gate_after_publishing(run: Run) -> Ask | None:
    """The job ends a moment before its pull request is opened, and with it the gate that comes next."""
    job = run.open_job
    if job is None or not job.pushed:
        return None
    return decide(run, Published(run.id_of(job), pull=0), Facts(), job.opened_at).run.open_ask
