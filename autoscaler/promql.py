"""The one PromQL scanner, and what its tokens tell about an expression. Any package may import this.

Dialects differ, so it stops well short of parsing, and accepts any text.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

_TOKEN = re.compile(
    r"""(?P<space>\s++)
      | (?P<comment>\#[^\r\n]*+)
      | (?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`[^`]*+`)
      | (?P<name>[A-Za-z_:][\w:.]*+)
      | (?P<number>[0-9.][\w.]*+)
      | (?P<symbol>.)""",
    re.VERBOSE,
)
_OPENERS = {")": "(", "]": "[", "}": "{"}
_GROUPS = {"{": ("matchers", "}"), "[": ("window", "]")}
_AGGREGATIONS = {"sum", "max", "min", "avg", "count", "scalar"}
_TAKE_LABELS = {"by", "without", "on", "ignoring", "group_left", "group_right"}
_KEYWORDS = _TAKE_LABELS | {"and", "or", "unless", "atan2", "bool", "offset", "inf", "nan"}
_GAP_FILLER = re.compile(r" or (on \( \) )?(\( )?vector \(| default 0")
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400, "y": 365 * 86400, "": 1}
_DURATION_PART = re.compile(r"([0-9]{1,9}+(?:\.[0-9]++)?+)(ms|[smhdwy]|$)")


class Token(NamedTuple):
    """A piece of an expression."""

    kind: str  # The name of a group in _TOKEN or _GROUPS.
    text: str


class SeriesSelector(NamedTuple):
    """A part of an expression that reads series, such as `jobs{queue="a"}[5m]`."""

    text: str
    window: str | None  # `[5m]`, for a range selector.


def scan(expression: str) -> Iterator[Token]:
    """Every character is in one token. A quote that is never closed is a symbol."""
    return (Token(token.lastgroup or "", token[0]) for token in _TOKEN.finditer(expression))


def terms(expression: str) -> list[Token]:
    """The tokens without spaces and comments, and with each `{...}` and `[...]` as one."""
    found = []
    tokens = (token for token in scan(expression) if token.kind != "comment")
    for token in tokens:
        if token.text in _GROUPS:
            (kind, closer), text = _GROUPS[token.text], token.text
            for inner in tokens:
                text += inner.text
                if inner.text == closer:
                    break
            found.append(Token(kind, text))
        elif token.kind != "space":
            found.append(token)
    return found


def unmatched_bracket(expression: str) -> str | None:
    """The first bracket that closes nothing, or else the last that is never closed."""
    opened = []
    for _, text in scan(expression):
        if text in _OPENERS.values():
            opened.append(text)
        elif text in _OPENERS and (not opened or opened.pop() != _OPENERS[text]):
            return text
    return opened[-1] if opened else None


def first_window(expression: str) -> float | None:
    """The seconds in the first range, as in `rate(x[5m])` or `rate(sum(x)[5m:15s])`."""
    window = next((text for kind, text in terms(expression) if kind == "window"), "")
    duration = window.strip("[]").partition(":")[0].strip().lower()
    parts = _DURATION_PART.findall(duration)
    if not parts or "".join(map("".join, parts)) != duration:
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in parts)


def is_bare_selector(expression: str) -> bool:
    return [kind for kind, _ in terms(expression)] in (["name"], ["matchers"], ["name", "matchers"])


def fills_gaps(expression: str) -> bool:
    """Whether it makes up a value when its series are absent."""
    words = (
        text.lower() if kind in ("name", "number", "symbol") else kind for kind, text in terms(expression)
    )
    return _GAP_FILLER.search(" ".join(words)) is not None


def keeps_label(expression: str, label: str) -> bool:
    """Whether a label of the series that it reads is likely to survive its aggregations."""
    texts = [text for _, text in terms(expression)]
    pairs = list(pairwise(text.lower() for text in texts))
    if not any(word in _AGGREGATIONS and after in ("(", "by", "without") for word, after in pairs):
        return True
    kept = [
        (label in (text.strip("\"'`") for text in texts[at : [*texts, ")"].index(")", at)])) == (word == "by")
        for at, (word, after) in enumerate(pairs)
        if word in ("by", "without") and after == "("
    ]
    return bool(kept) and all(kept)


def selectors(expression: str) -> Iterator[SeriesSelector]:
    """Those that read the present: one with `offset` or `@` is old on purpose."""
    tokens = terms(expression) + [Token("", "")] * 3
    position = 0
    while tokens[position].text:
        kind, text = tokens[position]
        position += 1
        following = tokens[position].text.lower()
        if kind == "name" and text.lower() in _TAKE_LABELS and following == "(":
            while tokens[position].text not in (")", ""):
                position += 1
        is_metric = (
            kind == "name" and text.lower() not in _KEYWORDS and following not in ("(", "by", "without")
        )
        if not is_metric and kind != "matchers":
            continue
        if is_metric and tokens[position].kind == "matchers":
            text += tokens[position].text
            position += 1
        window = None
        if tokens[position].kind == "window":
            window = tokens[position].text
            position += 1
        if tokens[position].text.lower() not in ("offset", "@"):
            yield SeriesSelector(text, window)
