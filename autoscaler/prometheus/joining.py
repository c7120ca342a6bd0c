"""Several expressions as one query, such that none can change what another returns."""

import re
from collections.abc import Sequence

from autoscaler import promql

PART_LABEL = "batch_autoscaler_part"

# A token that every dialect reads alike. They disagree on a backslash outside quotes or inside backticks,
# and on numeric escapes.
_PORTABLE = re.compile(
    r""""(?:[^"\\\r\n]|\\[\\"])*+"|'(?:[^'\\\r\n]|\\[\\'])*+'|`[^`\\]*+`"""
    r"|[-+*/%^=!<>~,:.@(){}\[\]\w \t\r\n]++",
    re.ASCII,
)


def enclosable(expression: str) -> str | None:
    """The expression without comments, or None unless it is certain to stay inside brackets put around it."""
    kept = [" " if token.kind == "comment" else token.text for token in promql.scan(expression)]
    if not all(map(_PORTABLE.fullmatch, kept)) or promql.unmatched_bracket(expression):
        return None
    text = "".join(kept).strip()
    return text if text and PART_LABEL not in text and not _is_list(text) else None


def _is_list(expression: str) -> bool:
    """`a, b` is an error, but in brackets MetricsQL reads it as a union."""
    depth = 0
    for _, text in promql.terms(expression) if "," in expression else ():
        depth += (text == "(") - (text == ")")
        if text == "," and not depth:
            return True
    return False


def join(expressions: Sequence[str]) -> str:
    """One query for several enclosable ones. PART_LABEL holds the index of each series' expression."""
    return _union(
        [f'label_replace(({text}),"{PART_LABEL}","{index}","","")' for index, text in enumerate(expressions)]
    )


def _union(parts: list[str]) -> str:
    # A balanced tree: in a chain, each `or` would copy all the series before it.
    if len(parts) == 1:
        return parts[0]
    middle = len(parts) // 2
    return f"({_union(parts[:middle])} or {_union(parts[middle:])})"
