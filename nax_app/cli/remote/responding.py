"""`nax-app respond`. Only the verb is looked at here, to pick the route. The server reads the rest."""

from nax_app.cli.local.errors import USAGE
from nax_app.cli.local.screen import say, typed
from nax_app.cli.remote import showing, wording
from nax_app.cli.remote.client import Client
from nax_app.cli.remote.errors import CONFLICT, INVALID, RemoteError, print_json
from nax_app.core import commands
from nax_app.core.refusals import Refusal
from nax_app.core.state.run import run_id_in
from nax_app.text import api_models as api
from nax_app.text import refusals
from nax_app.text.markdown import plain_text


def respond(server: str | None, target: str, reply: str, as_json: bool) -> None:
    target, reply = typed(target), typed(reply)
    hint = f"`nax-app show {target}` lists the replies."
    if not reply.strip():  # an empty variable in a script must not pass for success
        raise RemoteError(USAGE, "USAGE", f"Give a reply, such as `approve`. {hint}")
    command = commands.parse_reply(reply)
    if isinstance(command, Refusal):
        said = wording.for_this_terminal(plain_text(refusals.explain(command)), target)
        raise RemoteError(INVALID, "INVALID_ACTION", said)
    if command.verb in ("status", "help"):
        showing.show(server, target, as_json)
        return
    try:
        done = _send(Client.signed_in(server), target, command, reply)
    except RemoteError as error:
        said = wording.for_this_terminal(str(error), target)
        raise error.reworded(f"{said} {hint}" if error.detail.code == "INVALID_ACTION" else said) from None
    if as_json:
        print_json(done)
    elif isinstance(done, api.OneRun):
        showing.show_standing(done.data)
    else:
        say(wording.for_this_terminal(done.data.message, done.data.id) or "Done.")


def _send(client: Client, target: str, command: commands.Command, reply: str) -> api.OneAccepted | api.OneRun:
    if command.verb == "retry":
        return client.retry(run_id_in(target) or target)
    if run_id_in(target):
        return client.respond(target, reply)
    if command.verb == "stop":
        return client.stop(target, command.text)
    return client.respond(_only_step(client.run(target).data), reply)


def _only_step(run: api.RunDetail) -> str:
    """Even one that has ended: the server's refusal then says who decided it."""
    steps = [visit.human_step.id for visit in run.timeline if visit.human_step]
    if len(steps) == 1:
        return steps[0]
    if steps:  # the newest may have replaced, or followed, the one that they read
        advice = f"Read `nax-app show {steps[-1]}`, and answer with that id."
        raise RemoteError(CONFLICT, "AMBIGUOUS_STEP", f"The run has asked more than once. {advice}")
    standing = wording.RUN_STANDINGS[run.status]
    raise RemoteError(CONFLICT, "NOT_WAITING", f"The run has asked nothing of a person. Its status is: {standing}.")
