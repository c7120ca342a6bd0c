"""Bytes into text, and text onto a screen. Any package may import this."""

import json


def decode(content: bytes, errors: str = "strict") -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark, told apart as JSON and YAML prescribe."""
    return content.decode(json.detect_encoding(content), errors)


def printable(text: str) -> str:
    """Escape control characters, so that a user's text cannot steer a terminal or forge a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
