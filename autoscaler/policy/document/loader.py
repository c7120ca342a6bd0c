"""YAML as plain data that remembers its lines, built from the parser's events.

Every scalar stays text, so `06:00`, `on` and `010` mean what their field says and not what YAML 1.1 does.
Limits apply as the events arrive, and aliases are counted, never expanded. No error repeats a value,
because the operator's config may hold secrets.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

import yaml

from autoscaler.policy.document.repair import repaired
from autoscaler.policy.document.text import MAX_FILE_BYTES, to_text
from autoscaler.policy.problems import PolicyError, Problem

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAGS = {None} | {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq", "merge")
}
_QUOTE_IT = "put the value in quotes"


@dataclass(frozen=True, slots=True)
class Limits:
    """The most that a YAML text may hold."""

    size: int
    depth: int
    values: int  # Counted as if every alias were expanded.

    @property
    def characters(self) -> int:
        """In all the values, likewise."""
        return 2 * self.size

    @property
    def too_deep(self) -> str:
        return f"is nested deeper than the limit of {self.depth} levels"


POLICY_LIMITS = Limits(size=64 * 1024, depth=16, values=5_000)
CONFIG_LIMITS = Limits(size=1024 * 1024, depth=16, values=100_000)
MANIFEST_LIMITS = Limits(size=MAX_FILE_BYTES, depth=100, values=500_000)


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a text lies in its file."""

    file: str = ""
    first_line: int = 1
    line_for_line: bool = True  # False inside a quoted or folded string, whose lines are not the file's.

    def line(self, index: int) -> int:
        return self.first_line + (index if self.line_for_line else 0)


class Map(dict[str, object]):
    """A YAML mapping that knows the line of each key."""

    __slots__ = ("blocks", "lines", "unquoted_true")

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}
        self.blocks: dict[str, int] = {}  # The first line of each value written as a `|` block.
        self.unquoted_true: tuple[str, ...] = ()  # The keys whose `true` Kubernetes reads as a boolean.


class Seq(list[object]):
    """A YAML sequence that knows the line of each entry."""

    __slots__ = ("lines",)

    def __init__(self) -> None:
        self.lines: list[int] = []


@dataclass(slots=True)
class Document:
    """One YAML document, and the keys that it repeats."""

    data: object
    line: int
    repeats: list[Problem] = field(default_factory=list)


def load(content: str | bytes, origin: Origin, limits: Limits) -> list[Document]:
    """The documents that are not empty. Raises PolicyError."""
    text = to_text(content, origin.file, limits.size)
    try:
        text = repaired(text, _Loader, limits.values)
        return list(_Builder(text, origin, limits).documents())
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(error, text, origin)
        if "nesting depth" in problem.message:  # libyaml reads ahead, and may reach its own limit first.
            problem = Problem(limits.too_deep, origin.file, problem.line)
        raise PolicyError([problem]) from None
    except (yaml.YAMLError, UnicodeError):
        odd = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = origin.line(text.count("\n", 0, odd.start())) if odd else None
        raise PolicyError(
            [Problem("holds a control character", origin.file, line, "", "remove it")]
        ) from None


class _Builder:
    """A builder of documents from the parser's events, which enforces the limits as it goes."""

    def __init__(self, text: str, origin: Origin, limits: Limits) -> None:
        self._events: Iterator[yaml.Event] = yaml.parse(text, _Loader)
        self._origin = origin
        self._limits = limits
        self._values = self._characters = 0
        self._anchors: dict[str, tuple[object, int, int]] = {}
        self._repeats: list[Problem] = []

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                self._repeats = []
                data = self._node(event, ())
                if data is not None:
                    yield Document(data, self._line(event), self._repeats)

    def _node(self, event: yaml.Event, path: tuple[str, ...]) -> object:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                self._refuse(event, "an alias (*) has no finished anchor (&) before it", _QUOTE_IT)
            shared, values, characters = self._anchors[event.anchor]
            self._count(event, values, characters)
            return shared
        assert isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent)
        if event.tag not in _PLAIN_TAGS:
            self._refuse(event, "YAML tags (!) are not supported", _QUOTE_IT)
        if len(path) > self._limits.depth:
            self._refuse(event, self._limits.too_deep)
        values, characters = self._values, self._characters
        self._count(event, 1, len(event.value) if isinstance(event, yaml.ScalarEvent) else 0)
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.implicit[0] and event.value in _NULLS else event.value
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path)
        else:
            value = self._sequence(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._characters - characters
        return value

    def _sequence(self, path: tuple[str, ...]) -> Seq:
        items = Seq()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(self._line(event))
            items.append(self._node(event, (*path, str(len(items)))))
        return items

    def _mapping(self, path: tuple[str, ...]) -> Map:
        mapping = Map()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._node(event, (*path, "")) or ""
            if not isinstance(key, str):
                self._refuse(event, "a key is not text", "if this is a {{ template }}, render it first")
            line, event = self._line(event), next(self._events)
            value = self._node(event, (*path, key))
            if key in mapping:
                # A key without any value may be a piece of a secret that was split at its commas.
                name = ".".join(path if value is None and mapping[key] is None else (*path, key))
                message = f"repeated key (first on line {mapping.lines[key]})"
                self._repeats.append(Problem(message, self._origin.file, line, name[:200], "keep one"))
            mapping[key], mapping.lines[key] = value, line
            if isinstance(event, yaml.ScalarEvent) and event.style == "|":
                mapping.blocks[key] = self._line(event) + 1
            elif isinstance(event, yaml.ScalarEvent) and event.implicit[0] and event.value == "true":
                mapping.unquoted_true += (key,)
        if "<<" in mapping:
            self._merge(mapping, mapping.pop("<<"), event)
        return mapping

    def _merge(self, mapping: Map, others: object, event: yaml.Event) -> None:
        for other in others if isinstance(others, Seq) else [others]:
            if not isinstance(other, Map):
                self._refuse(event, "<< merges only mappings")
            for key in other:
                if key not in mapping:
                    mapping[key], mapping.lines[key] = other[key], other.lines[key]
                    if key in other.blocks:
                        mapping.blocks[key] = other.blocks[key]

    def _count(self, event: yaml.Event, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._characters > self._limits.characters:
            self._refuse(
                event, f"its aliases expand to more than the limit of {self._limits.characters // 1024} KiB"
            )
        if self._values > self._limits.values:
            self._refuse(
                event, f"holds more than the limit of {self._limits.values} values, aliases included"
            )

    def _line(self, event: yaml.Event) -> int:
        return self._origin.line(event.start_mark.line if event.start_mark else 0)

    def _refuse(self, event: yaml.Event, message: str, suggestion: str = "") -> NoReturn:
        raise PolicyError([Problem(message, self._origin.file, self._line(event), suggestion=suggestion)])


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, origin: Origin) -> Problem:
    lines = text.rstrip("\n").split("\n")
    context = error.context or ""
    # An unclosed quote or a missing colon is noticed lines after its cause.
    mark = error.context_mark if "quoted" in context or "simple key" in context else error.problem_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    if re.match(r" *\t", lines[index]):
        suggestion = "indent with spaces, not tabs"
    elif lines[index].lstrip().startswith("```"):
        suggestion = "remove the Markdown fence"
    elif any(
        line.lstrip().startswith(("//", "/*")) for line in (lines[0], lines[max(index - 1, 0)], lines[index])
    ):
        suggestion = "start a comment with #"
    elif "flow" in context:
        suggestion = "close each { and [, and inside them quote any value that holds { } [ ] or a comma"
    elif "quoted" in context:
        suggestion = "close the quote, and use single quotes around a value that holds backslashes"
    else:
        suggestion = "check the indentation and the space after each colon, and quote a value that holds ': '"
    return Problem(f"is not valid YAML ({error.problem})", origin.file, origin.line(index), "", suggestion)
