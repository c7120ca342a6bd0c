"""The examples and the manual hold only what the parser accepts."""

import re
from pathlib import Path
from textwrap import dedent
from typing import get_args, get_origin

import pytest
import yaml
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from autoscaler.policy import OperatorConfig, Policy, parse_config, parse_file, quota
from autoscaler.policy.document import loader
from autoscaler.policy.document.binding import _fields_of, _unwrap
from autoscaler.policy.schema import config_schema, policy_schema

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "deploy" / "examples"
_YAML_BLOCK = re.compile(r"^ *```(?:ya?ml|json)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_HERE_DOCUMENT = re.compile(r"<<-? ?'?(\w+)'?[^\n]*\n(.*?)^ *\1$", re.MULTILINE | re.DOTALL)


def shown(*marks):
    """The examples, and the blocks of all Markdown files, that match one of the marks."""
    texts = {str(path.relative_to(ROOT)): path.read_text() for path in sorted(EXAMPLES.rglob("*.yaml"))}
    folders = [folder for folder in ROOT.iterdir() if folder.is_dir() and not folder.name.startswith(".")]
    for page in sorted([*ROOT.glob("*.md"), *(page for folder in folders for page in folder.rglob("*.md"))]):
        text = page.read_text()
        blocks = [*_YAML_BLOCK.findall(text), *(body for _, body in _HERE_DOCUMENT.findall(text))]
        texts |= {f"{page.relative_to(ROOT)}#{number}": dedent(block) for number, block in enumerate(blocks)}
    found = [
        pytest.param(text, id=name)
        for name, text in texts.items()
        if any(re.search(mark, text, re.MULTILINE) for mark in marks)
    ]
    assert found
    return found


@pytest.mark.parametrize("text", shown(r"^target:", r"^kind: ConfigMap[\s\S]*^ +target:"))
def test_every_policy_shown_is_valid(text):
    found = parse_file(text, "shown")
    assert found.policies
    assert [*found.problems, *(error for parsed in found.policies for error in parsed.errors)] == []
    for document in filter(None, yaml.safe_load_all(text)):
        if "data" in document and "labels" not in document["metadata"]:
            continue  # A worker's or an exporter's ConfigMap.
        bodies = [body for key, body in document.get("data", {}).items() if key.endswith((".yaml", ".yml"))]
        for policy in [document] if "target" in document else map(yaml.safe_load, bodies):
            Draft202012Validator(policy_schema()).validate(policy)


@pytest.mark.parametrize("text", shown(r"^(sources|budgets):"))
def test_every_config_shown_is_valid(text):
    config = parse_config(text)
    assert config.sources or config.budgets
    Draft202012Validator(config_schema()).validate(yaml.safe_load(text))


def leaves(model, prefix=""):
    for name, field in model.model_fields.items():
        path, inner = prefix + (field.alias or name), _unwrap(field.annotation)
        if get_origin(inner) is dict:
            yield from leaves(get_args(inner)[1], f"{path}.NAME.")
        elif get_origin(inner) is tuple and _fields_of(get_args(inner)[0]):
            yield from leaves(get_args(inner)[0], f"{path}[].")
        elif _fields_of(inner):
            yield from leaves(inner, f"{path}.")
        else:
            yield path, field


@pytest.mark.parametrize(("page", "model"), [("policies.md", Policy), ("install.md", OperatorConfig)])
def test_the_manual_lists_every_field_with_its_default(page, model):
    table = (ROOT / "docs" / page).read_text().split("## Fields")[1].split("\n## ")[0]
    documented = dict(re.findall(r"^\| `(.+?)` \| (.+?) \|", table, re.MULTILINE))
    # The fields that each of `queues` has in common with `queue` and `goal` are listed once.
    fields = {path: field for path, field in leaves(model) if not re.match(r"queues\[]\.(?!name)", path)}

    assert documented.keys() == fields.keys()
    for path, field in fields.items():
        if field.is_required() or field.default in (None, ()):
            assert documented[path] == ("required" if field.is_required() else "none"), path
        else:
            written = yaml.load(documented[path].strip("`"), yaml.BaseLoader)
            assert TypeAdapter(field.rebuild_annotation()).validate_python(written) == field.default, path


def test_the_manual_gives_the_parsers_limits():
    text = (ROOT / "docs" / "policies.md").read_text()
    limits = (loader.POLICY_LIMITS, loader.MANIFEST_LIMITS, loader.CONFIG_LIMITS)
    for cells in zip(
        *((f"{one.size // 1024} KiB", str(one.depth), f"{one.values:,}") for one in limits), strict=True
    ):
        assert " | ".join(cells) in text


def test_the_manual_gives_the_quota():
    text = (ROOT / "docs" / "policies.md").read_text()
    assert all(f"| {limit:,} |" in text for limit in quota.NAMESPACE_QUOTA)
    assert f"at most {quota.MAX_POLICIES_IN_CONFIG_MAP:,} policies" in text
