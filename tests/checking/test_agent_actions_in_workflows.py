"""The manual's workflow for other agents' actions passes the checks, and each likely mistake in it is found."""

import re
import textwrap
from pathlib import Path

import pytest

from nax_app.core.flows import agent_actions
from nax_app.core.flows.documents import read_workflow_document

ROOT = Path(__file__).parents[2]
[STEPS] = re.findall(r"```yaml\n(- id: nax\n.*?)```", (ROOT / "docs" / "agents.md").read_text(), re.DOTALL)
TEMPLATE = (ROOT / "nax_app" / "templates" / "workflows" / "nax.yml").read_text()
# The manual has these steps replace the template's last one.
EXAMPLE = TEMPLATE[: TEMPLATE.index("      - uses: OWNER/nax-app")] + textwrap.indent(STEPS, " " * 6)
CLAUDE, CODEX = "allowed_bots: YOUR-APP[bot]", "allow-bot-users: YOUR-APP[bot]"


@pytest.mark.parametrize(
    ("old", "new", "login", "says"),
    [
        ("", "", None, None),
        ("", "", "your-app[bot]", None),
        (CLAUDE, "", None, "`allowed_bots`"),
        (CLAUDE, "allowed_bots: '*'", "your-app[bot]", None),
        (CLAUDE, "allowed_bots: ${{ vars.BOT }}", "your-app[bot]", None),
        (CLAUDE, "allowed_bots: renovate, Your-App", "your-app[bot]", None),
        (CLAUDE, "allowed_bots: renovate", "your-app[bot]", "Add `your-app[bot]`"),
        (CODEX, "allow-bots: true", None, "`allow-bot-users`"),
        (CODEX, "allow-bot-users: '*'", None, "`allow-bot-users`"),
        (CODEX, "allow-users: mia", None, "`allow-bot-users`"),
        (CODEX, "allow-users: '*'", None, None),
        ("report:", "verify:", None, "No `report`"),
    ],
)
def test_the_example_with_one_change(old, new, login, says):
    workflow = read_workflow_document("nax.yml", EXAMPLE.replace(old, new).encode())
    found = [*agent_actions.refusing_the_app(workflow, login), *agent_actions.claims_without_a_report(workflow)]
    assert [says in message for _, message in found] == [True] * bool(says)
