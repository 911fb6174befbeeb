"""Reads what was said on an issue before a run started there, for the prompts of its agents."""

import asyncio

from nax_app.core import commands, limits
from nax_app.core.excerpts import Excerpt
from nax_app.core.flows.flow import AgentStep, Flow
from nax_app.core.state.values import Discussion, Origin, Remark, Role
from nax_app.github import access, issues
from nax_app.github.payloads import Issue
from nax_app.github.repo import RepoClient

_LIKELY_WRITERS = ("OWNER", "MEMBER", "COLLABORATOR")


async def added_to(origin: Origin, api: RepoClient, issue: Issue, flow: Flow) -> Origin:
    """Only writers are heard, because anyone can comment on a public issue and an agent acts on what it reads."""
    has_comments = issue.comments > (1 if origin.via == "comment" else 0)  # the command itself is one of them
    if not has_comments or not any(isinstance(step, AgentStep) for step in flow.steps):
        return origin
    newest_first = [
        (comment.user.person, comment)
        for comment in reversed(await issues.comments(api, issue.number))
        if comment.user and comment.user.is_person and comment.created_at <= origin.at
        if comment.body.strip() and not isinstance(commands.parse(comment.body), commands.Command)
    ]
    # The association proves nothing, but it keeps a crowd of strangers from using up the look-ups.
    likely_first = sorted(newest_first, key=lambda said: said[1].author_association not in _LIKELY_WRITERS)
    people = list({person.id: person for person, _ in likely_first}.values())[: limits.DISCUSSION_AUTHORS]
    found = await asyncio.gather(*(access.access_of(api, person, []) for person in people))
    writers = {person.id for person, one in zip(people, found, strict=True) if one.role >= Role.WRITE}

    kept: list[Remark] = []
    room = limits.DISCUSSION_CHARACTERS
    for person, comment in newest_first:
        if person.id not in writers:
            continue
        text = str(Excerpt(comment.body.strip()).cut(limits.DISCUSSION_CHARACTERS // 2))
        room -= len(text)
        if room < 0 or len(kept) == limits.DISCUSSION_COMMENTS:
            break
        kept.insert(0, Remark(by=person.login, text=text))
    discussion = Discussion(comments=kept, left_out=len(newest_first) - len(kept))
    return origin.model_copy(update={"discussion": discussion}) if newest_first else origin
