"""Permissions: who may start, stop or answer a run, when an ask has enough votes, and what a viewer may do.

A seat is the right to one vote. Each eligible person holds one and may hand it to a delegate. With `count: all`, every
entry of `approvers` must be filled by a different holder: a team is one entry.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from nax_app.core.refusals import Reason, Refusal
from nax_app.core.rules.events import Facts, Sender
from nax_app.core.state.run import Run, Status
from nax_app.core.state.values import Access, FlowSnapshot, Person, Role
from nax_app.core.state.visits import ApproverLookup, Ask, Response


def require_write(sender: Sender, facts: Facts) -> None:
    if not sender.trusted and facts.of(sender.person).role < Role.WRITE:
        raise Refusal(Reason.NO_ACCESS, permission="write")


def why_job_may_not_start(sender: Sender, facts: Facts) -> Refusal | None:
    """A bot has no role to check. `require_allowed_bot` judges it once the flow has been read."""
    if sender.person.is_bot or facts.of(sender.person).role >= Role.WRITE:
        return None
    return Refusal(Reason.ACTOR_HAS_NO_ACCESS, login=sender.person.login)


def require_allowed_bot(bot: Person, source: FlowSnapshot, *, from_fork: bool) -> None:
    own = source.flow.allow_actors
    allowed = own if own is not None else source.settings.allow_actors or []
    if bot.login.lower() not in map(str.lower, allowed):
        raise Refusal(Reason.ACTOR_HAS_NO_ACCESS, login=bot.login, bot="not in flow" if own is not None else "unlisted")
    if from_fork:  # anyone can have a bot push to their own fork, which makes it the actor
        raise Refusal(Reason.ACTOR_HAS_NO_ACCESS, login=bot.login, bot="on a fork")


def may_stop(run: Run, sender: Sender, facts: Facts) -> bool:
    if sender.trusted or facts.of(sender.person).role >= Role.WRITE:
        return True
    return run.open_ask is not None and _is_eligible(run.open_ask, sender.person, facts.of(sender.person))


def why_cannot_stop(run: Run, sender: Sender, facts: Facts) -> Refusal | None:
    """A deploy that is cut off half-way can do more harm than one that never began, so fewer people may stop it."""
    gate, job = _gate_of_deploy_under_way(run), run.open_job
    if gate is None or job is None or sender.trusted:
        return None if may_stop(run, sender, facts) else Refusal(Reason.NO_ACCESS, permission="write")
    person, access = sender.person, facts.of(sender.person)
    least_role = Role.WRITE if person.id == run.origin.starter.id else Role.ADMIN
    if access.role >= least_role or _is_eligible(gate, person, access):
        return None
    return Refusal(Reason.DEPLOY_UNDER_WAY, environment=job.environment, approval=gate.approval)


def _gate_of_deploy_under_way(run: Run) -> Ask | None:
    """An environment's gate stands just before its job, so it is the latest ask."""
    job = run.open_job
    if job is None or job.environment is None or not (job.possible_starts or job.may_have_started):
        return None
    return next(reversed(run.asks), None)


def teams_to_check(run: Run) -> list[str]:
    ask = run.open_ask or _gate_of_deploy_under_way(run)
    return ask.approval.named_teams if ask else []


def is_writer_or_approver(run: Run | None, person: Person, facts: Facts) -> bool:
    """Whether they can write to the repository, or are an approver of the run's latest ask."""
    latest = run.asks[-1:] if run else []
    access = facts.of(person)
    return access.role >= Role.WRITE or any(_is_eligible(ask, person, access) for ask in latest)


def why_cannot_answer(run: Run, ask: Ask, person: Person, facts: Facts) -> Refusal | None:
    holder = _holder_of_seat(ask, person)
    for delegation in ask.delegations:
        if delegation.giver.id == person.id:
            return Refusal(Reason.SEAT_GIVEN_AWAY, taker=delegation.taker.login)
    if holder.id != person.id and facts.of(person).role < Role.WRITE:
        return Refusal(Reason.NO_ACCESS, permission="write")
    if not _is_eligible(ask, holder, facts.of(holder)):
        if ask.approval.approvers:
            return Refusal(Reason.NOT_AN_APPROVER, approvers=ask.approval.approvers)
        return Refusal(Reason.NO_ACCESS, permission=ask.approval.permission)
    if _is_their_own(run, ask, person):
        return Refusal(Reason.SELF_APPROVAL)
    return None


def why_not_delegate(run: Run, ask: Ask, giver: Person, taker: Person | None, facts: Facts) -> str | None:
    """Return why the delegation is refused, if it is. The caller has checked that the giver holds a seat."""
    if not ask.approval.delegation:
        return "This step has `delegation: false`, so only its approvers can answer it."
    if _holder_of_seat(ask, giver).id != giver.id:
        return "This step was delegated to you, so you cannot delegate it again."
    if has_voted(ask, giver):
        return "You have already approved."
    if taker is None or facts.of(taker).role < Role.WRITE:
        return "A delegate needs write access to this repository."
    if _is_their_own(run, ask, taker):
        return "They started this run or wrote the pull request, and this step forbids self-approval."
    involved = {person.id for delegation in ask.delegations for person in (delegation.giver, delegation.taker)}
    if taker.id in involved or has_voted(ask, taker) or _is_eligible(ask, taker, facts.of(taker)):
        return "They are already an approver or part of a delegation, and one person counts only once."
    return None


def has_voted(ask: Ask, person: Person) -> bool:
    return any(vote.user_id == person.id for vote in ask.votes)


def next_vote_recounts(ask: Ask) -> bool:
    """Earlier voters are checked again when a vote may decide, or may compete for a team's seat."""
    approval = ask.approval
    return len(ask.votes) + 1 >= approval.votes_needed or (approval.count == "all" and bool(approval.named_teams))


def people_to_check(ask: Ask, sender: Person) -> list[Person]:
    """Return the people whose access the rules will need to know."""
    voters = [sender, *(vote.person for vote in ask.votes if next_vote_recounts(ask))]
    everyone = [*voters, *(_holder_of_seat(ask, voter) for voter in voters)]
    return list({person.id: person for person in reversed(everyone)}.values())


def seats_filled(ask: Ask, votes: list[Response], facts: Facts) -> int:
    if ask.approval.count != "all":
        return len(votes)
    holders = [_holder_of_seat(ask, vote.person) for vote in votes]
    return len(_largest_matching([_entries_for(ask, holder, facts.of(holder)) for holder in holders]))


def remember_teams(ask: Ask, person: Person, facts: Facts) -> None:
    """Teams change, so an audit could not find out later for which of them a person answered."""
    holder = _holder_of_seat(ask, person)
    if teams := [entry for entry in _entries_for(ask, holder, facts.of(holder)) if "/" in entry]:
        ask.teams_of = ask.teams_of | {person.id: teams}


def seats_of(ask: Ask, answers: list[Response]) -> list[str]:
    """Name, for each of these answers, the entry of `approvers` or the permission by which it counted."""
    approval = ask.approval
    entries = [_known_entries(ask, one.person) for one in answers]
    if approval.count == "all":
        filled = {voter: [entry] for entry, voter in _largest_matching(entries).items()}
        entries = [filled.get(voter, []) for voter in range(len(answers))]
    # An earlier release stored no teams.
    otherwise = " or ".join(approval.named_teams) if approval.approvers else f"{approval.permission} access"
    return [
        "operator" if answer.via == "operator" else " and ".join(named) or otherwise
        for answer, named in zip(answers, entries, strict=True)
    ]


def obstacles(run: Run, ask: Ask) -> list[str]:
    """List the reasons why the quorum may be unreachable. They are only reported, and never lower the quorum."""
    approval, survey = ask.approval, ask.survey
    if survey is None:
        return []
    found = [
        f"`{login}` is not a user who can read this repository."
        for login in approval.named_users
        if login.lower() not in survey.user_ids
    ]
    found += (
        f"The team `{team}` does not exist, or the App cannot see it."
        for team in approval.named_teams
        if team.lower() not in survey.team_sizes
    )
    if (seats := seats_available(run, ask)) < approval.votes_needed:
        found.append(f"There are too few approvers: this step needs {approval.votes_needed}, but has only {seats}.")
    return found


def seats_available(run: Run, ask: Ask) -> int:
    """Count the votes that the named approvers could give, once they have been looked up."""
    assert ask.survey
    people = (Person(id=user_id, login=login) for login, user_id in ask.survey.user_ids.items())
    teams = (min(size, 1) if ask.approval.count == "all" else size for size in ask.survey.team_sizes.values())
    return sum(not _is_their_own(run, ask, person) for person in people) + sum(teams)


def _holder_of_seat(ask: Ask, person: Person) -> Person:
    return next((given.giver for given in ask.delegations if given.taker.id == person.id), person)


def _is_eligible(ask: Ask, person: Person, access: Access) -> bool:
    if ask.approval.approvers:
        return access.role >= Role.READ and bool(_entries_for(ask, person, access))
    return access.role >= Role[ask.approval.permission.upper()]


def _entries_for(ask: Ask, person: Person, access: Access) -> list[str]:
    """Return the entries of `approvers` that name this person. A login means whoever had it when the ask opened."""
    user_ids = (ask.survey or ApproverLookup()).user_ids
    return [
        entry
        for entry in map(str.lower, ask.approval.approvers or ())
        if entry in access.teams
        or (user_ids[entry] == person.id if entry in user_ids else entry == person.login.lower())
    ]


def _is_their_own(run: Run, ask: Ask, person: Person) -> bool:
    return ask.approval.prevent_self_approval and any(author.id == person.id for author in run.origin.authors)


def _largest_matching(entries_by_voter: list[list[str]]) -> dict[str, int]:
    """Give as many voters as possible an entry of their own, and return the voter of each entry that is filled."""
    voter_in: dict[str, int] = {}

    def place(voter: int, tried: set[str]) -> bool:
        for entry in entries_by_voter[voter]:
            if entry not in tried:
                tried.add(entry)
                if entry not in voter_in or place(voter_in[entry], tried):
                    voter_in[entry] = voter
                    return True
        return False

    for voter in range(len(entries_by_voter)):
        place(voter, set())
    return voter_in


@dataclass(frozen=True)
class Viewer:
    """Someone who is signed in, with their access as it was at most a minute ago."""

    person: Person
    roles: Mapping[int, Role]  # by repository id
    teams: frozenset[str] = frozenset()

    @property
    def names(self) -> frozenset[str]:
        return frozenset((user_name(self.person.id), f"login:{self.person.login.lower()}", *self.teams))


@dataclass(frozen=True)
class Audience:
    least_role: Role | None = None  # where a role is enough
    seated: frozenset[str] = frozenset()
    barred: frozenset[str] = frozenset()  # they have voted, delegated, or may not approve their own work
    filled: frozenset[str] = frozenset()  # the teams for which another vote would add nothing

    def includes(self, viewer: Viewer, repo_id: int) -> bool:
        role = viewer.roles.get(repo_id, Role.NONE)
        has_seat = bool(self.seated & viewer.names) or (self.least_role is not None and role >= self.least_role)
        return has_seat and not self.barred & viewer.names


def user_name(user_id: int) -> str:
    return f"user:{user_id}"


def audience_of(run: Run, ask: Ask) -> Audience:
    if ask.artifact or run.status != Status.AWAITING_HUMAN:
        return Audience()
    approval, user_ids = ask.approval, (ask.survey or ApproverLookup()).user_ids
    logins, teams = map(str.lower, approval.named_users), frozenset(map(str.lower, approval.named_teams))
    filled = frozenset(team for team in teams if not _could_count(ask, [team]))
    seated = {
        *(user_name(user_ids[login]) if login in user_ids else f"login:{login}" for login in logins),
        *(teams - filled),
        *(
            user_name(given.taker.id)
            for given in ask.delegations
            if _could_count(ask, _known_entries(ask, given.giver))
        ),
    }
    authors = run.origin.authors if approval.prevent_self_approval else []
    barred = [*(vote.person for vote in ask.votes), *(given.giver for given in ask.delegations), *authors]
    least_role = None if approval.approvers else Role[approval.permission.upper()]
    return Audience(least_role, frozenset(seated), frozenset(user_name(person.id) for person in barred), filled)


def _could_count(ask: Ask, entries: list[str]) -> bool:
    """Return whether a vote for one of these entries would fill another seat. If none is known, it may."""
    if ask.approval.count != "all" or not entries:
        return True
    given = [_known_entries(ask, vote.person) for vote in ask.votes]
    return len(_largest_matching([*given, entries])) > len(_largest_matching(given))


def _known_entries(ask: Ask, person: Person) -> list[str]:
    """Return the entries of `approvers` that gave this person a seat when they answered or delegated."""
    return _entries_for(ask, _holder_of_seat(ask, person), Access(teams=frozenset(ask.teams_of.get(person.id, ()))))
