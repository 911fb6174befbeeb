"""Keys and step types from other tools are refused with a hint, and what the hint says to write loads."""

import re

import pytest

from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.foreign_keys import KEY_HINTS
from nax_app.core.flows.loading import load_flow, load_settings


def load(text):
    return load_flow("deploy/flow.yml", text.encode(), load_settings(None))


@pytest.mark.parametrize(
    ("step", "ours"),
    [
        ("type: humanApproval", "`type: human`"),
        ("type: humanDecision", "mode: choose"),
        ("type: humanInput", "mode: input"),
        ("humanReview: {title: Read it}", "mode: review"),
        ("type: cond", "`if`"),
        ("type: human, storeAs: context.notes", "`${steps.<id>.comment}`"),
        ("type: human, approverCount: 2", "count: 2"),
        ("type: human, approval: {approverCount: 2}", "count: 2"),
        ("type: human, contextFrom: context.summary", "`input: [{step: <id>}]`"),
        ("type: human, onApprove: ship", "belongs under `approval`"),
    ],
)
def test_the_refusal_names_our_key_on_the_right_line(step, ours):
    with pytest.raises(InvalidFile, match=rf"flow.yml:2: .*{re.escape(ours)}"):
        load(f"steps:\n  - {{id: gate, {step}}}\n")


def test_each_approval_block_in_a_hint_loads():
    blocks = set(re.findall(r"`(approval: .*?)`", " ".join(KEY_HINTS.values())))

    assert blocks
    for block in blocks:
        load(f"steps: [{{id: gate, type: human, {block}}}]")
