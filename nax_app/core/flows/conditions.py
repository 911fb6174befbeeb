"""A step's `if`. It is parsed as it is written, so no value of a reference can change what is compared."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from nax_app.core.flows import references
from nax_app.core.flows.flow import Flow, Step

_CONDITION = re.compile(r"\$\{([^${}]*)\}(?:\s*(==|!=)\s*(.*))?")
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'|[“”]([^“”]*)[“”]|[‘’]([^‘’]*)[‘’]""")
# Without quotes, these are far more likely an attempt at an expression than a part of the text.
_LIKE_AN_EXPRESSION = re.compile(r"""[=<>&|"“”]|^['‘’]|\s(and|or)\s""", re.IGNORECASE)
_FORMS = "Write `${reference}`, `${reference} == text` or `${reference} != text`, or a list of those."


@dataclass(frozen=True)
class Condition:
    reference: str
    operator: str | None = None
    text: str = ""

    def holds_for(self, value: str) -> bool:
        value = value.strip()
        if self.operator is None:
            return value.lower() not in ("", "false", "0")
        return (value == self.text) == (self.operator == "==")


def parse(written: str) -> Condition:
    """Raise `ValueError` with advice if this is not a condition."""
    if "${{" in written:
        raise ValueError(f"`${{{{ … }}}}` works only in Actions. {_FORMS}")
    if not (match := _CONDITION.fullmatch(written.strip())):
        raise ValueError(f"`{written}` is not a condition. {_FORMS}")
    reference, operator, text = match.groups()
    if operator is None:
        return Condition(reference)
    if "${" in text:
        raise ValueError("A condition holds one reference, on its left. If several conditions must hold, list them.")
    if quoted := _QUOTED.fullmatch(text):
        return Condition(reference, operator, "".join(quoted.groups("")).strip())
    if not text:
        raise ValueError(f'`{operator}` needs a text after it. For an empty one, write `""`.')
    if _LIKE_AN_EXPRESSION.search(text):
        raise ValueError(f"`if` takes no expression. If `{text}` is the text to compare with, put it in quotes.")
    return Condition(reference, operator, text)


def mistakes(flow: Flow, step: Step) -> Iterator[str]:
    for written in step.if_ or ():
        try:
            parse(written)
        except ValueError as error:
            yield str(error)
        else:
            yield from references.mistakes(written, flow, has_ticket=False)
