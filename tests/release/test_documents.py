"""What version 1 policies, configs and annotations are read as."""

import textwrap
from dataclasses import asdict
from pathlib import Path

import pytest
import yaml

from autoscaler.policy import load_config, parse_annotations, parse_policy
from tests.release.documents import CONFIGS, POLICIES, SAVED
from tests.release.pins import hold
from tests.support import job, policy_configmap
from tests.support.command_line import invoke


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def validated(content):
    Path("p.yaml").write_bytes(content)
    outcome = invoke("validate", "p.yaml", "--json")
    assert outcome.code == 0, outcome.out
    return outcome.json["policies"]


def config(content):
    Path("c.yaml").write_bytes(content)
    assert invoke("validate", "--config", "c.yaml").code == 0
    return load_config(Path("c.yaml")).model_dump(by_alias=True, exclude_none=True)


def test_policies():
    hold("policies", {name: validated(text.encode())[0]["policy"] for name, text in POLICIES.items()})


def test_configs():
    read = {name: config(text.encode()) for name, text in CONFIGS.items()}
    hold("configs", read)


@pytest.mark.parametrize("way", SAVED)
@pytest.mark.parametrize(
    ("policy", "operator"),
    [("every field", "every field"), ("several queues", "tokens and a namespace's limit")],
)
def test_files_as_people_save_them(way, policy, operator):
    policy, operator = POLICIES[policy], CONFIGS[operator]
    assert validated(SAVED[way](policy)) == validated(policy.encode())
    assert parse_policy(SAVED[way](policy)) == parse_policy(policy)
    assert config(SAVED[way](operator)) == config(operator.encode())


@pytest.mark.parametrize("way", SAVED)
def test_a_manifest_as_people_save_it(way):
    head = yaml.safe_dump(policy_configmap("scaling", {})).replace("data: {}\n", "")
    text = f"{head}data:\n  a.yaml: |\n{textwrap.indent(POLICIES['every field'], '    ')}"
    assert validated(SAVED[way](text)) == validated(text.encode())


def test_manifests():
    maps = [
        policy_configmap(name, {"a.yaml": POLICIES["the least"], "b.yml": POLICIES["a wait"]})
        for name in "xy"
    ]
    maps[0]["metadata"]["namespace"] = "team"
    texts = {
        "documents": yaml.safe_dump_all([job("work"), *maps]),
        "a List": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": maps}),
    }
    found = {
        form: [[each["namespace"], each["name"]] for each in validated(text.encode())]
        for form, text in texts.items()
    }
    hold("manifests", found)


def test_annotations():
    values = {
        "paused": ["true", "True", "yes", "1", "false", "", "perhaps"],
        "pinned": ["0", "7", " 7 ", "", "-1", "many"],
        "deadline": [
            "2030-01-31T06:00:00Z",
            "2030-01-31T06:00:00+01:00",
            "2030-01-31 06:00 UTC",
            "2030-01-31",
        ],
    }
    found = {}
    for name, texts in values.items():
        for text in texts:
            read = asdict(parse_annotations({f"batch-autoscaler/{name}": text}))
            found[f"batch-autoscaler/{name}={text}"] = "unreadable" if read["problems"] else read[name]
    hold("annotations", found)
