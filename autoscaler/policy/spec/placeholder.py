"""The text that `import` writes where it knows no query. No dialect of PromQL parses it."""

_MARK = "<FILL IN"


def placeholder(what: str) -> str:
    return f"{_MARK}: {what}>"


def is_placeholder(query: str) -> bool:
    return _MARK in query
