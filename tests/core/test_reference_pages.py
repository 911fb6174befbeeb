"""The samples on the reference pages load, and the limits that those pages state are the real ones."""

import re
from pathlib import Path

from nax_app.core import limits
from nax_app.core.flows.loading import load_flow, load_settings

DOCS = Path(__file__).parents[2] / "docs"


def test_the_samples_for_agents_load_together():
    settings, flow, _ = re.findall(r"```yaml\n(.*?)```", (DOCS / "agents.md").read_text("utf-8"), re.DOTALL)

    agents = load_settings(settings.encode())
    loaded = load_flow("implement/flow.yml", flow.encode(), agents)

    assert [agent.name in agents.agents for agent in loaded.steps[0].roster] == [True]
    assert not any("\n" in line for line in agents.agents.values())


def test_the_stated_limits_are_the_real_ones():
    section = (DOCS / "flows.md").read_text("utf-8").partition("## Limits")[2].partition("## ")[0]

    assert [int(number) for number in re.findall(r"\d+", section)] == [
        limits.FLOW_STEPS,
        limits.VISITS_PER_STEP,
        limits.OPTIONS,
        limits.ATTEMPTS,
        limits.OUTPUTS,
        limits.OUTPUT_BYTES // 1024,
        limits.RESULT_BYTES // 1024**2,
    ]
