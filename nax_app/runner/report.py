"""`nax-app report`: gives a workflow step outputs and attachments. The step still ends with its Actions run."""

from pathlib import Path

from nax_app.runner import actions
from nax_app.runner.client import ServerClient
from nax_app.runner.errors import JobError
from nax_app.runner.protocol import Reported
from nax_app.runner.start import naming_the_input, read_attachments, read_pairs


def run(server: ServerClient, ticket: str, outputs: list[str], attach: list[str]) -> None:
    if not ticket.strip():
        raise JobError("The job has no ticket, so the App did not dispatch it. Start it through its flow.")
    if not (outputs or attach):
        raise JobError("There is nothing to report. Give an output as key=value, or a file to attach.")
    sent = {"outputs": read_pairs(outputs, "output"), "attachments": read_attachments([Path(path) for path in attach])}
    with naming_the_input({"attachments": "attach"}):
        reported = server.ticket(ticket.strip(), "outputs", sent, Reported)
    actions.log(f"The step has reported: {', '.join([*reported['outputs'], *reported['attachments']])}.")
