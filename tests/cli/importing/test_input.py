"""Input as people have it. Nothing is dropped in silence, and no credential is copied."""

import copy
import json

import pytest
import yaml

from tests.cli.importing.originals import (
    cron,
    external,
    hpa,
    imported,
    piped,
    prometheus,
    scaled_job,
    scaled_object,
    trigger,
)
from tests.cli.importing.test_objects import SAMPLE
from tests.support.command_line import invoke

SECRET = "hunter2"


def test_what_kubectl_prints_gives_what_git_holds():
    items = list(yaml.safe_load_all(SAMPLE))
    for item in items:
        item["status"] = {"conditions": [{"type": "Ready", "status": "True"}]}
        item["metadata"] |= {
            "annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(item)},
            "managedFields": [{"fieldsV1": {"f:spec": {".": {}}}}],
            "finalizers": ["finalizer.keda.sh"],
            "creationTimestamp": "2030-01-01T00:00:00Z",
            "resourceVersion": "7",
            "generation": 2,
            "uid": "u",
        }
    items[1]["metadata"]["labels"] = {"scaledobject.keda.sh/name": "encoder"}
    items[0]["spec"] |= {"rollout": {}, "scalingStrategy": {}}
    listed, clean = {"apiVersion": "v1", "kind": "List", "items": items}, imported(SAMPLE)
    for text in (yaml.safe_dump(listed, sort_keys=False), json.dumps(listed, indent="\t")):
        result = imported(text)
        assert (result.out, result.notes) == (clean.out, clean.notes)


def test_a_jobs_counts_in_quotes():
    assert imported(SAMPLE.replace("backoffLimit: 2", 'backoffLimit: "2"')).out == imported(SAMPLE).out


def test_a_key_that_is_repeated_with_the_same_value():
    line = "  pollingInterval: 10\n"
    assert imported(SAMPLE.replace(line, line * 2)).out == imported(SAMPLE).out


def test_helms_output():
    labels = "labels:\n    helm.sh/chart: c-1\n    team: video\n"
    result = imported(
        f"---\n# Source: a.yaml\n---\nkind: Service\n---\n{SAMPLE}".replace("labels:\n", labels)
    )
    assert result.out == imported(SAMPLE).out
    assert "helm.sh/chart" in result.notes
    assert "1 Service" in result.notes


def test_a_folder(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base" / "keda.yml").write_text(SAMPLE, encoding="utf-16")
    (tmp_path / "mkdocs.yaml").write_text("a: !custom {{ b }}")
    outcome = invoke("import", tmp_path)
    assert (outcome.code, outcome.out) == (0, imported(SAMPLE).out)

    (tmp_path / "template.yaml").write_text("kind: ScaledJob\nmetadata:\n  name: {{ .Values.name }}\n")
    outcome = invoke("import", tmp_path, tmp_path / "absent.yaml")
    assert (outcome.code, outcome.out) == (1, imported(SAMPLE).out)
    assert "template.yaml:3" in outcome.err
    assert "helm template" in outcome.err
    assert "absent.yaml: cannot read it" in outcome.err


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "found no ScaledJob"),
        ("kind: Deployment", "found no ScaledJob"),
        (SAMPLE.replace("kind: ScaledJob", "kind: ScaleJob"), "did you mean ScaledJob?"),
        (
            SAMPLE.replace("  pollingInterval: 10\n", "  pollingInterval: 10\n  pollingInterval: 9\n"),
            "repeated key",
        ),
        (
            "a: &a [1]\n"
            + "".join(f"{b}: &{b} [{f'*{a},' * 9}]\n" for a, b in zip("abcdefg", "bcdefgh", strict=True)),
            "limit",
        ),
    ],
    ids=["empty", "other kinds", "a misspelt kind", "a repeated key", "too many values"],
)
def test_bad_input(text, why):
    assert why in imported(text, code=1).notes


def test_the_templates_values_keep_their_types():
    values = ["0644", "'0644'", "1e3", '"1e3"', "y", "'y'", "'true'", "'1:30'", "''", "'~'", "5m", "-n"]
    lines = "".join(f"              - {value}\n" for value in values)
    out = imported(SAMPLE.replace("            env:\n", f"            args:\n{lines}            env:\n")).out
    [written] = [part.partition("env:")[0] for part in out.split("args:")[1:]]
    assert written.replace('"', "'").split()[1::2] == [value.replace('"', "'") for value in values]


def places(data, path=()):
    for key, value in (
        data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    ):
        yield (*path, key), data, value
        yield from places(value, (*path, key))


def replaced(original, path, value):
    changed = parent = copy.deepcopy(original)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return changed


BEHAVIOR = {"scaleDown": {"policies": [{"type": "Pods", "value": 1, "periodSeconds": 60}]}}
ORIGINALS = {
    "job": scaled_job(
        trigger("redis", listName="a"),
        trigger("aws-sqs-queue", queueURL="b"),
        trigger("postgresql", query="SELECT 1", targetQueryValue="1"),
        rollout={"strategy": "gradual"},
        scalingStrategy={"strategy": "eager"},
        container={"env": [{"name": "A", "value": "b"}], "args": ["c"]},
        metadata={"labels": {"a": "b"}},
    ),
    "object": scaled_object(
        prometheus(fields={"authenticationRef": {"name": "a"}}),
        cron("0 1 * * *", "0 2 * * *", 1),
        fallback={"failureThreshold": 1, "replicas": 1},
        advanced={"horizontalPodAutoscalerConfig": {"behavior": BEHAVIOR}},
    ),
    "hpa": hpa(external(selector={"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]})),
}


@pytest.mark.parametrize("original", ORIGINALS.values(), ids=ORIGINALS)
def test_an_unknown_field_anywhere_is_copied_or_named(original):
    for path, _, value in places(original):
        if isinstance(value, dict):
            result = imported(replaced(original, (*path, "novelty"), "x"))
            assert "novelty" in result.out + result.notes, path


@pytest.mark.parametrize("original", ORIGINALS.values(), ids=ORIGINALS)
def test_a_value_of_the_wrong_shape_anywhere_is_no_crash(original):
    for path, _, _ in places(original):
        for value in (None, "-1", [["x"]], {"x": {}}):
            assert piped(json.dumps(replaced(original, path, value)), "import").code in (0, 1)


@pytest.mark.parametrize(
    "original",
    [
        scaled_object(trigger("rabbitmq", queueName="q", host=f"amqp://user:{SECRET}@rabbit/")),
        scaled_object(trigger("rabbitmq", queueName="q", host=f"amqp://user:a/{SECRET}#@rabbit")),
        scaled_object(trigger("redis", listName="q", password=SECRET, novelty=SECRET)),
        scaled_object(
            trigger(
                "aws-sqs-queue", queueURL=f"https://sqs/1/q?Signature={SECRET}", awsSecretAccessKey=SECRET
            )
        ),
        scaled_object(prometheus(serverAddress=f"https://user:{SECRET}@prometheus/?token={SECRET}")),
        scaled_object(
            prometheus(customHeaders=f"Authorization=Bearer {SECRET}", queryParameters=f"k={SECRET}")
        ),
        scaled_object(prometheus(), prometheus(f'x{{instance="redis://:{SECRET}@redis"}}')),
        scaled_object(prometheus(), trigger("postgresql", connection=f"password={SECRET}")),
        scaled_object(
            trigger("postgresql", query=f"SELECT dblink('password={SECRET}')", targetQueryValue="1")
        ),
        scaled_object(trigger("azure-queue", queueName="q", connection=f"AccountName=a;AccountKey={SECRET}")),
        scaled_object(
            trigger("redis", listName="q", address=f"a:6379,password={SECRET}"),
            trigger("redis", listName="q", address=f"redis://:{SECRET}@b:6379"),
        ),
        scaled_job(trigger("mongodb", connectionString=f"mongodb://a:{SECRET}@b")),
        scaled_object(metadata={"annotations": {"hook": f"https://a/?token={SECRET}"}}),
        scaled_job(container={"env": [{"name": "DB_PASSWORD", "value": SECRET}]}),
        scaled_job(container={"args": ["--password", SECRET, f"--api-key={SECRET}", f"amqp://a:{SECRET}@b"]}),
        scaled_job(
            container={
                "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": SECRET}]}}
            }
        ),
        scaled_job(
            trigger("redis", listName="q", passwordFromEnv="R"),
            container={"env": [{"name": "R", "value": SECRET}]},
        ),
    ],
)
def test_no_credential_is_printed(original):
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"a": SECRET}}
    result = piped(yaml.safe_dump_all([original, secret]), "import")
    assert result.out
    assert SECRET not in result.out + result.err


def test_a_templates_credentials_move_to_a_secret_and_the_rest_stays():
    harmless = [
        {"name": "TOKEN_LIMIT", "value": "5"},
        {"name": "MAX_TOKEN", "value": "4096"},
        {"name": "PASSWORD_FILE", "value": "/run/password"},
        {"name": "DSN", "value": "postgres://app:$(PASSWORD)@db:5432/app"},
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}},
    ]
    container = {
        "env": [{"name": "URL", "value": f"amqp://a:{SECRET}@b/media"}, *harmless],
        "args": ["--token", SECRET],
    }
    result = imported(scaled_job(trigger("rabbitmq", queueName="q", hostFromEnv="URL"), container=container))
    [written] = result.cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]

    def moved(name):
        return {
            "name": name,
            "valueFrom": {"secretKeyRef": {"name": "work-credentials", "key": f"worker.{name}"}},
        }

    assert written["env"] == [moved("CREDENTIAL_1"), moved("URL"), *harmless]
    assert written["args"] == ["--token", "$(CREDENTIAL_1)"]
    assert "create Secret work-credentials with worker.URL" in result.notes
    assert 'vhost="media"' in result.policy.queue.depth


def test_a_script_loses_only_its_credential():
    script = "export TOKEN=$(cat /run/token)\nrun --max-token=5 redis://:{}@$(HOST)/0\n"
    container = {"args": [script.format(SECRET)], "env": [{"name": "A", "value": script.format(SECRET)}]}
    job = imported(scaled_job(container=container)).cron_job["spec"]["jobTemplate"]["spec"]
    [written] = job["template"]["spec"]["containers"]
    assert [each["name"] for each in written["env"]] == ["CREDENTIAL_1", "CREDENTIAL_2", "A"]
    assert written["env"][2]["value"] == script.format("$(CREDENTIAL_1)")
    assert written["args"] == [script.format("$(CREDENTIAL_2)")]


def test_validate_points_to_import():
    outcome = piped(json.dumps({"kind": "List", "items": [scaled_job()]}), "validate")
    assert outcome.code == 1
    assert "`batch-autoscaler import` makes one from a ScaledJob" in outcome.err
