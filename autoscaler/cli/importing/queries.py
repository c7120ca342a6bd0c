"""Writing PromQL."""

import json
import re
from collections.abc import Callable

from autoscaler.promql import scan

# An `inFlight` for a depth that counts the items being worked on too.
NONE_BESIDES = "vector(0)"
_HOLE = re.compile(r"(\w+)(=~?)<(\w+)(\??)>(,?)")


def matcher(label: str, value: str, operator: str = "=") -> str:
    return f"{label}{operator}{json.dumps(value, ensure_ascii=False)}"


def operand(query: str) -> str:
    """In brackets, and without a comment that would swallow the closing one."""
    return f"({''.join(text for kind, text in scan(query) if kind != 'comment').strip()})"


def fill(template: str, value: Callable[[str, bool], str]) -> str:
    """Make a matcher of each `label=<key>`. One written `label=<key?>` goes if the key has no value.

    `value` is given the key, and whether it is optional.
    """

    def filled(hole: re.Match[str]) -> str:
        label, operator, key, optional, comma = hole.groups()
        text = value(key, bool(optional))
        return matcher(label, text, operator) + comma if text else ""

    return _HOLE.sub(filled, template)
