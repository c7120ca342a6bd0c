"""What can be refused in a query without asking a server."""

from autoscaler import promql
from autoscaler.policy.fields.values import read_text
from autoscaler.policy.problems import FieldError

MAX_QUERY_LENGTH = 8192


def read_query(value: object) -> str:
    query = read_text(value)
    if len(query) > MAX_QUERY_LENGTH:
        raise FieldError(f"is longer than {MAX_QUERY_LENGTH} characters", "use a recording rule")
    tokens = list(promql.scan(query))
    symbols = {text for kind, text in tokens if kind == "symbol"}
    if all(kind in ("space", "comment", "string") for kind, _ in tokens):
        raise FieldError("holds no expression", "remove the outer quotes or the #")
    if symbols & set("\u2018\u2019\u201c\u201d"):
        raise FieldError("holds typographic quotes", 'use plain " quotes')
    if symbols & set("\"'`"):
        raise FieldError(
            "has a quote that is never closed", "if it holds ' #', put the whole query in quotes"
        )
    if bracket := promql.unmatched_bracket(query):
        fault = "is never closed" if bracket in "([{" else "closes nothing"
        raise FieldError(f"has a {bracket} that {fault}", "check the query's brackets")
    # No server takes a pasted no-break space for a space. In a string, it is part of the value.
    return "".join(text if kind == "string" else text.replace("\u00a0", " ") for kind, text in tokens)
