"""What a run needs in order to start, and what its steps are told, by the rules alone."""

import json
from datetime import UTC, datetime

import pytest

from nax_app.core.flows.loading import load_flow, load_settings
from nax_app.core.rules import lifecycle, steps
from nax_app.core.state import results
from nax_app.core.state.values import FlowSnapshot, Origin, Person
from nax_app.core.state.visits import Question

NOW = datetime(2027, 1, 5, tzinfo=UTC)
GATE = {"id": "gate", "type": "human"}
SHIP = {"id": "ship", "type": "workflow", "workflow": "deploy.yml"}


def started(flow, via="job", **origin):
    settings = load_settings(b"")
    loaded = load_flow("ship/flow.json", json.dumps(flow).encode(), settings)
    source = FlowSnapshot(folder="ship", default_branch="main", flow=loaded, settings=settings)
    came_from = Origin(starter=Person(id=1, login="mia"), at=NOW, via=via, **origin)
    return lifecycle.start("ship-1", came_from, source, "sha-0", None, NOW)


@pytest.mark.parametrize(("history", "approved"), [
    ([], False),
    (["approved"], True),
    (["rejected"], False),
    (["changes-requested"], False),
    (["timed-out"], False),
    (["approved", "rejected"], False),
    (["rejected", "approved"], True),
    (["approved", "job"], True),
    (["approved", "question"], True),
    (["question"], False),
    (["rejected", "question"], False),
    (["approved", "new commit"], False),
    (["approved", "new commit", "question"], False),
    (["approved", "new commit", "approved"], True),
])  # fmt: skip
def test_a_job_is_approved_only_by_the_last_gate_and_for_its_own_commit(history, approved):
    run = started({"steps": [SHIP, GATE]})
    for happened in history:
        if happened == "new commit":
            run.sha = "sha-1"
        elif happened == "job":
            steps.enter(run, "ship", NOW)
        elif happened == "question":
            steps.open_question(run, run.visits[0], Question(agent="coder", text="Go on?"), NOW)
            steps.close_ask(run, run.open_ask, "approved", NOW)
        else:
            steps.enter(run, "gate", NOW)
            steps.close_ask(run, run.open_ask, happened, NOW)
    steps.enter(run, "ship", NOW)

    assert results.is_approved(run, run.open_job) is approved
    assert not results.is_approved(run, run.jobs[0])
