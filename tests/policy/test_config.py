from pathlib import Path

import pytest

from autoscaler.policy import PolicyError, parse_config, parse_policy

CONFIG = """\
sources:
  main:
    url: https://prometheus.example.com
    bearerTokenFile: token
    maxResponseBytes: 2Mi
    namespaces: [team-*]
budgets:
  gpus:
    limit: 64
    namespaces:
      team-*:
      team-ml: {maxPriority: 10, maxWeight: 2}
  db: {limit: 200, namespaces: [team-a]}
"""


def refusals(namespace, source="main", budget=""):
    policy = parse_policy(f"""
    target: {{kind: Job, name: a}}
    queue: {{depth: a, source: {source}}}
    goal: {{itemsPerWorker: 1}}
    max: 1
    budget: {budget}
    """)
    return [str(problem) for problem in parse_config(CONFIG).refusals(policy, namespace)]


def test_sizes_and_relative_paths():
    source = parse_config(CONFIG, "/etc/scaler/config.yaml").sources["main"]
    assert (source.max_response_bytes, source.bearer_token_file) == (2 << 20, Path("/etc/scaler/token"))


def test_what_a_namespace_may_use():
    assert refusals("team-ml", budget="{name: gpus, priority: 10, weight: 2}") == []
    assert refusals("team-a", budget="{name: db}") == []
    assert refusals(None, budget="{name: gpus, priority: 99}") == []


@pytest.mark.parametrize(
    ("namespace", "settings", "words"),
    [
        ("other", {}, "queue.source: namespace other may not use it"),
        ("team-a", {"source": "mian"}, "did you mean main?"),
        ("team-a", {"source": "default"}, "--prometheus-url"),
        ("team-a", {"budget": "{name: gpu}"}, "did you mean gpus?"),
        ("team-b", {"budget": "{name: db}"}, "budgets.db.namespaces"),
        ("team-a", {"budget": "{name: gpus, priority: 1}"}, "budget.priority: 1 is more"),
        ("team-ml", {"budget": "{name: gpus, weight: 3}"}, "at most 2"),
        ("team-a", {"budget": "{name: gpus, cost: 65}"}, "more than the whole budget"),
    ],
)
def test_what_it_may_not(namespace, settings, words):
    (refusal,) = refusals(namespace, **settings)
    assert words in refusal


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "bearerTokenFile",
            "bearerToken",
            "4: sources.main.bearerToken: unknown field; did you mean bearerTokenFile?",
        ),
        (
            "maxWeight",
            "maxWieght",
            "12: budgets.gpus.namespaces.team-ml.maxWieght: unknown field; did you mean maxWeight?",
        ),
        ("maxResponseBytes: 2Mi", "sigv4: {region: a}", "5: sources.main.sigv4: sets Authorization"),
        ("[team-*]", "[Team]", "6: sources.main.namespaces.0: 'Team' is not a namespace"),
        ("[team-*]", "", "6: sources.main.namespaces: is empty"),
        ("64", "-1", "9: budgets.gpus.limit: must be at least 0"),
        (", namespaces: [team-a]", "", "13: budgets.db.namespaces: is required"),
    ],
)
def test_errors_have_their_place(old, new, expected):
    with pytest.raises(PolicyError) as refusal:
        parse_config(CONFIG.replace(old, new), "c.yaml")
    assert str(refusal.value).startswith(f"c.yaml:{expected}")


@pytest.mark.parametrize(
    "setting",
    [
        "proxyUrl: me:s3cret@host",
        "proxyUrl: http://me:s3cret@host:port",
        "bearerToken: s3cret",
        "basicAuth: me:s3cret",
        "basicAuth: {username: me, password:s3cret}",
        "basicAuth: {username: me, password: a,s3cret}",
        "basicAuth: {username: me, password: a,s3cret,s3cret}",
        "basicAuth: {username: me, password: *s3cret}",
        "basicAuth: {username: me, password: !s3cret }",
        "basicAuth: {username: me, password: [s3cret]}",
        'basicAuth: {username: me, password: "s3cret}',
        "basicAuth: {username: me, password: s3cret, passwordFile: a}",
        "headers: {Authorization Bearer s3cret: x}",
        "headers: {Key: a,s3cret}",
        'headers: {Key: "s3cret\\n2"}',
        "headers: [s3cret]",
    ],
)
def test_no_error_repeats_a_secret(setting):
    with pytest.raises(PolicyError) as refusal:
        parse_config(f"sources:\n  a:\n    url: http://a\n    {setting}\n")
    assert "s3cret" not in repr(refusal.value.problems)
    assert refusal.value.__cause__ is None


def test_no_repr_holds_a_secret():
    config = parse_config("""
    sources:
      a: {url: "http://me:s3cret@a", headers: {Key: s3cret}, params: {key: s3cret}}
      b: {url: "http://b", basicAuth: {username: me, password: s3cret}}
    """)
    assert "s3cret" not in f"{config} {config!r}"
    assert config.sources["b"].connection()["password"] == "s3cret"


def test_a_namespaces_limit_is_optional_not_negative_and_must_fit_a_worker():
    text = "budgets: {gpus: {limit: 64, namespaces: {a: {limit: 4}, b: {limit: 0}, c: }}}"
    config = parse_config(text)
    assert [config.budgets["gpus"].grant(name).limit for name in "abc"] == [4, 0, None]
    policy = parse_policy(
        "{target: {kind: Job, name: a}, goal: {finishWithin: 1h}, max: 1, budget: {name: gpus, cost: 8}}"
    )
    assert [[each.field for each in config.refusals(policy, name)] for name in "abc"] == [
        ["budget.cost"],
        [],
        [],
    ]
    with pytest.raises(PolicyError, match=r"namespaces\.a\.limit"):
        parse_config(text.replace("limit: 4", "limit: -4"))
