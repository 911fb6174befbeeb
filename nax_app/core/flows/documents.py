"""Reads YAML, JSON or TOML into plain data that remembers its lines, so that each problem can name one.

Every scalar stays the text that was typed, so `no` and `1.10` survive as options. The models convert
the few keys that are numbers or switches.
"""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import yaml

from nax_app.core import limits

Location = tuple[str | int, ...]

MOST_PROBLEMS = 30
_LONGEST_MESSAGE = 600


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int
    message: str

    def __post_init__(self) -> None:
        # A message quotes what was typed, and all of a file's messages must fit in one comment.
        if len(self.message) > _LONGEST_MESSAGE:
            half = _LONGEST_MESSAGE // 2
            object.__setattr__(self, "message", f"{self.message[:half]}…{self.message[-half:]}")

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class InvalidFile(Exception):
    def __init__(self, *problems: Problem) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


_NOTHING = ("", "~", "null", "Null", "NULL")
_TOML_KEY_PART = r"""[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.)*"|'[^'\n]*')[ \t]*"""
_DEEP_TOML_KEY = re.compile(rf"(?:^|[\[{{,])(?:{_TOML_KEY_PART}\.){{{limits.FLOW_DEPTH}}}", re.MULTILINE)
# JSON allows these as they are, where YAML refuses them or reads a new line.
_NOT_YAML = re.compile("[\t\x7f-\x9f\u2028\u2029\ufffe\uffff]")
# JSON writes an emoji as two escapes, which libyaml refuses. A noncharacter stands in for their backslashes.
_ESCAPED_PAIR = re.compile(r"\\(u[dD][89abAB][0-9a-fA-F]{2})\\(u[dD][c-fC-F][0-9a-fA-F]{2})")
_HIDDEN_PAIR = re.compile(_ESCAPED_PAIR.pattern.replace("\\\\", "\ufdd0"))
_MOST_TAG_DIRECTIVES = 100
# Such as `{key:}`, or a tab at the start of a block of text. PyYAML's own parser takes these, but is far slower.
_LEGAL_BUT_NOT_TO_LIBYAML = ("found unexpected ':'", "found a tab character where", "found unknown directive")
_SLOW_EVENTS = 10_000
_TOO_LARGE = "With its aliases expanded, the file is over {:,} values or 1 MB."
_KEY_OR_ITEM = re.compile(r"""(?:-|[\w"'-]+:)(?:\s|$)""")


@dataclass
class Document:
    path: str
    data: Any = None
    lines: dict[Location, int] = field(default_factory=dict)

    def problem(self, location: Location, message: str) -> Problem:
        """Return a problem on the line of `location`, or of its nearest parent that has a line."""
        while location and location not in self.lines:
            location = location[:-1]
        return Problem(self.path, self.lines.get(location, 1), message)


def require_small(path: str, size: int, most_bytes: int = limits.FLOW_BYTES) -> None:
    if size > most_bytes:
        raise InvalidFile(Problem(path, 1, f"The file is over {most_bytes // 1024} KB. Shorten it."))


def read_text(path: str, content: bytes, most_bytes: int = limits.FLOW_BYTES) -> str:
    require_small(path, len(content), most_bytes)
    try:
        return content.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InvalidFile(Problem(path, line, "The file is not UTF-8. Save it as UTF-8.")) from None


def read_document(path: str, content: bytes) -> Document:
    text = read_text(path, content)
    document = Document(path)
    try:
        if path.endswith(".toml"):
            if _DEEP_TOML_KEY.search(text):  # tomllib takes quadratic time and memory over such a key
                raise RecursionError
            document.data = _as_typed(tomllib.loads(text, parse_float=str))
            document.lines = _toml_lines(text)
        elif path.endswith(".json"):
            document.data = _as_typed(json.loads(text, parse_float=str, parse_int=str))
            _read_yaml(document, _NOT_YAML.sub(" ", text))  # for lines and duplicate keys
        else:
            document.data = _read_yaml(document, text)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidFile(_with_invisible_cause(_syntax_problem(path, text, error), text)) from None
    return document


def read_workflow_document(path: str, content: bytes) -> Document:
    """Read an Actions workflow, which may be larger than a flow and may hold tabs wherever YAML allows them."""
    text = "\n".join(map(_without_separating_tabs, read_text(path, content, limits.WORKFLOW_BYTES).split("\n")))
    document = Document(path)
    try:
        document.data = _read_yaml(document, text, limits.WORKFLOW_VALUES)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidFile(_with_invisible_cause(_syntax_problem(path, text, error), text)) from None
    return document


def _without_separating_tabs(line: str) -> str:
    """YAML forbids a tab only as indentation, but PyYAML refuses nearly every tab outside quotes."""
    content = line.lstrip(" \t")
    indent = line[: len(line) - len(content)]
    if not _KEY_OR_ITEM.match(content):
        indent = indent.partition("\t")[0]
    return indent + content.replace("\t", " ")


def _with_invisible_cause(problem: Problem, text: str) -> Problem:
    """Point out no-break spaces in text copied from a web page. They look right, and break a parser a line later."""
    if "\u00a0" in "".join(text.split("\n")[max(problem.line - 2, 0) : problem.line]):
        return replace(problem, message=f"{problem.message} Retype the no-break space on or above this line.")
    return problem


def _syntax_problem(path: str, text: str, error: Exception) -> Problem:
    match error:
        case RecursionError() | yaml.MarkedYAMLError(problem="exceeded maximum nesting depth"):
            return Problem(path, 1, f"The file is nested more than {limits.FLOW_DEPTH} levels deep.")
        case yaml.MarkedYAMLError(problem="found invalid Unicode character escape code", problem_mark=mark) if mark:
            return Problem(path, mark.line + 1, "This line holds a `\\u` escape that is out of range. Correct it.")
        case yaml.MarkedYAMLError(
            context="while scanning a quoted scalar" | "while scanning a simple key" as context, context_mark=mark
        ) if mark:  # the parser notices these only further down
            missing = "closing quote" if "quoted" in str(context) else "`:` after the key"
            return Problem(path, mark.line + 1, f"This is not valid YAML. Add the {missing}.")
        case yaml.MarkedYAMLError(problem_mark=mark, problem=problem) if mark:
            line = min(mark.line, text.count("\n"))  # libyaml puts the end of the file on a line of its own
            advice = "Indent with spaces, and put quotes around text that holds `:`, `@`, `#` or `${`."
            if "[bot]" in text.split("\n")[line]:
                advice = 'Put quotes around the login of a bot, as in `["dependabot[bot]"]`.'
            return Problem(path, line + 1, f"This is not valid YAML: {problem}. {advice}")
        case yaml.reader.ReaderError(position=position):
            line = text.encode().count(b"\n", 0, position) + 1
            return Problem(path, line, "This line holds a control character. Remove it, and save as UTF-8.")
        case json.JSONDecodeError(lineno=line, msg=problem):
            advice = "Use double quotes, no comments, and no comma after the last item."
            return Problem(path, line, f"This is not valid JSON: {problem}. {advice}")
    where = re.search(r"at line (\d+)", str(error))
    if isinstance(error, tomllib.TOMLDecodeError):
        line = int(where[1]) if where else text.rstrip().count("\n") + 1
        return Problem(path, line, f"This is not valid TOML: {error}. Put quotes around text, and set each key once.")
    return Problem(path, 1, "The file holds a number or a `\\u` escape that is out of range. Correct it.")


def _as_typed(value: Any, depth: int = 0) -> Any:
    if depth > limits.FLOW_DEPTH:
        raise RecursionError
    match value:
        case dict():
            return {_whole(key): _as_typed(item, depth + 1) for key, item in value.items()}
        case list():
            return [_as_typed(item, depth + 1) for item in value]
        case bool():
            return str(value).lower()
    return None if value is None else _whole(str(value))


def _whole(text: str) -> str:
    """Join escaped surrogate pairs, and raise an error for half a pair, which could never be stored."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16")


def _read_yaml(document: Document, text: str, most_values: int = limits.FLOW_VALUES) -> Any:
    if text.count("%TAG") > _MOST_TAG_DIRECTIVES:  # libyaml compares each with all the others
        raise InvalidFile(Problem(document.path, 1, "The file has too many `%TAG` lines. Remove them."))
    text = _ESCAPED_PAIR.sub("\ufdd0\\1\ufdd0\\2", text)
    try:
        return _EventReader(document, yaml.parse(text, yaml.CBaseLoader), most_values).read()
    except yaml.MarkedYAMLError as error:
        if not str(error.problem).startswith(_LEGAL_BUT_NOT_TO_LIBYAML):
            raise
        with suppress(StopIteration):  # too long for the slow parser, so the first error stands
            return _EventReader(document, islice(yaml.parse(text, yaml.BaseLoader), _SLOW_EVENTS), most_values).read()
        raise


class _EventReader:
    """Builds the data from the parser's events, which have the lines and duplicate keys that a loaded value has lost.

    The limits are checked at each event, so the parser never gets past the place where a file breaks one.
    """

    def __init__(self, document: Document, parsed: Iterator[Any], most_values: int) -> None:
        self._document = document
        self._parsed = parsed
        self._most_values = most_values
        self._values = self._characters = 0
        self._seen: list[Any] = []  # the events so far, with aliases expanded
        self._anchors: dict[str, slice | None] = {}  # a part of `_seen`, or None until the anchor's value has ended
        self._repeated: list[Any] = []  # what is left of the current alias, last event first

    def read(self) -> Any:
        next(self._parsed)
        if isinstance(next(self._parsed), yaml.StreamEndEvent):
            return None
        data = self._value(self._next(), ())
        next(self._parsed)
        if isinstance(following := next(self._parsed), yaml.DocumentStartEvent):
            raise self._invalid(following, "`---` starts a second document. Remove it.")
        return data

    def _next(self) -> Any:
        event = self._repeated.pop() if self._repeated else next(self._parsed)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                advice = "Put quotes around text that starts with `*`."
                raise self._invalid(event, f"There is no anchor `&{event.anchor}` above this line. {advice}")
            if (anchored := self._anchors[event.anchor]) is None:  # it holds itself
                raise RecursionError
            self._repeated = self._seen[anchored][::-1]
            event = self._repeated.pop()
        self._seen.append(event)
        return event

    def _value(self, event: Any, location: Location, *, is_key: bool = False) -> Any:
        self._count(event, location)
        self._document.lines.setdefault(location, event.start_mark.line + 1)
        anchor, event.anchor, first = event.anchor, None, len(self._seen) - 1  # a repeat must not set it again
        if anchor in self._anchors:
            raise self._invalid(event, f"The anchor `&{anchor}` is set twice. Rename one.")
        if anchor:
            self._anchors[anchor] = None
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.value in _NOTHING and not (event.style or is_key) else _text_of(event)
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(event, location)
        else:
            value = []
            while not isinstance(item := self._next(), yaml.SequenceEndEvent):
                value.append(self._value(item, (*location, len(value))))
        if anchor:
            self._anchors[anchor] = slice(first, len(self._seen))
        return value

    def _mapping(self, start: Any, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._invalid(event, "A key must be plain text. Put quotes around `{{ … }}`.")
            key = self._value(event, location, is_key=True)
            if key in own:
                raise self._invalid(event, f"`{key}` is set twice. Remove one.")
            self._document.lines[(*location, key)] = _line_of(event)
            own[key] = self._value(self._next(), (*location, key))
        merged = own.pop("<<", [])
        sources = merged if isinstance(merged, list) else [merged]
        if not all(isinstance(source, dict) for source in sources):
            raise self._invalid(start, "`<<` takes an alias of a mapping, such as `<<: *gate`.")
        return dict(pair for source in (*reversed(sources), own) for pair in source.items()) if sources else own

    def _count(self, event: Any, location: Location) -> None:
        self._values += 1
        self._characters += len(getattr(event, "value", "")) + len(event.tag or "")
        if len(location) > limits.FLOW_DEPTH:
            raise RecursionError
        if self._values > self._most_values or self._characters > 4 * limits.FLOW_BYTES:
            raise self._invalid(event, _TOO_LARGE.format(self._most_values))

    def _invalid(self, event: Any, message: str) -> InvalidFile:
        return InvalidFile(Problem(self._document.path, _line_of(event), message))


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _text_of(scalar: yaml.ScalarEvent) -> str:
    """Put back the escaped surrogate pairs that were hidden from libyaml. Only double quotes make them a character."""

    def restored(pair: re.Match[str]) -> str:
        escaped = pair[0].replace("\ufdd0", "\\")
        return str(json.loads(f'"{escaped}"')) if scalar.style == '"' else escaped

    return _HIDDEN_PAIR.sub(restored, scalar.value) if "\ufdd0" in scalar.value else scalar.value


def _toml_lines(text: str) -> dict[Location, int]:
    """tomllib keeps no positions, so headers and keys are found again by their shape."""
    lines: dict[Location, int] = {}
    last_index: dict[Location, int] = {}
    table: Location = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*(\[\[?)\s*([\w.-]+)\s*\]", line):
            *parents, name = header[2].split(".")[: limits.FLOW_DEPTH]
            table = ()
            for parent in parents:
                table += (parent,)
                table += (last_index[table],) if table in last_index else ()
            table += (name,)
            if header[1] == "[[":
                last_index[table] = last_index.get(table, -1) + 1
                table += (last_index[table],)
            lines[table] = number
        elif key := re.match(r"\s*([\w.-]+)\s*=", line):
            lines.setdefault((*table, *key[1].split(".")), number)
    return lines
