"""Reads YAML, JSON or TOML into plain data that remembers its lines, so that each problem can name one.

Every scalar stays the text that was typed, so `no` and `1.10` survive as options. The models convert
the few keys that are numbers or switches.
"""

import json
import re
import tomllib
from dataclasses import dataclass, field, replace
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
            _TreeReader(document).read(_NOT_YAML.sub(" ", text))  # for lines and duplicate keys
        else:
            document.data = _TreeReader(document).read(text)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidFile(_with_invisible_cause(_syntax_problem(path, text, error), text)) from None
    return document


def read_workflow_document(path: str, content: bytes) -> Document:
    """Read an Actions workflow, which may be larger than a flow and may hold tabs wherever YAML allows them."""
    text = "\n".join(map(_without_separating_tabs, read_text(path, content, limits.WORKFLOW_BYTES).split("\n")))
    document = Document(path)
    try:
        document.data = _TreeReader(document, most_values=limits.WORKFLOW_BYTES // 2).read(text)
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
        case yaml.MarkedYAMLError(problem_mark=yaml.Mark(line=line), problem="but found another document"):
            return Problem(path, line + 1, "`---` starts a second document. Remove it.")
        case yaml.MarkedYAMLError(
            context="while scanning a quoted scalar" | "while scanning a simple key" as context,
            context_mark=yaml.Mark(line=line),
        ):  # the parser notices these only further down
            missing = "closing quote" if "quoted" in str(context) else "`:` after the key"
            return Problem(path, line + 1, f"This is not valid YAML. Add the {missing}.")
        case yaml.MarkedYAMLError(problem_mark=yaml.Mark(line=line), problem=problem):
            advice = "Indent with spaces, and put quotes around text that holds `:`, `@`, `#` or `${`."
            return Problem(path, line + 1, f"This is not valid YAML: {problem}. {advice}")
        case yaml.reader.ReaderError(position=position):
            line = text.count("\n", 0, position) + 1
            return Problem(path, line, "This line holds a control character. Remove it, and save as UTF-8.")
        case RecursionError():
            return Problem(path, 1, f"The file is nested more than {limits.FLOW_DEPTH} levels deep.")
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


class _TreeReader:
    """Walks YAML's node tree, which has the lines and duplicate keys that a loaded value has lost."""

    def __init__(self, document: Document, most_values: int = limits.FLOW_VALUES) -> None:
        self._document = document
        self._most_values = most_values
        self._values = self._characters = 0

    def read(self, text: str) -> Any:
        root = yaml.compose(text, yaml.BaseLoader)
        return None if root is None else self._value(root, ())

    def _value(self, node: yaml.Node, location: Location) -> Any:
        self._count(node, location)
        self._document.lines.setdefault(location, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, location)
        if isinstance(node, yaml.SequenceNode):
            return [self._value(item, (*location, index)) for index, item in enumerate(node.value)]
        assert isinstance(node, yaml.ScalarNode)
        return None if not node.style and node.value in _NOTHING else _whole(node.value)

    def _mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._invalid(key_node, "A key must be plain text. Put quotes around `{{ … }}`.")
            self._count(key_node, location)
            key = _whole(key_node.value)
            if key in own:
                raise self._invalid(key_node, f"`{key}` is set twice. Remove one.")
            self._document.lines[(*location, key)] = key_node.start_mark.line + 1
            own[key] = self._value(value_node, (*location, key))
        merged = own.pop("<<", [])
        for source in merged if isinstance(merged, list) else [merged]:
            if not isinstance(source, dict):
                raise self._invalid(node, "`<<` takes an alias of a mapping, such as `<<: *gate`.")
            own = source | own
        return own

    def _count(self, node: yaml.Node, location: Location) -> None:
        self._values += 1
        self._characters += len(node.value)
        if len(location) > limits.FLOW_DEPTH:
            raise RecursionError
        if self._values > self._most_values or self._characters > 4 * limits.FLOW_BYTES:
            message = f"With its aliases expanded, the file is over {self._most_values:,} values or 1 MB."
            raise self._invalid(node, message)

    def _invalid(self, node: yaml.Node, message: str) -> InvalidFile:
        return InvalidFile(Problem(self._document.path, node.start_mark.line + 1, message))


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
