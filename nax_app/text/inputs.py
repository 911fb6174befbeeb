"""Why the inputs of a start were refused, with an example for the way in which it was started."""

from nax_app.core.flows.inputs import FlowInput
from nax_app.core.forms import as_text
from nax_app.core.state.values import Via
from nax_app.text.markdown import code, inline, paragraphs
from nax_app.text.usage import describe_field


def refused(flow: str, declared: list[FlowInput], problems: dict[str, str], via: Via) -> str:
    if not declared:
        return f"The flow {code(flow)} declares no `inputs`, so nothing was started. Leave them out."
    by_key = {one.key: one for one in declared}
    lines = (
        f"- {code(key)}: {inline(problem, 700)}" + (_what_it_takes(by_key[key], problem) if key in by_key else "")
        for key, problem in problems.items()
    )
    needed = [one for one in declared if one.must_be_given or one.key in problems] or declared[:1]
    pairs = [f"{one.key}={example_value(one)}" for one in needed]
    advice = {
        "job": f"Give the action's `inputs` one on each line, such as {', '.join(map(code, pairs))}.",
        "api": f"Send inputs such as {', '.join(map(code, pairs))}.",
        "local": f"For example: {code(' '.join(['nax-app run', flow, *pairs]))}",
    }.get(via, f"For example, comment {code(' '.join(['/nax run', flow, *pairs]))}")
    return paragraphs("Nothing was started, because the inputs do not fit the flow.", "\n".join(lines), advice)


def example_value(declared: FlowInput) -> str:
    """Return a value that fits. No value can be guessed for a pattern, so that gets a placeholder."""
    default = as_text(declared.default)
    if written := declared.example or (default if len(default) <= 200 else ""):
        return written
    if declared.options:
        return declared.options[0]
    usual = {"number": "3", "boolean": "yes"}.get(declared.type)
    return usual if usual and not declared.pattern else f"<{declared.key}>"


def _what_it_takes(declared: FlowInput, problem: str) -> str:
    if problem != "It is required.":
        return ""
    kind = describe_field(declared.model_copy(update={"required": False, "label": None}))
    pattern = f" that matches {code(declared.pattern)}" if declared.pattern else ""
    return f" It takes {inline(kind, 400)}{pattern}."
