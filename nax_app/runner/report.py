"""`nax-app report`: ends an agent step after `claim`, or gives a workflow step outputs and attachments.

A workflow step still ends with its Actions run.
"""

from pathlib import Path

from nax_app.runner import actions, claim
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError
from nax_app.runner.protocol import Reported
from nax_app.runner.start import naming_the_input, read_attachments, read_pairs


def run(server: ServerClient, ticket: str, outputs: list[str], attach: list[str], status: str) -> None:
    if not ticket.strip():
        raise JobError("The job has no ticket, so the App did not dispatch it. Start it through its flow.")
    if claim.was_made(ticket.strip()):
        if outputs or attach:
            advice = "Remove them, and write to the `output-file` and `result-file` of `claim`."
            raise JobError(f"An agent step takes neither `outputs` nor `attach`. {advice}")
        claim.report(server, ticket.strip(), status)
        return
    if not (outputs or attach):
        advice = "Give an output as key=value, or a file to attach. For an agent step, run `claim` earlier in this job."
        raise JobError(f"There is nothing to report. {advice}")
    sent = {"outputs": read_pairs(outputs, "output"), "attachments": read_attachments([Path(path) for path in attach])}
    with naming_the_input({"attachments": "attach"}):
        reported = server.ticket(ticket.strip(), "outputs", sent, Reported)
    actions.log(f"The step has reported: {', '.join([*reported['outputs'], *reported['attachments']])}.")
