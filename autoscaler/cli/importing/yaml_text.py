"""YAML in and out, such that Kubernetes reads a copied value as it read the original.

Its parser and ours disagree on what `0644`, `1e3` or `y` are. So no scalar is interpreted: one that had no
quotes is written without, and any other that could pass for more than text is quoted.
"""

import re
from typing import Any

import yaml

_BARE, _TEXT = "!bare", "tag:yaml.org,2002:str"
_MAY_NOT_BE_TEXT = re.compile(r"[-+.0-9][-+.:\w]*|y|n|yes|no|on|off|true|false", re.IGNORECASE)


class Unquoted(str):
    """A scalar that had no quotes, and may be a number or a boolean."""

    __slots__ = ()


class _LiteralLoader(yaml.SafeLoader):
    """A loader that resolves only nulls and merges."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        if kind is not yaml.ScalarNode or not implicit[0] or tag.endswith((":null", ":merge")):
            return tag
        return _BARE if _MAY_NOT_BE_TEXT.fullmatch(value) else _TEXT


class _FirstWinsLoader(_LiteralLoader):
    """One that takes the first of a repeated key's values, not the last."""

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        node.value.reverse()
        super().flatten_mapping(node)


class _LiteralDumper(yaml.SafeDumper):
    """A dumper without aliases, which indents lists and writes several lines as a block."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def bare(self, text: Unquoted) -> yaml.ScalarNode:
        tag = self.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
        return self.represent_scalar(tag, str(text))

    def text(self, text: str) -> yaml.ScalarNode:
        is_duration = re.fullmatch(r"[0-9.]+[smh%]|[0-9]+d", text)
        doubtful = _MAY_NOT_BE_TEXT.fullmatch(text) and not is_duration
        return self.represent_scalar(_TEXT, text, "|" if "\n" in text else '"' if doubtful else None)


def _bare(loader: _LiteralLoader, node: Any) -> Unquoted:
    return Unquoted(loader.construct_scalar(node))


for _tag in (_BARE, *(f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool"))):
    _LiteralLoader.add_constructor(_tag, _bare)
_LiteralDumper.add_representer(Unquoted, _LiteralDumper.bare)
_LiteralDumper.add_representer(str, _LiteralDumper.text)


def parse(text: str) -> list[Any]:
    """The documents that are not empty. The text must have passed the policy loader's limits."""
    return [document for document in yaml.load_all(text, _LiteralLoader) if document is not None]


def repeats_agree(text: str) -> bool:
    """Whether it makes no difference which of a repeated key's values is taken."""
    return list(yaml.load_all(text, _FirstWinsLoader)) == list(yaml.load_all(text, _LiteralLoader))


def dump(data: object) -> str:
    return yaml.dump(data, Dumper=_LiteralDumper, sort_keys=False, width=2**30)
