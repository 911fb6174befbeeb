"""Random histories of a run, judged by a model of the policy that shares no code with the core."""

import json
import os
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from nax_app.core.commands import parse
from nax_app.core.flows.loading import load_flow, load_settings
from nax_app.core.rules import dispatch, events, lifecycle, machine
from nax_app.core.state import record, results
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Access, FlowSnapshot, Origin, Person, Pull, Role, Text
from nax_app.core.state.visits import ActionsRun, ApproverLookup, Card, Question

ROLES = {
    "mia": Role.ADMIN,
    "raj": Role.MAINTAIN,
    "ana": Role.WRITE,
    "lee": Role.WRITE,
    "starter": Role.ADMIN,
    "author": Role.WRITE,
    "reader": Role.READ,
    "stranger": Role.NONE,
}
PEOPLE = {login: Person(id=number, login=login) for number, login in enumerate(ROLES, start=1)}
TEAM = "acme/ops"
KEY, REPO, RESULT = b"key", 7, "The plan."
# Going back to the gate keeps a history alive after its first approval.
DEPLOY = {
    "id": "deploy",
    "type": "workflow",
    "workflow": "deploy.yml",
    "inputs": {"sha": "${run.sha}"},
    "next": "gate",
}
DRAFT = {"id": "draft", "prompt": "draft.md", "agents": ["codex"]}


def gate(step_id="gate", **approval):
    return {"id": step_id, "type": "human", "approval": approval}


def stop(sender):
    return events.Respond(sender, parse("/nax stop"))


FLOWS = {
    "two writers": [gate(count=2, preventSelfApproval=True, timeout="1h", remindEvery="20m"), DEPLOY],
    "a person and a team": [gate(approvers=["Mia", TEAM], count="all"), DEPLOY],
    "two gates": [
        gate("first", approvers=["ana", "reader", TEAM], count=2),
        gate(permission="maintain", timeout="1h", onTimeout="stop"),
        DEPLOY | {"next": "first"},
    ],
    "change requests": [DRAFT, gate(preventSelfApproval=True, onRequestChanges="draft"), DEPLOY],
    "checklist": [gate(mode="checklist", required=["a", "b"], timeout="1h", onTimeout="continue"), DEPLOY],
    "choice": [gate(mode="choose", options=["go", "stop"], approvers=[TEAM]), DEPLOY | {"next": "end"}],
}
PASSING = {"checklist": ["check all", "approve"], "choose": ["choose go"]}
COMMANDS = [
    "approve",
    "check 1",
    "changes once more",
    "answer yes",
    "choose go",
    "reject too risky",
    "choose 2",
]

logins = st.sampled_from(list(PEOPLE))
crowds = st.lists(logins, min_size=1, max_size=3) | st.permutations(list(PEOPLE)).map(lambda all_: all_[:5])
mostly = st.sampled_from([True, True, True, False])


class History(RuleBasedStateMachine):
    """Plays GitHub, the people and the reconciler. Each event goes through `send`, which judges it."""

    def __init__(self, steps, reached):
        super().__init__()
        self.steps, self.reached = steps, reached
        self.policies = {step["id"]: step["approval"] for step in steps if "approval" in step}
        self.now = datetime(2026, 3, 2, tzinfo=UTC)
        self.roles, self.members = dict(ROLES), {"mia", "raj", "lee"}
        self.head, self.pushes = "sha-0", 0
        self.sent, self.branch, self.texts = [], {}, {Text.of(RESULT).digest: RESULT}
        self.failures_seen, self.superseded_at, self.pull_closed_at = [], None, None
        # By ask number:
        self.cards, self.edited, self.voters, self.givers, self.ticks, self.artifacts = (
            {},
            set(),
            {},
            {},
            {},
            {},
        )
        self.approved = {}  # job number to whether people had let its commit through
        self.last_approved = None  # the commit, if the last gate to end was approved
        self.cleared = {}  # step id to the commit that its gate let through

        repo = load_settings(b"agents: {codex: codex exec}")
        flow = load_flow("ship/flow.json", json.dumps({"steps": steps}).encode(), repo)
        source = FlowSnapshot(
            folder="ship", default_branch="main", flow=flow, settings=repo, prompts={"draft.md": "Go"}
        )
        origin = Origin(
            starter=PEOPLE["starter"],
            pull_author=PEOPLE["author"],
            at=self.now,
            via="comment",
            repo_id=REPO,
            key="production",  # only a run with a key is ever superseded
        )
        self.run = lifecycle.start("ship-1", origin, source, self.head, Pull(number=1, head=self.head), self.now)
        self.newer = lifecycle.start("ship-2", origin, source, self.head, None, self.now)

    # People

    def sender(self, login, via="comment"):
        # Nothing else takes time, so the next card shares its second with the comment that led to it.
        self.now += timedelta(seconds=1)
        return events.Sender(PEOPLE[login], via, self.now)

    def say(self, login, text, via="comment"):
        ask_id = self.run.id_of(self.run.asks[-1]) if via == "api" and self.run.asks else None
        self.send(events.Respond(self.sender(login, via), parse(f"/nax {text}"), ask_id))

    @rule(who=crowds, via=st.sampled_from(["comment", "api"]), wait=mostly)
    def people_agree(self, who, via, wait):
        if wait:
            self.reconciler_catches_up()
        ask = self.run.open_ask
        texts = PASSING.get(ask and ask.approval.mode, ["answer yes" if ask and ask.question else "approve"])
        for login in who:
            for text in texts:
                self.say(login, text, via)

    @rule(who=crowds)
    def comments_are_sent_twice(self, who):
        for login in who:
            self.reconciler_catches_up()
            self.say(login, "approve")
            comment = self.sent[-1]
            self.reconciler_catches_up()
            self.send(comment)

    @rule(who=logins, text=st.sampled_from(COMMANDS), wait=mostly)
    def someone_comments(self, who, text, wait):
        if wait:
            self.reconciler_catches_up()
        self.say(who, text)

    @rule(giver=logins, taker=logins, then=crowds)
    def someone_delegates(self, giver, taker, then):
        self.reconciler_catches_up()
        self.send(events.Delegate(self.sender(giver), taker, PEOPLE[taker]))
        self.people_agree([giver, taker, *then], "comment", wait=False)

    @rule(who=logins, act=st.sampled_from([stop, events.Retry, events.IssueClosed]))
    def someone_steers_the_run(self, who, act):
        self.send(act(self.sender(who)))

    @rule(back=st.integers(1, 2), via=st.sampled_from(["api", "comment"]))
    def someone_retries_a_failure_that_they_saw(self, back, via):
        self.job_goes_on("failure")
        if self.run.failure_id not in (None, *(seen for seen, _ in self.failures_seen)):
            self.failures_seen.append((self.run.failure_id, self.sender("mia", via)))
        for seen, sender in self.failures_seen[-back:]:
            was_current = seen == self.run.failure_id
            refused = self.send(events.Retry(sender, seen if sender.via == "api" else None)).refusal
            assert refused or was_current

    @rule(conclusion=st.sampled_from(["success", "cancelled"]), act=st.sampled_from(["stop", "supersede"]))
    def the_run_is_ended_during_a_deploy(self, conclusion, act):
        job = self.run.open_job
        if not (job and job.step_id == "deploy" and self.run.status == Status.RUNNING):
            return
        ticket = self.run.id_of(job)
        self.commit(accepted=True)
        self.send(events.Sending(ticket))
        self.send(events.Dispatched(ticket, ActionsRun(id=job.number, url="url")))
        self.send(stop(self.sender("starter", "operator")) if act == "stop" else events.Superseded(self.newer.id))
        self.superseded_at = len(self.run.visits) if act == "supersede" else None
        self.send(events.JobEnded(ticket, job.number, conclusion))
        assert (self.run.visits[job.number - 1].outcome == "succeeded") == (conclusion == "success")
        assert self.run.finished or conclusion != "success"
        self.reached[act] += 1

    @rule(who=logins, role=st.sampled_from(Role), member=st.booleans(), a_voter=st.booleans())
    def access_changes(self, who, role, member, a_voter):
        if a_voter and (ask := self.run.open_ask) and ask.votes:
            who = ask.votes[0].by
        self.roles[who] = role
        self.members = self.members | {who} if member else self.members - {who}

    def teardown(self):
        """A stop cuts a history short, so few of the random ones come late in a run."""
        self.roles["mia"] = Role.ADMIN
        self.send(stop(self.sender("mia")))
        assert self.run.finished

    # GitHub

    @rule(delivered=st.booleans())
    def someone_pushes(self, delivered):
        self.reconciler_catches_up()
        self.pushes += 1
        self.head = f"sha-{self.pushes}"
        if delivered:
            self.send(events.PullChanged(1, self.head))

    @precondition(lambda self: len(self.run.visits) > 2)  # it cuts a history short
    @rule(delivered=st.booleans())
    def the_pull_request_is_closed(self, delivered):
        self.now += timedelta(seconds=1)
        self.pull_closed_at = self.now
        if delivered:
            self.send(events.PullChanged(1, self.head, self.now))

    @rule()
    def github_refuses_the_card(self):
        if (ask := self.run.open_ask) and not ask.card:
            self.send(events.CardRefused(self.run.id_of(ask), "The issue is locked."))
            assert self.run.status == Status.FAILED
            self.send(events.Retry(self.sender("mia", "operator")))

    @rule(delivered=st.booleans())
    def someone_edits_the_card(self, delivered):
        self.reconciler_catches_up()
        if (ask := self.run.open_ask) and ask.card:
            self.edited.add(ask.number)
            if delivered:
                self.send(events.CardEdited(ask.card.comment_id))

    @rule(minutes=st.sampled_from([61, 25]), noticed=mostly, pushed=st.booleans())
    def time_passes(self, minutes, noticed, pushed):
        self.reconciler_catches_up()
        if pushed:
            self.someone_pushes(delivered=False)
        self.now += timedelta(minutes=minutes)
        if noticed:
            self.send(events.Tick())

    @rule(back=st.integers(1, 12))
    def an_earlier_event_comes_again(self, back):
        if self.sent:
            self.send(self.sent[-min(back, len(self.sent))])

    # The reconciler and the jobs

    @rule(accepted=st.booleans())
    def commit(self, accepted):
        if not dispatch.needs_commit(self.run):
            return
        if not accepted:
            self.send(events.RecordRefused("A ruleset forbids it."))
            return
        files = record.write(self.run, self.texts, KEY)
        assert not any(path.endswith("human.json") and path in self.branch for path in files)
        self.branch |= files
        restored, _ = record.read(self.branch, REPO, KEY)
        not_in_the_files = {"recorded": len(self.run.log), "recorded_at": None, "commits": {}}
        assert restored == self.run.model_copy(update=not_in_the_files)
        self.send(events.Recorded(len(self.run.log), "commit"))

    def reconciler_catches_up(self):
        if self.run.record_failure:
            self.send(events.Retry(self.sender("mia")))
        self.job_goes_on("success")
        self.commit(accepted=True)
        if (ask := self.run.open_ask) and ask.number not in self.cards:
            self.cards[ask.number] = self.now
            ids = {login: PEOPLE[login].id for login, role in self.roles.items() if role}
            self.send(events.ApproversLookedUp(self.run.id_of(ask), ApproverLookup(user_ids=ids)))
            self.send(events.CardShown(self.run.id_of(ask), Card(comment_id=ask.number, created_at=self.now)))

    @rule(fate=st.sampled_from(["success", "failure", "question", "refused", "unclear", "offline"]))
    def job_goes_on(self, fate):
        if not (job := self.run.open_job):
            return
        ticket, actions_run = self.run.id_of(job), ActionsRun(id=job.number, url="url")
        self.commit(accepted=True)
        if self.send(events.Sending(ticket)).refusal and not job.sends:
            return
        if fate == "refused":
            self.send(events.JobFailed(ticket, "No such workflow."))
        elif fate == "offline":
            self.send(events.NotSent(ticket, self.now))
        elif fate == "unclear":
            self.send(events.NotFound(ticket, timedelta(0)))
        else:
            self.send(events.Dispatched(ticket, actions_run))
            if job.claims:
                self.agent_works(ticket, actions_run, fate)
            self.send(events.JobEnded(ticket, actions_run.id, "success" if fate == "success" else "failure"))

    def agent_works(self, ticket, actions_run, fate):
        bot = Person(id=99, login="nax[bot]")
        job = events.JobIdentity(
            REPO,
            ".github/workflows/nax.yml",
            "refs/heads/main",
            "workflow_dispatch",
            bot,
            actions_run,
            1,
            "sha",
        )
        self.send(events.Claim(ticket, job, bot.login))
        report = {
            "success": {"results": {"codex": Text.of(RESULT)}, "excerpts": {"codex": RESULT}},
            "failure": {"failures": {"codex": "It crashed."}},
            "question": {"questions": (Question(agent="codex", text="Sure?"),)},
        }
        self.send(events.Report(ticket, job, **report[fate]))

    # The judge

    def send(self, event):
        self.sent.append(event)
        before, ask = self.run, self.run.open_ask
        if isinstance(event, events.Retry):
            event = replace(event, with_same_key=[before, self.newer] if self.superseded_at else [before])
        access = {
            PEOPLE[login].id: Access(role, frozenset({TEAM} if login in self.members else ()))
            for login, role in self.roles.items()
        }
        facts = events.Facts(
            access, self.head, self.pull_closed_at, card_intact=not (ask and ask.number in self.edited)
        )
        stored = before.model_dump_json()

        decision = machine.decide(before, event, facts, self.now)

        assert before.model_dump_json() == stored
        self.run = Run.model_validate_json(decision.run.model_dump_json())
        assert self.run == decision.run
        if any(entry.what == "job-ended" for entry in decision.entries):  # the only time that the server stores them
            self.texts |= self.run.causes
        if ask and not decision.refusal:
            self.remember(ask, event)
        if ask and not ask.question and (artifact := self.run.visits[ask.number - 1].artifact):
            self.judge_ending(ask, artifact, event)
        for visit in self.run.visits[len(before.visits) :]:
            self.judge_opening(visit)
        self.check_jobs_are_told_whether_they_were_approved()
        self.check_asks_end_once()
        self.check_failure_is_not_waiting()
        self.check_the_record_comes_first()
        return decision

    def remember(self, ask, event):
        if isinstance(event, events.Delegate):
            giver, givers = event.sender.person.login, self.givers.setdefault(ask.number, {})
            assert giver not in givers
            assert giver not in self.voters.get(ask.number, ())
            givers[event.taker.login] = giver
        elif isinstance(event, events.Respond) and not events.is_stop(event):
            if event.ask_id:
                assert event.ask_id == self.run.id_of(ask)
            elif event.sender.via == "comment":
                assert event.sender.at > self.cards[ask.number]
            if event.answer.verb == "check":
                ticked = {"1", "2"} if event.answer.text == "all" else {event.answer.text}
                self.ticks.setdefault(ask.number, set()).update(ticked)
            elif event.answer.verb == "approve" or event.answer.text == "go":
                self.voters.setdefault(ask.number, set()).add(event.sender.person.login)

    def judge_ending(self, ask, artifact, event):
        policy = self.policies[ask.step_id]
        self.reached[artifact.status] += 1
        self.last_approved = self.head if artifact.status == "approved" else None
        assert (artifact.approved_by is not None) == (artifact.status == "approved")
        if artifact.status == "approved":
            assert artifact.approved_by == event.sender.person.login
            assert ask.number not in self.edited
            assert self.has_quorum(policy, ask.number)
            assert len(self.ticks.get(ask.number, ())) == len(policy.get("required", ()))
        elif artifact.status == "timed-out":
            assert self.now >= self.cards[ask.number] + timedelta(hours=1)
        if artifact.status == "approved" or (artifact.status, policy.get("onTimeout")) == (
            "timed-out",
            "continue",
        ):
            assert artifact.subject.sha == self.head
            assert not self.pull_closed_at
            self.cleared[ask.step_id] = self.head

    def has_quorum(self, policy, number):
        givers, entries = self.givers.get(number, {}), policy.get("approvers")
        barred = {"starter", "author"} if policy.get("preventSelfApproval") else set()
        seats = {
            givers.get(voter, voter)
            for voter in self.voters.get(number, set()) - barred - set(givers.values())
            if voter not in givers or self.roles[voter] >= Role.WRITE
        } - barred

        def fits(login, entry):
            return self.roles[login] >= Role.READ and (
                login in self.members if entry == TEAM else login == entry.lower()
            )

        if policy.get("count") == "all":
            return any(all(map(fits, order, entries)) for order in permutations(seats, len(entries)))
        least = Role[policy.get("permission", "write").upper()]
        valid = [
            login
            for login in seats
            if (any(fits(login, entry) for entry in entries) if entries else self.roles[login] >= least)
        ]
        return len(valid) >= policy.get("count", 1)

    def judge_opening(self, visit):
        assert not self.superseded_at
        self.cleared.pop(visit.step_id, None)
        ids = [step["id"] for step in self.steps]
        assert all(step in self.cleared for step in ids[: ids.index(visit.step_id)] if step in self.policies)
        if visit.step_id == "deploy":
            assert visit.inputs == {"sha": self.cleared["gate"]}
            self.approved[visit.number] = self.last_approved == visit.inputs["sha"]
            self.reached["unapproved deploy"] += not self.approved[visit.number]
            self.reached["deploy"] += 1

    def check_jobs_are_told_whether_they_were_approved(self):
        for number, approved in self.approved.items():
            assert results.is_approved(self.run, self.run.visits[number - 1]) == approved

    def check_asks_end_once(self):
        endings = Counter(entry.visit for entry in self.run.log if entry.what == "decided")
        for ask in self.run.asks:
            assert endings[ask.number] == (ask.artifact is not None)
            assert ask.artifact or (ask is self.run.visits[-1] and not self.run.ending)
            if ask.artifact:
                self.artifacts.setdefault(ask.number, ask.artifact.model_dump_json())
        for number, artifact in self.artifacts.items():
            assert self.run.visits[number - 1].artifact.model_dump_json() == artifact

    def check_failure_is_not_waiting(self):
        turns = [entry.what for entry in self.run.log if entry.what in ("failed", "retried")]
        job_failed = getattr(self.run.visits[-1], "outcome", None) == "failed"
        if job_failed or turns[-1:] == ["failed"]:
            assert self.run.status not in (Status.AWAITING_HUMAN, Status.RUNNING)

    def check_the_record_comes_first(self):
        for job in self.run.jobs:
            if dispatch.next_move(self.run, job) == dispatch.Move.SEND:
                assert job is self.run.open_job
                assert len(json.loads(self.branch["run.json"])["visits"]) == job.number
                assert all(f"{ask.folder}/human.json" in self.branch for ask in self.run.asks)


@pytest.mark.parametrize("steps", FLOWS.values(), ids=FLOWS.keys())
def test_no_history_breaks_a_promise(steps):
    reached = Counter()
    run_state_machine_as_test(
        lambda: History(steps, reached),
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=30,
            stateful_step_count=20,
            # Shrinking takes up to five minutes a flow, and the same history fails again on a developer's machine.
            phases=[Phase.generate] if os.environ.get("CI") else list(Phase),
            suppress_health_check=list(HealthCheck),
        ),
    )
    # Histories that never get through the gate would keep every promise by doing nothing.
    assert reached["approved"]
    assert reached["deploy"]
    assert bool(reached["unapproved deploy"]) == (steps is FLOWS["checklist"])  # only it continues on a timeout
