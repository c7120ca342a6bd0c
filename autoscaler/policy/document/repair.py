"""What people mean as YAML, but its parser refuses: text pasted from a web page, and some JSON.

Only layout is repaired. YAML's own scanner says where the values are, and those stay as they were written.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

import yaml

_NBSP = "\u00a0"
_JSON_ESCAPE = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\.")
# Indentation, the dashes of lists, and a key with its colon.
_LINE_START = re.compile(
    r"""^(?:-?[ \u00a0])*+(?:(?:"[^"\n]*+" *+|'[^'\n]*+' *+|[^\n"'{}\[\](),:#]++):\u00a0)?""", re.MULTILINE
)
_FIRST_INDENT = re.compile(r"\n([ \u00a0]*+)[^\n]")
_TOKENS_A_VALUE = 8  # More than any value needs.


def repaired(text: str, loader: type[yaml.BaseLoader], most_values: int) -> str:
    """The text with spaces for the no-break spaces, and in JSON the tabs, that lay it out."""
    is_json = text.lstrip().startswith("{")
    if is_json:
        text = _JSON_ESCAPE.sub(_join_surrogates, text)
    spaced = text.replace("\t", " ") if is_json else text
    if _NBSP in text:
        spaced = _LINE_START.sub(lambda start: start[0].replace(_NBSP, " "), spaced)
    elif spaced == text:
        return text
    # Any other colon follows a key in { }, or is in a value. Commas are harmless to the scanner in both.
    tokens = yaml.scan(spaced.replace(f":{_NBSP}", ",,"), loader)
    spaced = spaced.replace(f":{_NBSP}", ": ")
    pieces: list[str] = []
    done = 0
    for start, end in _scalars(text, tokens, most_values * _TOKENS_A_VALUE):
        pieces += spaced[done:start], _indented_with_spaces(text[start:end])
        done = end
    return "".join(pieces) + spaced[done:]


def _scalars(text: str, tokens: Iterator[yaml.Token], most: int) -> Iterator[tuple[int, int]]:
    """Where each starts and ends, up to an error or a limit, which the parser will meet too."""
    previous = 0
    with suppress(yaml.YAMLError):
        for _, token in zip(range(most), tokens, strict=False):
            start, end = token.start_mark.index, token.end_mark.index
            if isinstance(token, yaml.ScalarToken):
                # In {key: a:b}, the second colon belongs to the value.
                goes_on = text[previous] in f":{_NBSP}" and text.startswith(f":{_NBSP}", end)
                yield start, end + 2 * goes_on
            previous = start


def _indented_with_spaces(scalar: str) -> str:
    """In a `|` block, what lies deeper than its first line is part of the value."""
    if "\n" not in scalar:
        return scalar
    first = _FIRST_INDENT.search(scalar) if scalar.startswith("|") else None
    indent = rf"\n[ \u00a0]{{1,{max(len(first[1]), 1) if first else ''}}}"
    return re.sub(indent, lambda found: found[0].replace(_NBSP, " "), scalar)


def _join_surrogates(escape: re.Match[str]) -> str:
    return str(json.loads(f'"{escape[0]}"')) if len(escape[0]) > 2 else escape[0]
