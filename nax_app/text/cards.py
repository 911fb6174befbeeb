"""The card: the App's comment for an ask. It shows what to decide and how, and later how it ended.

The latest card of a run also follows the run to its end.
"""

from collections.abc import Mapping, Sequence

from nax_app.core.excerpts import Excerpt
from nax_app.core.flows.approval import CONTINUE, PAUSE, STOP
from nax_app.core.flows.flow import HumanStep
from nax_app.core.rules import policy, timers
from nax_app.core.state import offers, record, results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Shown
from nax_app.core.state.visits import Ask, Job
from nax_app.text import gates, holds, outcomes, progress, usage
from nax_app.text.links import Links
from nax_app.text.markdown import code, inert, inline, listed, mentions, moment, paragraphs, quote, quote_excerpt
from nax_app.text.signatures import STILL_WAITING, replying_to

ROOM = 64_000  # GitHub takes 65,536 characters, including the signature
_FOLDED_ABOVE = 4000
_SURFACES = {
    "label": "a label",
    "api": "the API",
    "inbox": "the inbox",
    "slack": "Slack",
    "operator": "the server's console",
}


def card(run: Run, ask: Ask, texts: Mapping[str, Excerpt], links: Links, warnings: Sequence[str] = ()) -> str:
    """`texts` needs only `ROOM` characters from the ends of each shown text, by digest."""
    title, gate = inline(outcomes.title_of(run, ask)), run.origin.gate
    source = f"Gate {code(gate.name)}" if gate else f"Flow {code(run.flow.id)}"
    footer = f"<sub>{source} · run {code(run.id)} · step {code(ask.step_id)} · [Run page]({links.page(run)})</sub>"
    steps = progress.of(run) if ask is progress.shown_on(run) else None
    if ask.artifact:
        top = paragraphs(f"### {outcomes.how_it_ended(ask)}: {title}", _outcome(run, ask, links), steps)
        top = paragraphs(top, "<details><summary>What was asked</summary>")
        bottom = paragraphs("</details>", footer + (replying_to(ask.card_replies_to) if ask.card_replies_to else ""))
    else:
        top = f"### Waiting for human: {title}"
        bottom = paragraphs(
            gates.what_follows(gate) if gate else None,
            _checklist(ask),
            _warnings(run, ask, warnings),
            "**To answer, start a new comment with a command.**",
            usage.how_to_answer(ask, usage.spelling_for(run)),
            usage.how_to_review(run, ask),
            " ".join(filter(None, (_who_may(run, ask), _votes(ask), _deadline(ask)))),
            steps and paragraphs("**Steps**", steps),
            footer + STILL_WAITING,
        )
    room = ROOM - len(top) - len(bottom)
    subject = _subject(run, ask, links, room // 7)
    commit = run.commit_with("asked", ask)
    shown = long_texts(run, ask.shown, texts, links, room - len(subject), commit)
    return paragraphs(top, subject, shown, bottom)


def is_final(run: Run, ask: Ask) -> bool:
    """Return whether nothing that happens later can change the card. It links to the record and the next step's job."""
    if ask.artifact is None or ask is run.current_visit or not run.commit_with("decided", ask):
        return False
    if ask is progress.shown_on(run):
        return False
    following, current = run.visits[ask.number], run.visits[-1]
    if not isinstance(following, Job):
        return True
    place = following.step_id, following.round
    is_followed = any(job.check_at for job in run.jobs if (job.step_id, job.round) == place)
    return (current.step_id, current.round) != place and not is_followed


def long_texts(
    run: Run, shown: list[Shown], texts: Mapping[str, Excerpt], links: Links, room: int, commit: str | None = None
) -> str:
    """Each text gets an equal share of the room, less what the shorter ones leave over."""
    overhead = 1000
    fitting = shown[: max(room // (2 * overhead), 0)]
    blocks: dict[str, str] = {}
    for left, item in zip(range(len(fitting), 0, -1), sorted(fitting, key=lambda item: item.text.size), strict=True):
        whole = links.recorded(run, item.path, commit)
        blocks[item.path] = _long_text(item, texts[item.text.digest], whole, room // left - overhead)
        room -= len(blocks[item.path])
    more = len(shown) - len(fitting)
    rest = f"{more} more are in [the record]({links.recorded(run, 'steps', commit)})." if more else None
    return paragraphs(*(blocks[item.path] for item in fitting), rest)


def called(run: Run, ask: Ask) -> list[str]:
    """Return the people and teams that the card mentions for this ask."""
    github = run.step_of(ask).notify.on_wait.github
    done = {vote.by.lower() for vote in ask.votes} | {given.giver.login.lower() for given in ask.delegations}
    takers = [given.taker.login for given in ask.delegations]
    names = [*(ask.approval.approvers or ()), *takers, *(github.mention if github else ())]
    return [name for name in names if name.lower() not in done]


def _long_text(item: Shown, text: Excerpt, whole: str, limit: int) -> str:
    language = "diff" if item.path.endswith("changes.patch") else ""
    quoted, was_cut = quote_excerpt(text, limit, is_markdown=item.is_markdown, language=language)
    if not str(text).strip():
        quoted = "> (empty)"
    heading = f"**{inline(item.title, 200)}** · [{'shortened here: read all of it' if was_cut else 'file'}]({whole})"
    if len(quoted) > _FOLDED_ABOVE:
        quoted = paragraphs("<details><summary>Show</summary>", quoted, "</details>")
    return paragraphs(heading, quoted)


def _subject(run: Run, ask: Ask, links: Links, share: int) -> str:
    step, origin = run.step_of(ask), run.origin
    whole = f"[Shortened here: read all of it]({links.recorded(run, record.RUN_FILE, run.commit_with('asked', ask))})"

    def quoted(text: str, *, is_markdown: bool = True) -> str:
        block, was_cut = quote_excerpt(Excerpt(text), share, is_markdown=is_markdown)
        return paragraphs(block, whole if was_cut else None)

    if ask.question:
        return quoted(ask.question.text)
    assert isinstance(step, HumanStep)
    # Instructions are the flow's own Markdown, until a reference has put someone else's words in them.
    as_written = ask.instructions == step.instructions and len(ask.instructions or "") <= share
    instructions = ask.instructions and (ask.instructions.strip() if as_written else quoted(ask.instructions))
    earlier = results.decisions_shown_by(run, ask)
    decisions = "\n\n".join(f"{results.visit_title(run, other)}\n{outcomes.in_full(other)}" for other in earlier)
    starting_job = f"{code(origin.source_workflow or '')} on {code(origin.source_ref or '')}"
    inputs = "\n".join(f"- {code(key)}: {code(value)}" for key, value in results.inputs_to_show(run).items())
    gate = origin.gate
    context_from = "Instructions:" if gate else f"Context from {inline(origin.starter.login)}:"
    return paragraphs(
        gates.which_job(run, gate) if gate else None,
        gates.what_changed(gate) if gate else None,
        step.description and inert(step.description),
        instructions,
        origin.context and paragraphs(context_from, quoted(origin.context)),
        f"Started by [{starting_job}]({origin.source_url})." if origin.source_url and not gate else None,
        inputs and paragraphs("Inputs:", quoted(inputs)),
        decisions and paragraphs("Decided earlier:", quoted(decisions, is_markdown=False)),
        outcomes.skipped_before(run, ask),
        outcomes.excused_before(run, ask),
        _commit(run, ask, links),
    )


def _commit(run: Run, ask: Ask, links: Links) -> str:
    sha = ask.subject.sha
    line = f"Commit: [`{sha[:7]}`]({links.commit(sha)})"
    if run.pull and run.pull.published and any(job.pushed and job.number < ask.number for job in run.jobs):
        line += f" in [pull request {run.pull.number}]({links.pull(run.pull.number)})"
    if (gate := run.origin.gate) and gate.sha != sha:
        line += f", which the job runs as [`{gate.sha[:7]}`]({links.commit(gate.sha)})"
    approved = results.last_approved_sha(run, ask)
    if approved and approved != sha:
        line += f". **An earlier gate approved `{approved[:7]}`**: [see what changed]({links.compare(approved, sha)})."
    return line


def _checklist(ask: Ask) -> str:
    # Not Markdown checkboxes: ticking one edits the card, and the card is output only.
    items = enumerate(ask.approval.required or (), start=1)
    return "\n".join(f"{number}. {'✅' if number in ask.checked else '⬜'} {inline(item)}" for number, item in items)


def _warnings(run: Run, ask: Ask, others: Sequence[str]) -> str | None:
    warnings = [*policy.obstacles(run, ask)[-10:], *others, *filter(None, [holds.why_asked_again(run, ask)])]
    if run.status == Status.FAILED:
        warnings.append(
            "The run has failed. This step can be answered again after someone comments "
            f"{usage.spelling_for(run)('retry')}."
        )
    return "\n".join(["> [!WARNING]", *(f"> {warning}  " for warning in warnings)]) if warnings else None


def _who_may(run: Run, ask: Ask) -> str:
    approval = ask.approval
    names = [f"a member of @{name}" if "/" in name else f"@{name}" for name in approval.approvers or ()]
    if approval.count == "all":
        sentence = f"Each of these must approve: {listed(names)}."
    elif names:
        sentence = f"Who can answer: {listed(names, 'or')}."
    else:
        sentence = f"Anyone with {approval.permission} access can answer."
    if approval.prevent_self_approval:
        authors = {person.login for person in run.origin.authors}
        sentence += f" Self-approval is not allowed for {listed([inline(login) for login in sorted(authors)], 'or')}."
    for given in ask.delegations:
        sentence += f" @{given.taker.login} answers for {given.giver.login}."
    github = run.step_of(ask).notify.on_wait.github
    return f"{sentence} cc {' '.join(mentions(github.mention))}" if github and github.mention else sentence


def _votes(ask: Ask) -> str | None:
    if ask.approval.votes_needed == 1:
        return None
    voters = f" ({listed([outcomes.who(vote) for vote in ask.votes])})" if ask.votes else ""
    return f"\n\n**Approvals: {outcomes.progress(ask)}**{voters}."


def _deadline(ask: Ask) -> str | None:
    approval = ask.approval
    if not approval.timeout:
        return None
    if ask.overdue and (deadline := timers.deadline(ask)):
        return f"\n\n**Overdue** since {moment(deadline)}. It can still be answered."
    then = {
        PAUSE: "this step is marked as overdue",
        STOP: "the run stops",
        CONTINUE: "the run continues without an answer",
    }
    if ask.question:
        then[CONTINUE] = "the agent continues without an answer"
    consequence = then.get(approval.on_timeout, f"the run goes to {code(approval.on_timeout)}")
    return f"\n\nWith no answer within {approval.timeout} of this comment, {consequence}."


def _values(ask: Ask) -> str:
    values = ask.artifact.values_as_typed if ask.artifact else {}
    return "\n".join(f"- {key}: {results.as_text(value)}" for key, value in values.items())


def _chosen_items(ask: Ask) -> str:
    """The heading has only their numbers, and no flow file says what those stood for."""
    chosen = offers.chosen(ask)
    options = (option for option in ask.approval.options or () if option.value in chosen)
    return "\n".join(f"- {code(option.value)}: {inline(option.label or '')}" for option in options)


def _outcome(run: Run, ask: Ask, links: Links) -> str:
    artifact = ask.artifact
    assert artifact
    facts = []
    if artifact.responses and (surface := _SURFACES.get(artifact.responses[-1].via)):
        facts.append(f"Answered through {surface}")
    if commit := run.commit_with("decided", ask):
        facts.append(f"[Record]({links.recorded(run, record.artifact_path(ask), commit)})")
    else:
        facts.append("Not on the state branch yet")
    following = run.visits[ask.number] if ask.number < len(run.visits) else None
    if isinstance(following, Job) and not following.rerun:
        attempts = [job for job in run.jobs if (job.step_id, job.round) == (following.step_id, following.round)]
        if started := [job.actions_run for job in attempts if job.actions_run and job.number > ask.number]:
            facts.append(f"[Actions run]({started[-1].url})")
    replaced = isinstance(following, Ask) and ask.cancelled_because
    gate = run.origin.gate if ask is run.asks[-1] else None
    withheld = artifact.comment and results.passed_on_note(ask) is None
    return paragraphs(
        ask.cancelled_because
        and inline(ask.cancelled_because) + (" A new card replaces this one." if replaced else ""),
        _chosen_items(ask),
        quote(_values(ask), 6000) if artifact.values else None,
        artifact.comment and quote(artifact.comment, 6000),
        "The note is recorded, but later steps do not get it." if withheld else None,
        (holds.why_it_waits(run, links) if ask is run.asks[-1] else None)
        or (gates.about_the_job(run, gate) if gate else None),
        holds.who_overrode(run, ask),
        " · ".join(facts),
    )
