"""What the App says to a command on an issue whose runs have to be named."""

import re
from collections.abc import Iterable, Mapping, Sequence

from nax_app.core.commands import ALL, Verb
from nax_app.core.rules.handles import handle_of
from nax_app.core.state.run import Run
from nax_app.text import outcomes, usage
from nax_app.text.links import Links
from nax_app.text.markdown import code, paragraphs

_ROOM = 50_000  # characters, which leaves a comment within GitHub's limit
SET_ASIDE = "The App cannot read this run at the moment. A command that names it is kept until the App can."


def what_to_type(verb: Verb, unknown: str | None, runs: Sequence[Run], set_aside: Iterable[str], links: Links) -> str:
    """`unknown` is a handle that was typed, and that no run has."""
    command = re.sub(r" \[.*\]", "", usage.COMMANDS[verb][0].removeprefix("/nax "))
    why = f"no run here is called {code(unknown[:100])}" if unknown else "a command here has to name its run"
    choices = {f"/nax {handle} {command}": state for handle, state in _states(runs, set_aside, links).items()}
    if len(choices) > 1:
        choices[f"/nax {ALL} {command}"] = "Each of them."
    return paragraphs(f"Nothing was done, because {why}. Comment one of these:", each(choices))


def status(runs: Sequence[Run], set_aside: Iterable[str], links: Links) -> str:
    advice = "To see how to answer one of these runs, put its name in `/nax <name> status`:"
    return paragraphs(advice, each(_states(runs, set_aside, links)))


def outcome_of_all(by_handle: Mapping[str, str]) -> str:
    return paragraphs("Here is the result for each run:", each(by_handle))


def each(texts: Mapping[str, str]) -> str:
    items: list[str] = []
    room = _ROOM
    for name, text in texts.items():
        item = f"- {code(name)}: {text}".replace("\n", "\n  ")
        if (room := room - len(item)) < 0:
            return paragraphs("\n".join(items), f"The other {len(texts) - len(items)} runs do not fit in this comment.")
        items.append(item)
    return "\n".join(items)


def _states(runs: Sequence[Run], set_aside: Iterable[str], links: Links) -> dict[str, str]:
    readable = {handle_of(run): outcomes.where_it_stands(run, links) for run in runs}
    return readable | dict.fromkeys(filter(None, set_aside), SET_ASIDE)
