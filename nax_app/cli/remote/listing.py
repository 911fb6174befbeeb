"""`nax-app inbox`."""

from nax_app.cli.local.screen import say
from nax_app.cli.remote import wording
from nax_app.cli.remote.client import Client
from nax_app.cli.remote.errors import print_json
from nax_app.text import api_models as api
from nax_app.text.markdown import moment


def wanted(everything: bool, answered: bool, overdue: bool, limit: int, offset: int) -> api.StepFilter:
    return api.StepFilter(
        status="ALL" if everything or answered else "PENDING",
        actionable=not (everything or answered),
        answered_by_me=answered,
        overdue=overdue,
        sort="due" if overdue else "newest",
        limit=limit,
        offset=offset,
    )


def inbox(server: str | None, asked: api.StepFilter, as_json: bool) -> None:
    found = Client.signed_in(server).steps(asked)
    if as_json:
        print_json(found)
        return
    total, skipped = found.meta.total if found.meta else len(found.data), asked.offset or 0
    if not found.data:
        say(f"--offset {skipped} is past the end: there are {total}." if total else _nothing(asked))
        return
    # Lines and not a table, which would fold the ids that are there to be copied.
    for step in found.data:
        say(f"{step.id}  {wording.one_line(step.title)}", "bold")
        say(f"  {wording.place(step.run)}")
        say(f"  {step.kind.capitalize()}, asked {moment(step.requested_at)}")
        say(f"  {wording.sentence(wording.standing(step))}\n", "red" if step.overdue else "")
    if (reached := skipped + len(found.data)) < total:
        say(f"{skipped + 1} to {reached} of {total}. For more, add `--offset {reached}`.")
    say(f"To see one:  `nax-app show {found.data[0].id}`")


def _nothing(asked: api.StepFilter) -> str:
    if asked.overdue:
        return "Nothing is overdue." if not asked.actionable else "Nothing that waits on you is overdue."
    if asked.answered_by_me:
        return "You have answered nothing yet."
    if asked.actionable:
        return "Nothing is waiting on you. `nax-app inbox --all` lists every step."
    return "There are no steps in the repositories that you can read."
