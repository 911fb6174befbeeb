"""`nax-app respond --operator`: answering from the server's host."""

from nax_app.cli import git
from nax_app.cli.console import fail, show_markdown
from nax_app.cli.host import with_services
from nax_app.core import commands
from nax_app.core.refusals import Refusal
from nax_app.engine.requests import operator
from nax_app.engine.saving import UnknownRun
from nax_app.text import refusals, replies
from nax_app.text.markdown import paragraphs, plain_text, quote
from nax_app.web.services import Services


def respond(run_or_ask_id: str, reply: str) -> None:
    """With no reply, shows what is asked."""
    command = commands.parse_reply(reply) if reply else None
    if isinstance(command, Refusal):
        fail(plain_text(refusals.explain(command)), 2)

    async def act(services: Services) -> tuple[str, bool]:
        run, repo = await services.db.read(operator.find, run_or_ask_id)
        links = services.engine.saver.links(repo)
        if command is None or command.verb == "status":
            question = run.open_ask.question if run.open_ask else None
            return paragraphs(quote(question.text, 20_000) if question else None, replies.status(run, links)), True
        decision = await operator.respond(services.engine, run_or_ask_id, command, git.account())
        return replies.for_decision(decision, links) or replies.status(decision.run, links), not decision.refusal

    try:
        said, done = with_services(act)
    except UnknownRun:
        fail(f"There is no run or step {run_or_ask_id} in this server's database.", 4)
    if not done:
        fail(plain_text(said))
    show_markdown(said)
