"""The example flows load, and so do the samples in the reference."""

import re
from pathlib import Path

import pytest

from nax_app.core.flows.flow import Flow
from nax_app.core.flows.loading import load_flow, load_prompt, load_settings

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(ROOT.glob("fixtures/flows/*/flow.yml"))


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.parent.name)
def test_an_example_loads_with_its_prompts_and_survives_storage(path):
    flow = load_flow(path.as_posix(), path.read_bytes(), load_settings(None))

    assert flow.id == path.parent.name
    assert all(load_prompt(name, (path.parent / name).read_bytes()) for name in flow.prompt_paths)
    assert Flow.model_validate_json(flow.model_dump_json()) == flow


def test_the_samples_in_the_reference_load_together():
    flow, settings = re.findall(r"```yaml\n(.*?)```", page("flows.md"), re.DOTALL)

    loaded = load_flow("deploy/flow.yml", flow.encode(), load_settings(settings.encode()))

    assert loaded.steps[0].approval.prevent_self_approval
