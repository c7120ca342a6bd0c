import functools
import json

import pytest
import yaml
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from autoscaler.cli.app import app

POLICY = "target: {kind: Job, name: a}\nqueue: {depth: a}\ngoal: {maxWait: 1m30s}\nmax: 5\ntolerance: 5%\n"


@functools.cache
def validator(*arguments):
    result = CliRunner().invoke(app, ["schema", *arguments], catch_exceptions=False)
    schema = json.loads(result.stdout)
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("max:", "mxa:"),
        ("max: 5", "max: -1"),
        ("1m30s", "soon"),
        ("5%", "5"),
        ("name: a", "name: a, selector: b"),
        ("1m30s", "1m, itemsPerWorker: 1"),
        ("depth: a", "depth: a, onMissingSeries: maybe"),
    ],
)
def test_the_policy_schema_tells_good_from_bad(old, new):
    policies = validator()
    assert policies.is_valid(yaml.safe_load(POLICY))
    assert not policies.is_valid(yaml.safe_load(POLICY.replace(old, new)))


def test_the_config_schema_tells_good_from_bad():
    configs = validator("config")
    assert configs.is_valid({"sources": {"a": {"url": "http://a"}}})
    assert not configs.is_valid({"sources": {"a": {"uri": "http://a"}}})


def test_the_status_schema_has_a_version():
    assert '"version"' in json.dumps(validator("status").schema)
