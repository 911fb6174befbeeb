"""Builds an agent's prompt. Each prompt is self-contained, because the runner of the previous turn is gone."""

from collections.abc import Iterator, Mapping

from nax_app.core.flows.flow import Agent, AgentStep, HumanStep, StepInput
from nax_app.core.flows.names import span
from nax_app.core.job_protocol import Turn, Work
from nax_app.core.rules import answers
from nax_app.core.state import offers, patches, results
from nax_app.core.state.run import Run
from nax_app.core.state.values import Shown
from nax_app.core.state.visits import Ask, Job
from nax_app.text import outcomes
from nax_app.text.markdown import fenced, inline, paragraphs, with_bare_marks

_HOW_TO_ASK = """\
Write your result to standard output. If you cannot go on without a person's decision, write this JSON to the \
file named by the environment variable NAX_ASK_FILE, and exit with status 0:

    {"question": "What you need to know", "options": ["optional", "choices"]}

You will then be run again, with the answer in your prompt. Changes to files may be lost by then, so ask first."""


def digests_needed(run: Run, job: Job) -> set[str]:
    step = _step(run, job)
    sources = [step.id, *(wanted.step for wanted in step.input)]
    earlier = (text for other in run.jobs if other.step_id in sources for text in other.results.values())
    attached = (shown.text for wanted in step.input for shown in results.attachments_of(run, wanted.step))
    failed = (shown.text for wanted in step.input for shown in results.failure_of(run, wanted.step))
    followed = (shown.text for agent in step.roster for shown in _followed_up(run, step, agent))
    changes = (text for other in run.jobs if other.step_id in (*sources, step.patch) for text in other.patches.values())
    return {
        text.digest for text in (*changes, *followed, *earlier, *attached, *failed, *run.origin.attachments.values())
    }


def work_for(run: Run, job: Job, texts: Mapping[str, str]) -> Work:
    """`texts` holds `digests_needed`, whole."""
    step = _step(run, job)
    turns = [
        Turn(
            agent=agent.key,
            command=run.source.settings.agents[agent.name],
            prompt=prompt(run, job, agent, texts),
            model=agent.model,
            effort=agent.effort,
            session=_session(run, job, agent),
        )
        for agent in step.roster
        if agent.key in job.agents
    ]
    return Work(
        run_id=run.id,
        step_id=step.id,
        issue=run.origin.issue,
        sha=job.sha,
        time_limit_seconds=span(step.timeout).total_seconds(),
        turns=turns,
        publish_to=run.branch if step.publish and not run.is_local else None,
        commit_message=with_bare_marks(inline(f"{results.flow_title(run)}: {results.visit_title(run, job)}", 72)),
        patch=texts[patch.text.digest] if (patch := patches.to_apply(run, step)) else None,
        separate_trees=len(step.roster) > 1,
    )


def prompt(run: Run, job: Job, agent: Agent, texts: Mapping[str, str]) -> str:
    step, origin = _step(run, job), run.origin
    sections = [
        ("This turn", f"Your name: {agent.key}\nStep: {step.id}\nCommit: {job.sha}"),
        (f"Issue #{origin.issue}", paragraphs(origin.title, origin.body)),
        *_discussion(run),
        ("Context for this run", origin.context),
        ("Inputs of this run", "\n".join(f"{key}: {value}" for key, value in origin.inputs.items())),
        *((f"Attachment {name}", texts[text.digest]) for name, text in origin.attachments.items()),
        # A choice comes both with its own step and with the step that listed the items.
        *dict.fromkeys(section for wanted in step.input for section in _input(run, wanted, agent, texts)),
        *((f"Your own result of {shown.title}", texts[shown.text.digest]) for shown in _followed_up(run, step, agent)),
        *_own_earlier_result(run, job, agent, texts),
        *_own_earlier_changes(run, job, agent, texts),
        *_exchanges(run, job, agent),
    ]
    # Fenced, so that nothing in one section can pass for another, such as a person's decision.
    filled = (f"## {heading}\n\n{fenced(text.strip())}" for heading, text in sections if text.strip())
    return paragraphs(run.source.prompts[step.prompt], *filled, f"## How to finish\n\n{_HOW_TO_ASK}") + "\n"


def _step(run: Run, job: Job) -> AgentStep:
    step = run.step_of(job)
    assert isinstance(step, AgentStep)
    return step


def _discussion(run: Run) -> Iterator[tuple[str, str]]:
    if discussion := run.origin.discussion:
        yield from ((f"{comment.by} commented before this run", comment.text) for comment in discussion.comments)
        if count := discussion.left_out:
            yield "Comments left out", f"{count}, which are over the limit or by people without write access."


def _followed_up(run: Run, step: AgentStep, agent: Agent) -> list[Shown]:
    """In nax, a follow-up goes on in the agent's session. Here it needs its own result, where `input` leaves it out."""
    if step.submit != "follow-up":
        return []
    sources = [job.step_id for job in run.jobs if job.step_id != step.id and agent.key in job.results]
    read = [wanted for wanted in step.input if wanted.step in sources]
    missing = [wanted.step for wanted in read if wanted.results == "peers"] if read else sources[-1:]
    return list(filter(None, (results.agent_results(run, source).get(agent.key) for source in missing)))


def _input(run: Run, wanted: StepInput, agent: Agent, texts: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    if choosers := _choosers(run, wanted):  # the step's results would tell of the other items too
        for choice in filter(None, (offers.choice_from(run, wanted.step, chooser) for chooser in choosers)):
            yield from _decision(run, choice)
        return
    if ask := results.latest_decision(run, wanted.step):
        yield from _decision(run, ask)
    for shown in results.attachments_of(run, wanted.step):
        yield f"Attachment of {shown.title}", texts[shown.text.digest]
    for shown in results.failure_of(run, wanted.step):
        yield shown.title, texts[shown.text.digest]
    for author, shown in results.agent_results(run, wanted.step).items():
        if wanted.results != "peers" or author != agent.key:
            yield f"Result of {shown.title}", texts[shown.text.digest]
    for author, shown in results.changes_of(run, wanted.step).items():
        if wanted.results != "peers" or author != agent.key:
            yield shown.title, texts[shown.text.digest]


def _choosers(run: Run, wanted: StepInput) -> list[HumanStep]:
    """If nobody chooses from the step's outputs, `selected` means all of its results."""
    return offers.steps_choosing_from(run, wanted.step) if wanted.results == "selected" else []


def _decision(run: Run, ask: Ask) -> Iterator[tuple[str, str]]:
    yield f"A person's decision: {results.visit_title(run, ask)}", outcomes.in_full(ask)
    items = offers.numbered(ask, offers.chosen(ask))
    yield "The items that were chosen", "\n".join(item.whole for item in items)


def _own_earlier_result(run: Run, job: Job, agent: Agent, texts: Mapping[str, str]) -> list[tuple[str, str]]:
    if any(wanted.step == job.step_id and _choosers(run, wanted) for wanted in _step(run, job).input):
        return []
    earlier = [other for other in run.jobs if other.step_id == job.step_id and other.round < job.round]
    own = [other.results[agent.key] for other in earlier if agent.key in other.results]
    return [("Your earlier result for this step", texts[own[-1].digest])] if own else []


def _own_earlier_changes(run: Run, job: Job, agent: Agent, texts: Mapping[str, str]) -> list[tuple[str, str]]:
    """They are left out where the checkout already has them: after a push, or for a local run's only agent."""
    earlier = [other for other in run.jobs if other.step_id == job.step_id and agent.key in other.patches]
    if not earlier or any(other.pushed and other.number > earlier[-1].number for other in run.jobs):
        return []
    if run.is_local and len(_step(run, job).roster) == 1:
        return []
    heading = "Your earlier changes, which are not in the checkout (make again those that you want to keep)"
    return [(heading, texts[earlier[-1].patches[agent.key].digest])]


def _exchanges(run: Run, job: Job, agent: Agent) -> Iterator[tuple[str, str]]:
    """Every question, answer and request for changes so far, oldest first."""
    for ask in run.asks:
        artifact = ask.artifact
        if ask.question and ask.is_settled:
            yield from _question(ask, is_new=_is_theirs(ask, job, agent) and not ask.consumed)
        if artifact is None or not artifact.comment:
            continue
        by = artifact.responses[-1].by
        if artifact.status == "changes-requested":
            yield f"{by} requested changes at {results.visit_title(run, ask)}", artifact.comment
        elif artifact.status == "rejected":
            yield f"{by} rejected {results.visit_title(run, ask)}", artifact.comment


def _question(ask: Ask, *, is_new: bool) -> Iterator[tuple[str, str]]:
    question, artifact = ask.question, ask.artifact
    assert question
    assert artifact
    yield "You asked" if is_new else f"Earlier, {question.agent} asked", question.text
    numbered = answers.are_numbered(question.options)  # as on the card, since an answer may refer to a number
    options = (f"{number}. {one}" if numbered else one for number, one in enumerate(question.options, start=1))
    yield "The options of that question", "\n".join(options)
    now = " (act on this now)" if is_new else ""
    if artifact.comment:
        yield f"{artifact.responses[-1].by} answered{now}", artifact.comment
    else:
        yield f"Nobody answered in time{now}", "Do not ask again. Use your judgment, and say what you assumed."


def _is_theirs(ask: Ask, job: Job, agent: Agent) -> bool:
    return ask.question is not None and (ask.step_id, ask.question.agent) == (job.step_id, agent.key)


def _session(run: Run, job: Job, agent: Agent) -> str | None:
    asked = [ask.question for ask in run.asks if ask.question and _is_theirs(ask, job, agent) and not ask.consumed]
    return asked[-1].session if asked else None
