"""Evaluates the expressions of an Actions workflow as far as their values are known. None stands for "unknown"."""

import ast
import re
from collections.abc import Mapping
from typing import Any

Value = str | bool | None
Known = Mapping[str, Value]  # by lower-case name, such as `steps.a.outcome`, `steps.a.outputs.*` or `success()`

EXPRESSION = re.compile(r"\$\{\{((?:(?!\}\}|\$\{\{).)*)\}\}", re.DOTALL)

_NAME = r"[a-z_][\w.*-]*"
_TOKEN = re.compile(
    rf"(?P<text>'(?:[^']|'')*')|(?P<name>{_NAME}(?:\(\))?)(?P<call>\s*\()?|&&|\|\||[!=<>]=|-?\d[\w.]*|\S"
)
_PROPERTY_OF_A_RESULT = re.compile(r"(?<=[)\]])\.[\w.*-]+")
_OPERATORS = {"&&": "and", "||": "or", "!": "~"}  # `~` binds as tightly as `!` does in Actions, unlike `not`
_STATUS_FUNCTION = re.compile(r"\b(?:success|failure|always|cancelled)\(\)", re.IGNORECASE)


def names_in(text: Any) -> set[str]:
    return set(re.findall(_NAME, _dotted(str(text))))


def look_up(name: str, known: Known) -> Value:
    return known.get(name, known.get(f"{name.rpartition('.')[0]}.*"))


def text_of(written: Any, known: Known) -> str | None:
    """Evaluate an input or an output. Actions makes text of it, in lower case here."""
    text = str(written or "").strip()
    if whole := EXPRESSION.fullmatch(text):
        value = _evaluate(whole[1], known)
        return None if value is None else str(value).lower()
    return None if "${{" in text else text.lower()


def is_only_text(condition: Any) -> bool:
    """Anything outside `${{ }}`, even a final line break, makes an `if` a text, which counts as true."""
    return "${{" in str(condition) and not EXPRESSION.fullmatch(str(condition))


def holds(condition: Any, known: Known) -> bool | None:
    """Evaluate an `if`, which includes `success()` unless it calls a status function itself."""
    text = "true" if is_only_text(condition) else EXPRESSION.sub(r"\1", str(condition or "true"))
    if not known["success()"] and not _STATUS_FUNCTION.search(str(condition)):
        return False
    value = _evaluate(text, known)
    return None if value is None else bool(value)


def _dotted(text: str) -> str:
    return re.sub(r"\['([\w-]+)'\]", r".\1", text.lower())


def _evaluate(expression: str, known: Known) -> Value:
    """The grammar is close enough to Python's to borrow its parser. Nothing is executed."""

    def in_python(token: re.Match[str]) -> str:
        if token["text"]:
            return repr(token["text"][1:-1])
        if token["call"]:
            return "fromjson(" if token["name"] == "fromjson" else "other("
        if name := token["name"]:
            return repr(look_up(name, {"true": True, "false": False, "always()": True, **known}))
        return "None" if token[0].lstrip("-")[:1].isdigit() else _OPERATORS.get(token[0], token[0])

    source = " ".join(map(in_python, _TOKEN.finditer(_PROPERTY_OF_A_RESULT.sub("[0]", _dotted(expression)))))
    try:
        return _value(ast.parse(source, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two mean "nested too deeply"
        return None


def _value(node: ast.expr) -> Value:
    match node:
        case ast.Constant(value=str() | bool() as constant):
            return constant
        case ast.UnaryOp(op=ast.Invert(), operand=operand):
            return None if (value := _value(operand)) is None else not value
        case ast.Call(func=ast.Name(id="fromjson"), args=[argument]):
            return {"true": True, "false": False}.get(str(_value(argument)))
        case ast.BoolOp(op=operator, values=operands):
            values = [_value(operand) for operand in operands]
            decisive = (value for value in values if value is not None and bool(value) == isinstance(operator, ast.Or))
            return next(decisive, None if None in values else values[-1])
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq() as comparison], comparators=[right]):
            sides = _value(left), _value(right)
            if None in sides:
                return None
            # Actions compares a text and a boolean as numbers, so '' equals false, and 'true' does not equal true.
            return (sides[0] == sides[1] or set(sides) == {"", False}) == isinstance(comparison, ast.Eq)
    return None
