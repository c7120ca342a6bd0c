"""The one PromQL scanner, and what its tokens tell about an expression. Any package may import this.

Dialects differ, so it stops well short of parsing, and accepts any text.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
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
_FILLS = {"fill", "fill_left", "fill_right"}
# What follows these in brackets is no operand.
_MODIFIERS = _FILLS | {"by", "without", "on", "ignoring", "group_left", "group_right"}
_SUFFIXES = {"anchored", "smoothed", "keep_metric_names"}
_KEYWORDS = _MODIFIERS | {"and", "or", "unless", "atan2", "bool", "offset", "inf", "nan"}
_FILLING_CALLS = _FILLS | {"keep_last_value", "keep_next_value", "interpolate"}
_MADE_UP = re.compile(r" (vector|absent|absent_over_time) \( | [0.]+ \* | \* [0.]+ ")
# Nested alternatives are read once for each level. That has to end somewhere, as it only serves a warning.
_EXTRA_TOKENS = 1000
_CONDITIONS = {"and", "unless", "if", "ifnot", "=", "<", ">"}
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


class _SelectorUse(NamedTuple):
    """A selector where it stands."""

    selector: SeriesSelector
    function: str  # The one whose argument it is, if any.


def scan(expression: str) -> Iterator[Token]:
    """Every character is in one token. A quote that is never closed is a symbol."""
    return iter(_tokens(expression))


@lru_cache(maxsize=2)  # An expression is usually scanned several times running.
def _tokens(expression: str) -> tuple[Token, ...]:
    return tuple(Token(token.lastgroup or "", token[0]) for token in _TOKEN.finditer(expression))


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


def one_line(expression: str) -> str:
    """The same expression, without comments and line breaks."""
    runs = groupby(scan(expression), lambda token: token.kind in ("space", "comment"))
    return "".join(" " if blank else "".join(text for _, text in run) for blank, run in runs).strip()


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
    tokens = terms(expression)
    words = [text.lower() for _, text in tokens]
    allowance = len(tokens) + _EXTRA_TOKENS
    for at, (word, after) in enumerate(pairwise(words)):
        if word in _FILLING_CALLS and after == "(":
            return True
        if word in ("or", "default") and at and _ends_operand(tokens[at - 1]):
            alternatives = [tokens[at + 1 : _end_of_operand(words, at + 1)]]
        elif word == "union" and after == "(":
            alternatives, end = [], at + 1
            while words[end : end + 1] in (["("], [","]):
                start, end = end + 1, _end_of_operand(words, end + 1)
                alternatives.append(tokens[start:end])
        else:
            continue
        if any(map(_is_made_up, alternatives)):
            return True
        if (allowance := allowance - sum(map(len, alternatives))) < 0:
            break
    return False


def _ends_operand(token: Token) -> bool:
    return token.kind != "symbol" or token.text == ")"


def _end_of_operand(words: list[str], start: int) -> int:
    depth = 0
    for at in range(start, len(words)):
        if not depth and words[at] in (")", ",", "or", "default"):
            return at
        depth += (words[at] == "(") - (words[at] == ")")
    return len(words)


def _is_made_up(tokens: list[Token]) -> bool:
    """A constant is, unless it stands under a condition, as in `0 * (up == 1)`."""
    words = [text.lower() if kind in ("name", "number", "symbol") else kind for kind, text in tokens]
    if not _uses(tokens, with_past=True):
        return bool(tokens)
    return _MADE_UP.search(f" {' '.join(words)} ") is not None and _CONDITIONS.isdisjoint(words)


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


def drops_label(expression: str, label: str) -> bool:
    """Whether it surely does: it begins with an aggregation, and nothing in it brings the label back."""
    texts = [text.strip("\"'`") for _, text in terms(expression)]
    aggregates = bool(texts) and texts[0].lower() in _AGGREGATIONS
    return aggregates and label not in texts and not keeps_label(expression, label)


def selectors(expression: str) -> Iterator[SeriesSelector]:
    """Those that read the present: one under `offset` or `@` is old on purpose."""
    return (use.selector for use in _uses(terms(expression)))


def latest_only(expression: str) -> bool:
    """Whether each range gives just its last sample, so that the value has the date of a sample."""
    uses = _uses(terms(expression))
    return all(
        window is None or (function == "last_over_time" and ":" not in window)
        for (_, window), function in uses
    )


def templated_selector(expression: str) -> str | None:
    """A selector that means nothing outside the expression, being built from MetricsQL's `WITH`."""
    templates = _templates(terms(expression))
    for text, _ in selectors(expression) if templates else ():
        tokens = [token for token in scan(text) if token.kind != "space"]
        for (kind, word), (_, after) in pairwise(tokens):
            if kind == "name" and word in templates and after not in ("=", "!"):
                return text
    return None


def _templates(tokens: list[Token]) -> set[str]:
    """The names that `WITH (name = ..., name(parameter) = ...)` defines."""
    words = [text.lower() for _, text in tokens]
    names: set[str] = set()
    defining: list[bool] = []  # For each open bracket, whether it is that of a WITH.
    in_head = False  # Before a definition's `=`.
    for at, word in enumerate(words):
        if in_head and tokens[at].kind == "name":
            names.add(tokens[at].text)
        elif word == "=":
            in_head = False
        elif word == "(":
            defining.append(at > 0 and words[at - 1] == "with")
        elif word == ")" and defining:
            defining.pop()
        if word in ("(", ",") and defining and defining[-1] and words[at + 1 : at + 2] != [")"]:
            in_head = True
    return names


def _uses(tokens: list[Token], with_past: bool = False) -> list[_SelectorUse]:
    """A name is a metric only where an operand is due, so no dialect's operators need be known."""
    templates = _templates(tokens)
    tokens = tokens + [Token("", "")] * 3
    found: list[_SelectorUse] = []
    calls: list[tuple[str, int]] = []  # For each open bracket, its function and the first use within it.
    at, operand_due = 0, True
    while tokens[at].text:
        (kind, text), before, after = tokens[at], tokens[at - 1].text.lower(), tokens[at + 1].text.lower()
        word, function, first = text.lower(), calls[-1][0] if calls else "", len(found)
        at += 1
        if word in _MODIFIERS and after == "(":
            while tokens[at].text and tokens[at - 1].text != ")":
                at += 1
            at += 2 * (tokens[at].text.lower() == "prefix" and tokens[at + 1].kind == "string")
            continue
        if word == ")" and calls:
            function, first = calls.pop()
            if function == "with":
                operand_due = True
                continue
        elif kind == "matchers" or (
            kind == "name" and operand_due and word not in _KEYWORDS and after not in ("(", "by", "without")
        ):
            if kind == "name" and tokens[at].kind == "matchers":
                text += tokens[at].text
                at += 1
            window = tokens[at].text if tokens[at].kind == "window" else None
            only_labels = kind == "matchers" and (function, before) in (("info", ","), ("with", "="))
            if text not in templates and not only_labels:
                found.append(_SelectorUse(SeriesSelector(text, window), function))
        else:
            if word == "(":
                calls.append((before, first))
            operand_due = kind in ("name", "symbol") and word not in ("inf", "nan")
            continue
        while tokens[at].kind == "window" or tokens[at].text.lower() in _SUFFIXES:
            at += 1
        if tokens[at].text.lower() in ("offset", "@") and not with_past:
            del found[first:]
        operand_due = False
    return found
