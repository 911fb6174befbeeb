"""Flow and settings files: what loads, and what a mistake is told."""

import copy
import json
from datetime import timedelta
from textwrap import indent

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nax_app.core import limits
from nax_app.core.flows.documents import InvalidFile
from nax_app.core.flows.flow import Agent, Flow, HumanStep
from nax_app.core.flows.loading import load_flow, load_prompt, load_settings
from nax_app.core.flows.names import span
from nax_app.core.flows.references import substitute

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)
FOLDER = ".github/nax-flows/ship"


def load(text, suffix="yml", defaults=""):
    content = text if isinstance(text, bytes) else text.encode()
    return load_flow(f"{FOLDER}/flow.{suffix}", content, load_settings(defaults.encode()))


def problems(*arguments, **options):
    with pytest.raises(InvalidFile) as caught:
        load(*arguments, **options)
    return caught.value.problems


def assert_told(text, advice, suffix="yml"):
    """The line that ends in `#!` is the one to be named."""
    line = text[: text.index("#!")].count("\n") + 1
    found = problems(text.replace("#!", ""), suffix)
    assert {problem.file for problem in found} == {f"{FOLDER}/flow.{suffix}"}
    assert any(problem.line == line and advice in problem.message for problem in found), found


def gate(approval):
    return (
        f"steps:\n- id: gate\n  type: human\n  approval:\n{indent(approval, '    ')}\n"
        "- id: deploy\n  type: workflow\n  workflow: deploy.yml\n"
    )


def after_a_gate(step):
    return f"steps:\n- id: gate\n  type: human\n- id: second\n{indent(step, '  ')}\n"


def field(text):
    return f"mode: input\nfields:\n- key: size\n{indent(text, '  ')}"


CHOOSE = "mode: choose\noptions:\n- a\n"
WORKFLOW = "type: workflow\nworkflow: deploy.yml\n"
AGENT = "prompt: p.md\nagents: [codex]\n"


@pytest.mark.parametrize(("approval", "advice"), [
    ("aprovers: [mia] #!", "Did you mean `approvers`?"),
    ("prevent_self_approval: true #!", "Did you mean `preventSelfApproval`?"),
    ("preventSelfApproval: ture #!", "`true` or `false`"),
    ("mode: chose #!", "Did you mean `choose`?"),
    ("permission: read #!", "Use one of: `write`, `maintain`, `admin`."),
    ("count: two #!", "in digits"),
    ("count: 0 #!", "from 1 to 100"),
    ("count: 1.5 #!", "from 1 to 100"),
    ("approvers: [] #!", "needs at least 1"),
    ("approvers: #!\n#  - mia\ncount: 1", "`approvers` has no value. Give it one"),
    ("approvers: mia #!", "must be a list"),
    ("approvers:\n- mia raj #!", "not a GitHub login"),
    ("approvers:\n- @mia #!", "put quotes around"),
    ("approvers:\n- mia\n- '@Mia' #!", "appears twice"),
    ("approvers: [mia]\npermission: admin #!", "Keep one"),
    ("approvers: [mia]\napprovers: [raj] #!", "`approvers` is set twice. Remove one."),
    ("approvers: [mia, raj]\ncount: 3 #!", "Add approvers, or lower it."),
    ("count: all #!", "needs `approvers`"),
    ("mode: review\ncount: 2 #!", "Set `count: 1`"),
    ("timeout: PT24H #!", "`30m`, `1.5h` or `7d`"),
    ("timeout: 24 #!", "a number and a unit"),
    ("timeout: 1M #!", "a number and a unit"),
    ("timeout: 0s #!", "between one second and ten years"),
    ("onTimeout: stop #!", "needs a `timeout`"),
    ("remindEvery: 5s #!", "a minute apart"),
    ("escalate: #!\n  after: 1h", "`to` is missing. Add it."),
    ("timeout: 1h\nonTimeout: contnue #!", "Did you mean `continue`?"),
    (f"{CHOOSE}- b\ntimeout: 1h\nonTimeout: continue #!", "Name a step, or `stop`."),
    ("onApprove: deplyo #!", "Did you mean `deploy`?"),
    ("onReject: nowhere #!", "Use one of: `gate`, `deploy`, `stop`, `end`."),
    ("onRequestChanges: draft #!", "no step `draft`"),
    ("onSubmit: deploy #!", "does nothing in mode"),
    ("required: [Backup] #!", "use `checklist`"),
    ("mode: choose #!", "needs `options`"),
    (f"{CHOOSE}- A #!", "The option `A` appears twice"),
    (f"{CHOOSE}- value: b\n  next: deplo #!", "Did you mean `deploy`?"),
    (f"{CHOOSE}- {{value: stop, next: deploy}} #!", "always stops the run"),
    (f"{CHOOSE}- {{value: b, next: deploy}} #!\nmultiple: true", "Use `onApprove`."),
    ("mode: choose\nmultiple: true\noptions: [a, 'b, c'] #!", "Move the comma"),
    (field("type: select #!"), "needs `options`"),
    (field("type: number\ndefault: big #!"), "must be a number"),
    (field("default: {a: b} #!"), "`default` must be text"),
    (field("requird: true #!"), "Did you mean `required`?"),
    ("mode: 'approve #!\ncount: 2", "Add the closing quote."),
    ("mode: approve\ncount 2 #!\ntimeout: 1h", "Add the `:`"),
    ("mode: approve\ncount:\u00a02 #!\ntimeout: 1h", "no-break space"),
    ("mode: approve\n\tcount: 2 #!", "Indent with spaces"),
])  # fmt: skip
def test_a_mistake_in_an_approval(approval, advice):
    assert_told(gate(approval), advice)


@pytest.mark.parametrize(("step", "advice"), [
    ("type: humna #!", "Did you mean `human`?"),
    ("type: [human] #!", "not a type of step"),
    ("type: human\napprovers: [mia] #!", "belongs under `approval`"),
    ("type: human\napproval: #!", "has no value"),
    ("type: human\ninstructions: Ship ${ticket} #!", "refers to nothing"),
    ("type: human\nafter: [second] #!", "not an earlier step"),
    ("type: human\ninput:\n- step: gat #!", "Did you mean `gate`?"),
    ("type: human\nnotify: {onWait: {github: {labels: ['nax:approve']}}} #!", "App's own labels"),
    ("action: human-review\nreview: {approvers: [mia]} #!", "`review` is not a key here"),
    (f"{AGENT}approval: {{count: 2}} #!", "Set `type: human`"),
    (f"{AGENT}waitFor: human-approval #!", "`agent-results`"),
    (f"{AGENT}input: [{{step: second, results: human}}] #!", "Use `results: all`."),
    ("prompt: ../../secrets.md #!\nagents: [codex]", "without `..`"),
    ("prompt: p.md\nagents: [a, b]\npublish: pull-request #!", "takes one agent"),
    (f"{WORKFLOW}action: human-review #!", "`action` is not a key here"),
    (f"{WORKFLOW}next: gates #!", "Did you mean `gate`?"),
    (f"{WORKFLOW}ref: a..b #!", "not a branch or tag name"),
    (f"{WORKFLOW}inputs:\n  a: ${{steps.gat.comment}} #!", "Did you mean `steps.gate.comment`?"),
    (f"{WORKFLOW}inputs:\n  a: ${{steps.gate.selectedOption}} #!", "refers to nothing"),
    (f"{WORKFLOW}inputs:\n  a: ${{run.sha #!", "Add the `}`."),
    (f"{WORKFLOW}inputs:\n  a: ${{{{ github.sha }}}} #!", "works only in Actions"),
])  # fmt: skip
def test_a_mistake_in_a_step(step, advice):
    assert_told(after_a_gate(step), advice)


ONE_GATE = "steps:\n- id: gate\n  type: human\n"


@pytest.mark.parametrize(("text", "advice"), [
    ("#!", "such as `steps:`"),
    ("title: Ship\nsteps: [] #!", "needs at least 1"),
    (f"{ONE_GATE}- id: gate #!\n  type: human", "The step id `gate` appears twice"),
    (f"{ONE_GATE}- id: end #!\n  type: human", "another id"),
    (f"{ONE_GATE}- id: work #!\n  prompt: p.md", "Set `agents`"),
    (f"{ONE_GATE}- id: work #!", "no `prompt`"),
    (f"{ONE_GATE}--- #!\n{ONE_GATE}", "second document"),
    (f"{ONE_GATE}title: a\x07 #!", "control character"),
    (f"{ONE_GATE}startedBy: ci.yml@v[0-9] #!", "The only wildcards"),
    (f"{ONE_GATE}startedBy: acme/ci/plan.yml #!", "`owner/repo/.github/workflows/plan.yml@v1`"),
    (f"{ONE_GATE}startedBy: [ci] #!", "must be a file in `.github/workflows`"),
    (f"{ONE_GATE}notify:\n  onWait:\n    email: {{urlEnv: NAX_NOTIFY_URL}} #!", "Use one of: `github`, `webhook`"),
])  # fmt: skip
def test_a_mistake_in_the_file(text, advice):
    assert_told(text, advice)


def json_gate(approval):
    return (
        '{\n\t"steps": [\n\t\t{"id": "first", "type": "human"},\n\t\t{"id": "gate", "type": "human",\n'
        f'\t\t"approval": {{\n{approval}\n}}}}]}}'
    )


def toml_gate(approval):
    return (
        '[[steps]]\nid = "first"\ntype = "human"\n\n[[steps]]\nid = "gate"\ntype = "human"\n\n'
        f"[steps.approval]\n{approval}\n"
    )


@pytest.mark.parametrize(("key", "value", "advice"), [
    ("aprovers", ["mia"], "Did you mean `approvers`?"),
    ("count", "two", "in digits"),
    ("count", True, "in digits"),
    ("approvers", [], "needs at least 1"),
    ("timeout", "PT24H", "a number and a unit"),
    ("onReject", "frist", "Did you mean `first`?"),
    ("options", ["a", "a"], "appears twice"),
    ("count", 3, "cannot be reached"),
])  # fmt: skip
def test_json_and_toml_name_the_line_too(key, value, advice):
    other, others = ("approvers", '["mia"]') if key == "count" else ("count", "1")
    assert_told(json_gate(f'"{other}": {others},\n"{key}": {json.dumps(value)} #!'), advice, "json")
    assert_told(toml_gate(f"{other} = {others}\n{key} = {json.dumps(value)} #!"), advice, "toml")


@pytest.mark.parametrize(("suffix", "text", "advice"), [
    ("json", json_gate('"count": 2,\n"count": 1 #!'), "set twice"),
    ("json", json_gate('"approvers": null #!'), "has no value"),
    ("json", json_gate("'count': 2 #!"), "Use double quotes"),
    ("json", '{"steps": [\n{"id": "a", "type": "human"},\n{"id": "a", "type": "human"}]} #!', "twice"),
    ("json", '{"steps": [{"type": "human",\n"instructions": "${run.shaa}"}]} #!', "Did you mean `run.sha`?"),
    ("toml", toml_gate("count = 2\ncount = 1 #!"), "set each key once"),
    ("toml", toml_gate("approvers = #!"), "not valid TOML"),
    ("toml", toml_gate("timeout = 7d #!"), "Put quotes around text"),
    ("toml", toml_gate('[[steps]] #!\nid = "gate"\ntype = "human"'), "appears twice"),
    ("toml", toml_gate('[[steps]]\ntype = "human"\ninstructions = "${run.shaa}" #!'), "`run.sha`?"),
])  # fmt: skip
def test_mistakes_in_json_and_toml(suffix, text, advice):
    assert_told(text, advice, suffix)


def test_all_mistakes_of_a_kind_come_at_once():
    assert [str(problem).split()[0] for problem in problems(gate("count: two\ntimeout: PT24H"))] == [
        f"{FOLDER}/flow.yml:5:",
        f"{FOLDER}/flow.yml:6:",
    ]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12))
OVER_THE_LIMITS = {
    "size": ("yml", ONE_GATE + "#" * limits.FLOW_BYTES, "256 KB"),
    "steps": ("yml", "steps:\n" + "- type: human\n" * 201, "at most 200"),
    "options": ("yml", gate(f"mode: choose\noptions: {list(range(21))}"), "at most 20"),
    "alias bomb": ("yml", BOMB, "aliases expanded"),
    "long text aliased": ("yml", f"a: &a {'x' * 20_000}\nb: [{'*a, ' * 60}]", "aliases expanded"),
    "alias of itself": ("yml", "steps: &a [*a]", "20 levels"),
    "deep YAML": ("yml", "- " * 5000, "20 levels"),
    "deep JSON": ("json", "[" * 100_000, "20 levels"),
    "deep TOML value": ("toml", f"a = {'[' * 30}{']' * 30}", "20 levels"),
    "deep TOML key": ("toml", "a." * 5000 + "a = 1", "20 levels"),
    "half a surrogate pair": ("json", '{"title": "\\ud83d"}', "out of range"),
    "no such character": ("yml", 'title: "\\UFFFFFFFF"', "out of range"),
    "UTF-16": ("yml", ONE_GATE.encode("utf-16"), "Save it as UTF-8."),
}


@pytest.mark.parametrize(("suffix", "text", "advice"), OVER_THE_LIMITS.values(), ids=OVER_THE_LIMITS.keys())
def test_a_limit_is_named(suffix, text, advice):
    assert advice in problems(text, suffix)[0].message


def test_the_mistakes_of_any_file_fit_in_a_comment():
    names = ", ".join(f"{'x' * 2000}{number}" for number in range(100))
    assert len("\n".join(map(str, problems(after_a_gate(f"type: human\nafter: [{names}]"))))) < 30_000


@pytest.mark.parametrize(("suffix", "text"), [
    ("yml", gate("mode: choose\noptions: [yes, no, on, 1.10, 7, true]")),
    ("json", json_gate('"mode": "choose", "options": ["yes", "no", "on", 1.10, 7, true]')),
    ("toml", toml_gate('mode = "choose"\noptions = ["yes", "no", "on", 1.10, 7, true]')),
])  # fmt: skip
def test_options_stay_the_text_typed(suffix, text):
    options = load(text, suffix).step("gate").approval.options
    assert [option.value for option in options] == ["yes", "no", "on", "1.10", "7", "true"]


TITLE = "Выпуск 発売 إصدار 🚀"
ONE_FLOW = {
    "yml": f"title: {TITLE}\nsteps:\n- type: human\n  instructions: |\n   a\n   b\n  approval:\n   count: 2",
    "json": json.dumps(
        {"title": TITLE, "steps": [{"type": "human", "instructions": "a\nb\n", "approval": {"count": 2}}]},
        indent="\t",
    ),
    "toml": f'title = "{TITLE}"\n[[steps]]\ntype="human"\ninstructions="""\na\nb\n"""\napproval.count=2\n',
}


@pytest.mark.parametrize("suffix", ONE_FLOW)
@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n")], ids=["Unix", "Windows"])
def test_format_and_editor_make_no_difference(suffix, start, newline):
    flow = load(start + ONE_FLOW[suffix].replace("\n", newline), suffix)

    assert (flow.id, flow.title, flow.steps[0].instructions) == ("ship", TITLE, "a\nb\n")
    assert flow == load(ONE_FLOW["yml"])


def test_json_may_hold_characters_that_yaml_forbids():
    assert load('{"description": "a\x7fb", "steps": [{"type": "human"}]}', "json").description == "a\x7fb"


def test_steps_can_share_a_policy_through_an_anchor():
    flow = load(
        "steps:\n- type: human\n  approval: &two {approvers: [mia, raj], count: 2}\n"
        "- type: human\n  approval: {count: 1, <<: *two}\n"
    )
    assert (flow.steps[1].approval.approvers, flow.steps[1].approval.count) == (["mia", "raj"], 1)


@pytest.mark.parametrize(("text", "minutes"), [("30m", 30), ("1.5h", 90), ("2 Hours", 120), ("7d", 10_080)])
def test_lengths_of_time(text, minutes):
    assert span(text) == timedelta(minutes=minutes)


def test_a_substituted_value_is_not_scanned_again():
    assert substitute("${a} ${b}", {"a": "${b}", "b": "2"}.__getitem__) == "${b} 2"


STRICT = """\
steps:
- id: gate
  type: human
  approval:
    approvers: [mia, raj]
    count: 2
    preventSelfApproval: true
- id: deploy
  type: workflow
  workflow: deploy.yml
"""


def slips(text):
    """The text after each slip of the hand that leaves all its lines in place."""
    lines = text.split("\n")
    for index, line in enumerate(lines):
        key, colon, value = line.partition(":")
        for slipped in (
            *(line[spaces:] for spaces in (1, 2, 4) if line.startswith(" " * spaces)),
            *(margin + line for margin in (" ", "  ", "\t", "\u00a0")),
            *(key + ending for ending in (colon, ": ~", ': ""', ": []", ": {}", value, f" ={value}")),
            *(f"{typo}{colon}{value}" for typo in (key[:-1], f"{key}s", key.upper())),
            f"{key}:{value.strip()}",
            line[:-1],
        ):
            yield "\n".join([*lines[:index], slipped, *lines[index + 1 :]])


@pytest.mark.parametrize("defaults", ["", "approval: {permission: maintain, count: 1}"])
def test_no_slip_weakens_a_gate(defaults):
    intended = load(STRICT).steps[0].approval
    for text in slips(STRICT):
        try:
            first = load(text, defaults=defaults).steps[0]
        except InvalidFile:
            continue
        assert isinstance(first, HumanStep), text
        assert first.approval == intended, text


DEFAULTS = """\
approval: {approvers: [acme/leads], count: 2, preventSelfApproval: true, timeout: 3d}
notify: {onWait: {github: {assign: [repo], labels: [waiting]}}}
"""


def test_without_settings_a_gate_takes_one_writer():
    approval = load(ONE_GATE, defaults="# nothing yet\n").steps[0].approval
    assert (approval.permission, approval.count, approval.timeout) == ("write", 1, None)


def test_a_step_keeps_the_defaults_that_it_does_not_set():
    approval = load(gate("count: 1\ntimeout: 1h"), defaults=DEFAULTS).steps[0].approval

    assert (approval.count, approval.timeout) == (1, "1h")
    assert (approval.approvers, approval.prevent_self_approval) == (["acme/leads"], True)


def test_a_steps_permission_replaces_the_default_approvers():
    approval = load(gate("permission: admin"), defaults=DEFAULTS).steps[0].approval
    assert (approval.approvers, approval.permission, approval.count) == (None, "admin", 2)


@pytest.mark.parametrize("approval", ["approvers: [mia]", "mode: review"])
def test_a_default_count_that_a_step_cannot_meet_is_not_lowered(approval):
    [problem] = problems(gate(approval), defaults=DEFAULTS)
    assert "takes `count` from `.github/nax.yml`" in problem.message


def test_the_nearest_notify_replaces_a_whole_channel():
    steps = "steps:\n- type: human\n- type: human\n  notify: {onWait: {github: {assign: [step]}}}\n"

    def channels(text):
        found = [step.notify.on_wait.github for step in load(text, defaults=DEFAULTS).steps]
        return [(github.assign, github.labels) for github in found]

    assert channels(steps) == [(["repo"], ["waiting"]), (["step"], [])]
    assert channels(f"notify: {{onWait: {{github: {{assign: [flow]}}}}}}\n{steps}")[0] == (["flow"], [])


@pytest.mark.parametrize(("text", "advice"), [
    ("allowFork: true", "Did you mean `allowForks`?"),
    ("hitl: false", "keys and values"),
    ("approval: {approvers: }", "has no value"),
    ("approval: {onReject: deploy}", "belongs on a step"),
    ("approval: {approvers: [mia], permission: admin}", "Keep one"),
    ("stateBranch: .nax/workflows", "that git allows"),
    ("flowsDirs: [/etc]", "relative path"),
])  # fmt: skip
def test_a_mistake_in_the_settings_stops_every_flow(text, advice):
    [problem] = problems(ONE_GATE, defaults=f"workflow: agents.yml\n{text}")

    assert (problem.file, problem.line) == (".github/nax.yml", 2)
    assert advice in problem.message


NAX_FLOW = """\
id: dependency-audit
description:
disabled: yes
options: {branch: ~}
findings: {step: merge, adapter: review-consensus}
defaults:
  transport: netlify-api
  notify: False
  agents: claude, codex
  models: {claude: large, codex: auto}
steps:
  - prompt: ./prompts/scan.md
    type: issue
    submit: new-run
    efforts: {claude: high}
    waitFor: agent-results
    autoArchive: true
    isArchivable: false
  - id: compare
    prompt: prompts/compare.md
    agents:
      - {agent: claude, models: [small, medium], effort: low, label: Cheap}
      - gemini
  - id: challenge
    prompt: prompts/challenge.md
    action: comment
    submit: follow-up
    input: [{step: compare, results: peers}]
  - id: pause
    type: human-review
    submit: human-review
    waitFor: human-review
    agents: []
    review: {instructions: Read the reports., timeout: 1h, defaultAction: approve}
  - id: confirm
    action: human-review
    input: [{step: challenge, results: selected}]
  - id: merge
    prompt: prompts/merge.md
    input: [{step: confirm, results: all}]
"""


def test_a_flow_written_for_nax_loads():
    flow = load(NAX_FLOW)
    scan, compare, challenge, pause, confirm, _ = flow.steps

    assert (flow.id, flow.disabled) == ("dependency-audit", True)
    assert (scan.id, scan.prompt, scan.action) == ("step-1", "prompts/scan.md", "issue")
    assert scan.roster == [Agent(name="claude", model="large", effort="high"), Agent(name="codex")]
    assert [agent.key for agent in compare.roster] == ["claude-small-low", "claude-medium-low", "gemini"]
    assert challenge.roster == compare.roster
    assert (pause.type, pause.instructions, confirm.type) == ("human", "Read the reports.", "human")
    assert (pause.approval.timeout, pause.approval.on_timeout) == (None, "pause")


@pytest.mark.parametrize(("content", "prompt"), [
    ("\ufeff---\r\ntitle: Scan\r\n---\r\n\r\nScan it.\r\n---\r\nThen stop.\r\n", "Scan it.\n---\nThen stop."),
    ("---\nA rule, not front matter\n---\nScan it.", "---\nA rule, not front matter\n---\nScan it."),
    ("---\ntitle: a: b\ninstruction: Fix #1: fast,\n  and well\nx: y\n---\nGo.", "Fix #1: fast, and well\n\nGo."),
    ("---\r\ninstruction: 'It''s due'\r\n---\r\nScan it.", "It's due\n\nScan it."),
    ("---\ninstruction: |\n  One\n\n  Two\n---", "One\n\nTwo"),
    ('---\ninstruction: "Fast" wins\n---\nScan it.', '"Fast" wins\n\nScan it.'),
    ("---\ninstruction:\n---\ninstruction: in the body\n", "instruction: in the body"),
])  # fmt: skip
def test_a_prompt_keeps_only_the_instruction_of_its_front_matter(content, prompt):
    assert load_prompt("p.md", content.encode()) == prompt


def loads_or_is_refused(content, suffix):
    try:
        flow = load(content, suffix)
    except InvalidFile as invalid:
        found = invalid.problems
    else:
        assert Flow.model_validate_json(flow.model_dump_json()) == flow
        return
    assert found
    assert all(problem.line >= 1 and problem.message for problem in found)


def slots(value):
    """Every place in the data where something else could stand."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


SOUND = [
    yaml.safe_load(text)
    for text in (
        NAX_FLOW,
        STRICT,
        gate(f"{CHOOSE}- {{value: b, next: end}}\nescalate: {{after: 1h, to: mia}}"),
        gate(field("type: multiselect\noptions: [s, m]\ndefault: [s]")),
        after_a_gate(f"{WORKFLOW}inputs: {{a: '${{run.sha}}'}}\nnotify: {{onWait: {{github: {{}}}}}}"),
    )
]
words = st.sampled_from(["", "human", "all", "stop", "${", "type", "steps", "default", "approval", "<<"])
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | words | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=3,
)


@seeded
@given(st.sampled_from(SOUND), st.integers(0, 999), junk)
def test_any_value_in_any_place_loads_or_is_refused(sound, place, value):
    data = copy.deepcopy(sound)
    places = list(slots(data))
    holder, key = places[place % len(places)]
    holder[key] = value
    loads_or_is_refused(json.dumps(data), "json")


@seeded
@given(
    st.sampled_from([*ONE_FLOW.items(), ("yml", STRICT)]),
    st.integers(0, 160),
    st.integers(0, 5),
    st.binary(max_size=3) | st.text("\n\t -:[]{}&*!?|>%\"'\\.=#<", max_size=4).map(str.encode),
)
def test_any_damaged_file_loads_or_is_refused(sample, position, lost, added):
    suffix, content = sample[0], sample[1].encode()
    loads_or_is_refused(content[:position] + added + content[position + lost :], suffix)
