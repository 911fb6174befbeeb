"""A run and its asks, as one signed-in person sees them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from nax_app.core.excerpts import Excerpt, without_terminal_codes
from nax_app.core.flows.approval import Mode
from nax_app.core.forms import FieldValue
from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules import answers, policy, timers
from nax_app.core.rules.events import Facts, Sender
from nax_app.core.rules.locks import environments_named_by
from nax_app.core.rules.policy import Viewer, audience_of
from nax_app.core.rules.upcoming import upcoming
from nax_app.core.state import patches, record, results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Access, Role, Shown, Text
from nax_app.core.state.visits import Ask, Job, Response, Wait
from nax_app.text import api_models as api
from nax_app.text import failures, gates, holds, outcomes, refusals
from nax_app.text.links import Links
from nax_app.text.markdown import as_markdown, code, fits_as_markdown, listed, plain_text

_KINDS: dict[Mode, api.Kind] = {
    "approve": "APPROVAL",
    "approve-or-edit": "APPROVAL",
    "choose": "DECISION",
    "checklist": "CHECKLIST",
    "input": "INPUT",
    "review": "REVIEW",
}
_ENDINGS: dict[str, api.StepStatus] = {"timed-out": "TIMED_OUT", "cancelled": "CANCELLED"}
_ROOM_IN_A_LIST, _ROOM_ALONE = 2000, 200_000  # characters of one text
_ROOM_FOR_EARLIER_VISITS = 100_000
_ROOM_IN_THE_API = 10_000_000  # of all the texts in one response
_INACTIVE = "Nobody can answer while the repository is archived or the App has no access to it."

Rooms = dict[int, int]  # by a visit's number, how many characters of each of its texts are shown


def texts_of(visit: Ask | Job | Wait) -> list[Text]:
    if isinstance(visit, Wait):
        return []
    if isinstance(visit, Ask):
        return [shown.text for shown in visit.shown]
    return [
        *visit.results.values(),
        *visit.patches.values(),
        *visit.attachments.values(),
        *visit.failure_texts.values(),
    ]


def room_in_a_list(ask: Ask) -> Rooms:
    return {ask.number: _share(texts_of(ask), _ROOM_IN_A_LIST, 10 * _ROOM_IN_A_LIST)}


def rooms_in_the_api(visits: Sequence[Ask | Job | Wait]) -> Rooms:
    """A program gets every text, because nothing is formatted for it. Only memory sets a limit."""
    texts = [text for visit in visits for text in texts_of(visit)]
    return dict.fromkeys((visit.number for visit in visits), _share(texts, _ROOM_ALONE, _ROOM_IN_THE_API))


def rooms_on_a_page(visits: Sequence[Ask | Job | Wait]) -> Rooms:
    """The last visit that has texts gets the most room. An earlier one gets room for all its texts, or none."""
    rooms: Rooms = {}
    left, is_last = _ROOM_FOR_EARLIER_VISITS, True
    for visit in reversed(visits):
        texts = texts_of(visit)
        if is_last:
            rooms[visit.number], is_last = _share(texts, _ROOM_ALONE, 2 * _ROOM_ALONE), not texts
        elif (size := sum(text.size for text in texts)) <= left:
            rooms[visit.number], left = _ROOM_FOR_EARLIER_VISITS, left - size
    return rooms


def _share(texts: Iterable[Text], each: int, together: int) -> int:
    """Return the room of the longest texts, which share what the shorter ones leave over."""
    sizes = sorted((text.size for text in texts), reverse=True)
    while sizes and sizes[-1] * len(sizes) <= together:
        together -= sizes.pop()
    return min(each, together // len(sizes)) if sizes else each


def kind_of(ask: Ask) -> api.Kind:
    return "QUESTION" if ask.question else _KINDS[ask.approval.mode]


def status_of(ask: Ask) -> api.StepStatus:
    return _ENDINGS.get(ask.artifact.status, "RESOLVED") if ask.artifact else "PENDING"


def handle_of(run: Run) -> str | None:
    return run.handle if run.needs_handle else None


def gated_job(run: Run) -> api.GatedJob | None:
    origin = run.origin
    if origin.gate is None:
        return None
    return api.GatedJob(
        name=origin.gate.name,
        job=origin.gate.job_name,
        workflow=origin.source_workflow or "",
        actions_run_url=origin.source_url or "",
        expires_at=origin.gate.expires_at,
        changed=[plain_text(change) for change in gates.changes(origin.gate)],
        is_protection_rule=bool(run.protects),
    )


@dataclass(frozen=True)
class RunView:
    run: Run
    repo_name: str
    links: Links
    viewer: Viewer
    texts: Mapping[str, Excerpt]  # by digest
    rooms: Rooms  # the texts of other visits are not loaded
    now: datetime
    repo_is_active: bool = True

    def step(self, ask: Ask) -> api.HumanStep:
        run, approval, artifact = self.run, ask.approval, ask.artifact
        deadline, decided_in = timers.deadline(ask), run.commit_with("decided", ask)
        mine = [response.action for response in ask.responses if response.user_id == self.viewer.person.id]
        asked = ask.question.text if ask.question else ask.instructions
        items = enumerate(approval.required or (), start=1)
        actionable = self.repo_is_active and audience_of(run, ask).includes(self.viewer, run.origin.repo_id)
        return api.HumanStep(
            id=run.id_of(ask),
            run_id=run.id,
            node_id=ask.step_id,
            kind=kind_of(ask),
            mode=None if ask.question else approval.mode,
            title=outcomes.title_of(run, ask),
            description=run.step_of(ask).description,
            instructions=asked and without_terminal_codes(asked),
            status=status_of(ask),
            outcome=artifact.status if artifact else None,
            headline=_headline(ask),
            context=self._context(ask) or None,
            run_context=run.origin.context or None,
            run_inputs=run.origin.inputs,
            options=choices_of(ask),
            multiple=approval.multiple,
            fields=approval.fields,
            items=[api.ChecklistItem(number=number, text=text, checked=number in ask.checked) for number, text in items]
            or None,
            actions=[] if artifact else list(answers.offered_actions(ask)),
            approvers=approval.approvers,
            permission=None if approval.approvers else approval.permission,
            approvals=len(ask.votes),
            approvals_required=approval.votes_needed,
            warnings=[] if artifact else self._warnings(ask),
            subject=ask.subject,
            commit_url=self.links.commit(ask.subject.sha),
            requested_at=ask.opened_at,
            due_at=deadline,
            overdue=artifact is None and deadline is not None and deadline <= self.now,
            resolved_at=ask.closed_at,
            actionable=actionable,
            why_not_actionable=None if actionable or artifact else self._why_not_actionable(ask),
            delegations=[
                api.DelegatedSeat(by_name=one.giver.login, to_name=one.taker.login) for one in ask.delegations
            ],
            my_response=mine[-1] if mine else None,
            responses=[
                api.GivenResponse(
                    action=given.action,
                    by_name=given.by,
                    comment=given.comment,
                    resolved_at=given.at,
                    value=_value_of(given),
                    digits=given.digits or {},
                    labels=_labels_of(ask, given),
                    via=given.via,
                )
                for given in ask.responses
            ],
            url=self.links.card(run, ask),
            record_url=self.links.recorded(run, record.artifact_path(ask), decided_in) if decided_in else None,
            run=api.RunSummary(**self._summary()),
        )

    def detail(self, visits: Sequence[Ask | Job | Wait]) -> api.RunDetail:
        run = self.run
        failure = (run.record_failure or run.failure) if run.status == Status.FAILED else None
        numbers = {visit.number for visit in visits} | ({0} if not visits or visits[0].number == 1 else set())
        return api.RunDetail(
            **self._summary(),
            started_by=run.origin.starter.login,
            started_at=run.origin.at,
            context=run.origin.context,
            inputs=run.origin.inputs,
            sha=run.sha,
            failure=without_terminal_codes(failures.in_full(failure)) if failure else None,
            failure_id=run.failure_id,
            pull_request_url=self.links.pull(run.pull.number) if run.pull else None,
            record_url=self.links.recorded(run, record.RUN_FILE),
            timeline=[
                api.Visit(
                    number=visit.number,
                    node_id=visit.step_id,
                    title=results.visit_title(run, visit),
                    started_at=visit.opened_at,
                    human_step=self.step(visit) if isinstance(visit, Ask) else None,
                    job=self._job(visit) if isinstance(visit, Job) else None,
                    wait=self._wait(visit) if isinstance(visit, Wait) else None,
                )
                for visit in visits
            ],
            skipped=[
                api.SkippedStep(
                    node_id=skip.step_id,
                    title=results.step_title(run, run.flow.step(skip.step_id)),
                    after=skip.after,
                    skipped_at=skip.at,
                    condition=skip.condition,
                )
                for skip in run.skips
                if skip.after in numbers
            ],
            upcoming=[
                api.UpcomingStep(node_id=step.id, title=results.step_title(run, step), type=step.type, certain=certain)
                for step, certain in upcoming(run)
            ],
            actions=self._run_actions(),
        )

    def listed(self) -> api.ListedRun:
        run, visit = self.run, self.run.current_visit
        return api.ListedRun(
            **self._summary(),
            started_by=run.origin.starter.login,
            started_at=run.origin.at,
            environments=environments_named_by(run),
            current_step=results.visit_title(run, visit) if visit and not run.finished else None,
        )

    def _summary(self) -> dict[str, Any]:
        run = self.run
        issue = f"{self.repo_name}#{run.origin.issue}"
        return {
            "id": run.id,
            "status": run.status.upper(),
            "workflow_id": run.flow.id,
            "title": outcomes.run_title(run),
            "handle": handle_of(run),
            "gate": gated_job(run),
            "work_request_id": issue,
            "work_request": api.WorkRequest(
                external_ticket_id=issue,
                description=run.origin.title,
                repository=self.repo_name,
                number=run.origin.issue,
                url=self.links.issue(run.origin.issue),
            ),
        }

    @property
    def _access(self) -> Access:
        return Access(self.viewer.roles.get(self.run.origin.repo_id, Role.NONE), self.viewer.teams)

    def _why_not_actionable(self, ask: Ask) -> str:
        """Give the reason with which an answer would be refused."""
        person = self.viewer.person
        if not self.repo_is_active:
            return _INACTIVE
        if self.run.status == Status.FAILED:
            return "The run has failed, so this step cannot be answered until the run is retried."
        if policy.has_voted(ask, person):
            return refusals.explain(Refusal(Reason.ALREADY_VOTED))
        if any(given.taker.id == person.id for given in ask.delegations):  # the giver's access is not known here
            return refusals.explain(Refusal(Reason.SEAT_TAKEN))
        refusal = policy.why_cannot_answer(self.run, ask, person, Facts({person.id: self._access}))
        return plain_text(refusals.explain(refusal or Refusal(Reason.SEAT_TAKEN)))

    def _run_actions(self) -> list[Literal["stop", "retry"]]:
        run, viewer, access = self.run, self.viewer, self._access
        sender = Sender(viewer.person, "api", self.now)
        may_stop = not policy.why_cannot_stop(run, sender, Facts({viewer.person.id: access}))
        failure = run.record_failure or run.failure
        is_hopeless = failure is not None and failure.is_the_flows_fault
        allowed: dict[Literal["stop", "retry"], bool] = {
            "retry": run.status == Status.FAILED and access.role >= Role.WRITE and not is_hopeless,
            "stop": may_stop and not run.finished,
        }
        return [action for action, may in allowed.items() if may and self.repo_is_active]

    def _wait(self, wait: Wait) -> api.WaitView:
        return api.WaitView(id=self.run.id_of(wait), status=wait.outcome or "waiting", until=wait.until)

    def _hold(self, job: Job) -> api.HoldView | None:
        if job.hold is None or job is not self.run.open_job:
            return None
        message = plain_text(holds.why_it_waits(self.run) or "")
        # Only the teams that are being asked are known of a viewer, so others are checked when the override is sent.
        hold, login = job.hold, self.viewer.person.login.lower()
        override = [name for name in hold.override if "/" in name or name.lower() == login]
        return api.HoldView(kind=hold.kind, until=hold.until, behind=hold.behind, message=message, override_as=override)

    def _job(self, job: Job) -> api.JobView:
        ended_in = self.run.commit_with("job-ended", job)
        shown = (
            Shown(title=agent, path=results.result_path(job, agent), text=text) for agent, text in job.results.items()
        )
        return api.JobView(
            ticket=self.run.id_of(job),
            workflow=job.workflow,
            agents=job.agents,
            status=job.outcome or ("running" if job.actions_run else "queued"),
            actions_run_url=job.actions_run.url if job.actions_run else None,
            environment=job.environment,
            hold=self._hold(job),
            failure=[self._shown(job, text, ended_in) for text in results.why_it_failed(self.run, job)],
            results=[self._shown(job, result, ended_in) for result in shown],
            patches=[self._shown(job, patch, ended_in) for patch in patches.kept_by(self.run, job).values()],
            outputs=job.outputs,
            attachments=[self._shown(job, attached, ended_in) for attached in results.attached_by(job)],
        )

    def _context(self, ask: Ask) -> list[api.ShownText]:
        run, origin = self.run, self.run.origin
        notes = [
            (f"Decision: {results.visit_title(run, earlier)}", outcomes.in_full(earlier), self.links.card(run, earlier))
            for earlier in results.decisions_shown_by(run, ask)
        ]
        if origin.source_url and not ask.question:
            notes.append(("Started by", f"{origin.source_workflow} on {origin.source_ref}", origin.source_url))
        room = self.rooms.get(ask.number, _ROOM_IN_A_LIST)
        return [
            *(_fitted(title, Excerpt(text), url, room, is_markdown=False) for title, text, url in notes),
            *(self._shown(ask, shown, run.commit_with("asked", ask)) for shown in ask.shown),
        ]

    def _shown(self, visit: Ask | Job | Wait, shown: Shown, commit: str | None) -> api.ShownText:
        url, digest = self.links.recorded(self.run, shown.path, commit), shown.text.digest
        loaded = visit.number in self.rooms
        text = self.texts[digest] if loaded else Excerpt("", "", shown.text.size)
        room = self.rooms.get(visit.number, _ROOM_IN_A_LIST)
        fitted = _fitted(shown.title, text, url, room, is_markdown=shown.is_markdown)
        return fitted.model_copy(update={"digest": digest, "loaded": loaded})

    def _warnings(self, ask: Ask) -> list[str]:
        warnings = policy.obstacles(self.run, ask)
        if not self.repo_is_active:
            warnings.append(_INACTIVE)
        approved = results.last_approved_sha(self.run, ask)
        if approved and approved != ask.subject.sha and not ask.question:
            warnings.append(f"This is commit `{ask.subject.sha[:7]}`, and an earlier gate approved `{approved[:7]}`.")
        if (gate := self.run.origin.gate) and gate.changed:
            warnings.append(f"This gate asks again. {' '.join(gates.changes(gate))}")
        return [*warnings, *filter(None, [holds.why_asked_again(self.run, ask)])]


def _fitted(title: str, text: Excerpt, url: str, room: int, *, is_markdown: bool) -> api.ShownText:
    if text.left_out or len(text.head) > room:
        is_markdown = is_markdown and fits_as_markdown(text, room, most_lines=min(room // 2, 5000))
    fitting, was_cut = text.fit(room, as_markdown if is_markdown else str)
    return api.ShownText(title=title, text=fitting, is_markdown=is_markdown, truncated=was_cut, url=url)


def _value_of(given: Response) -> FieldValue | dict[str, FieldValue]:
    """The text of a review or an answer is stored as its note, though the API takes it as `value`."""
    return given.comment if given.value is None and given.action in ("submit", "answer") else given.value


def _labels_of(ask: Ask, given: Response) -> list[str]:
    picked = given.value if isinstance(given.value, list) else [given.value]
    if given.action == "check":
        labels = {str(number): text for number, text in enumerate(ask.approval.required or (), start=1)}
    elif given.action == "select":
        labels = {choice.value: choice.label for choice in choices_of(ask) or ()}
    else:
        return []
    return [labels.get(str(value), str(value)) for value in picked]


def _headline(ask: Ask) -> str | None:
    if ask.artifact is None:
        return None
    if ask.artifact.status == "approved" and ask.artifact.selected_option:
        choice = ask.responses[-1]
        return plain_text(f"{listed(list(map(code, _labels_of(ask, choice))))} chosen by {outcomes.who(choice)}")
    return plain_text(". ".join(filter(None, (outcomes.how_it_ended(ask), ask.cancelled_because))))


def choices_of(ask: Ask) -> list[api.Choice] | None:
    if ask.question:
        return [api.Choice(value=option, label=option) for option in ask.question.options] or None
    return [
        api.Choice(value=option.value, label=option.label or option.value) for option in ask.approval.options or ()
    ] or None
